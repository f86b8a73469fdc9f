"""The page's list of fields, and its map."""

import asyncio
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import shapely

from weedctl.cab.server import RefusedError
from weedctl.config.schema.settings import Settings
from weedctl.errors import InputError
from weedctl.fields import coverage_file
from weedctl.fields.boundary import read_upload
from weedctl.fields.formats.bundle import MOST_BYTES
from weedctl.fields.shapes import Field
from weedctl.fields.store import MOST_FIELDS, FieldStore, field_id
from weedctl.messages.base import Message
from weedctl.messages.commands import BarPosition
from weedctl.messages.events import Disarm, Fix
from weedctl.messages.plugins import FIELD, Note, Submit

UPLOAD_PATH = "/api/fields/add"
UPLOAD_BYTES = MOST_BYTES * 4 // 3 + 65_536  # as base64, with the files' names
MOST_PATCHES = 4000  # in one answer
FIX_SHOWN_S = 5.0

Result = TypeVar("Result")


class UploadForm(msgspec.Struct, forbid_unknown_fields=True):
    files: Annotated[dict[str, bytes], msgspec.Meta(min_length=1)]


class Listed(NamedTuple):
    """Outlines stay on the disk, since a farm may have thousands."""

    name: str
    parcel_id: str | None
    area_ha: float
    bounds_deg: tuple[float, ...]


class Fields:
    """Whatever reads a file or the disk runs on another thread, one thing at a time, so the page goes on answering."""

    def __init__(self, settings: Settings, submit: Submit) -> None:
        self._settings, self._submit, self._store = settings, submit, FieldStore(settings.daemon)
        self._listed: dict[str, Listed] = {}
        self._busy = asyncio.Lock()
        self._fix: tuple[Fix, float] | None = None
        self._heading_deg: float | None = None
        self._in_use: tuple[str, Any] = "", None  # a name for this outline, and the field

    def observe(self, message: Message) -> None:
        match message:
            case Fix():
                self._fix = message, time.monotonic()
            case BarPosition():
                self._heading_deg = message.heading_deg
            case Note() if message.topic == FIELD:
                self._in_use = str(time.monotonic_ns()), message.details["field"]

    async def listing(self) -> list[dict[str, Any]]:
        return await self._aside(self._listing)

    async def add(self, files: dict[str, bytes]) -> dict[str, list[str]]:
        remarks: list[str] = []
        return {"added": await self._aside(lambda: self._add(files, remarks.append)), "remarks": remarks}

    async def remove(self, name: str) -> None:
        await self._aside(lambda: self._store.remove(self._known(name)))

    async def pick(self, name: str | None) -> Field | None:
        """A change of boundary disarms, or the end of a job would leave the rig spraying with none."""
        return await self._aside(lambda: self._pick(name))

    async def map(self, query: dict[str, str]) -> dict[str, Any]:
        """The page says which outline and how much of which coverage it has, and is sent the rest."""
        (outline, field), fix = self._in_use, self._fresh_fix()
        since = query.get("since", "")
        covered = await asyncio.to_thread(
            self._covered, query.get("coverage"), int(since[:9]) if since.isdecimal() else 0
        )
        return {
            "rig": fix
            and {
                "place": (fix.longitude_deg, fix.latitude_deg),
                "heading_deg": self._heading_deg,
                "error_mm": fix.error_mm,
            },
            "outline": outline,
            **({} if query.get("outline") == outline else {"field": field}),
            **covered,
        }

    async def _aside(self, work: Callable[[], Result]) -> Result:
        async with self._busy:
            try:
                return await asyncio.to_thread(work)
            except InputError as error:
                raise RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None
            except OSError as error:
                raise RefusedError(
                    HTTPStatus.INSUFFICIENT_STORAGE, f"That cannot be saved: {error.strerror}."
                ) from None

    def _fresh_fix(self) -> Fix | None:
        return self._fix[0] if self._fix and time.monotonic() - self._fix[1] < FIX_SHOWN_S else None

    def _known(self, name: str) -> str:
        if name not in self._store.ids():
            raise RefusedError(HTTPStatus.NOT_FOUND, "There is no such field.")
        return name

    def _listing(self) -> list[dict[str, Any]]:
        self._listed = {name: self._listed.get(name) or self._describe(name) for name in self._store.ids()}
        return [
            {
                "id": name,
                "name": one.name,
                "parcel_id": one.parcel_id,
                "area_ha": one.area_ha,
                "here": self._is_here(name),
            }
            for name, one in sorted(self._listed.items(), key=lambda item: item[1].name.casefold())
        ]

    def _describe(self, name: str) -> Listed:
        try:
            field = self._store.get(name)
        except InputError:
            return Listed("A damaged field: remove it, and add it again", None, 0.0, (0, 0, -1, -1))
        return Listed(field.name, field.parcel_id, field.area_ha, _outlines(field).bounds)

    def _is_here(self, name: str) -> bool:
        fix, (west, south, east, north) = self._fresh_fix(), self._listed[name].bounds_deg
        if fix is None or not (west <= fix.longitude_deg <= east and south <= fix.latitude_deg <= north):
            return False
        return bool(shapely.contains_xy(_outlines(self._store.get(name)), fix.longitude_deg, fix.latitude_deg))

    def _add(self, files: dict[str, bytes], tell: Callable[[str], None]) -> list[str]:
        fields = {field_id(field): field for field in read_upload(files, self._settings.position, tell)}
        if len({*fields, *self._store.ids()}) > MOST_FIELDS:
            raise InputError(f"The rig keeps {MOST_FIELDS} fields at most. Remove some first.")
        for name, field in fields.items():
            self._listed.pop(name, None)
            self._store.add(field)
        return list(fields)

    def _pick(self, name: str | None) -> Field | None:
        field = self._store.get(self._known(name)) if name else None
        if field or self._settings.daemon.picked_field.exists():
            self._submit(Disarm(0))
            self._store.pick(field)
        return field

    def _covered(self, known: str | None, since: int) -> dict[str, Any]:
        folder = self._settings.daemon.state_folder
        try:
            header, patches = coverage_file.read_patches(folder, since, MOST_PATCHES)
            if since and (header is None or header.id != known):
                return self._covered(None, 0)
        except (OSError, ValueError):  # the status says so
            header, patches = None, np.empty(0, coverage_file.PATCH)
        return {
            "coverage": header.id if header else "",
            "next": since + len(patches),
            "has_more": len(patches) == MOST_PATCHES,
            "patches": patches["corners_deg"][patches["kind"] == coverage_file.SETTLED].round(8).tolist(),
        }


def _outlines(field: Field) -> shapely.MultiPolygon:
    return shapely.MultiPolygon([(rings[0], ()) for rings in field.polygons])
