"""Which boundary applies: the field that was picked for the job, or else the config's."""

from pathlib import Path

import msgspec

from weedctl.config.schema.settings import Settings
from weedctl.errors import InputError
from weedctl.fields.boundary import load_with_members
from weedctl.fields.formats.bundle import files_of
from weedctl.fields.shapes import Field
from weedctl.fields.store import FieldStore
from weedctl.messages.events import SetBoundary
from weedctl.messages.plugins import FIELD, Note, Problem, Submit


class BoundaryInUse:
    """Hands it to the controller and the record. While it cannot be read the controller has none, and stays dry."""

    def __init__(self, settings: Settings, submit: Submit) -> None:
        self.job: str | None = None
        self._settings, self._submit = settings, submit
        self._stamps: object = None
        self._field: Field | None = None
        self._members: list[Field] = []  # so that a record can be of those that were worked
        self._noted: object = None, []

    def look(self) -> None:
        job, settings = self.job, self._settings
        if (
            stamps := [_stamps(path) for path in (settings.daemon.picked_field, settings.position.boundary)]
        ) != self._stamps:
            self._stamps, problem = stamps, None
            try:
                field, self._members = load_with_members(settings.position, FieldStore(settings.daemon).picked())
            except InputError as error:
                field, self._members = None, []
                problem = f"{error} Nothing is sprayed until it is corrected."
            self._field, is_required = field, bool(field or problem)
            self._submit(SetBoundary(0, field.polygons if field else (), field.error_mm if field else 0.0, is_required))
            self._submit(Problem("boundary", problem))
        # A field is picked just before its job begins, and must not be noted as that of the job before.
        if (job, stamps[1]) != self._noted:
            self._noted = job, stamps[1]
            field_note = msgspec.to_builtins(self._field)
            if self._members:
                field_note["members"] = msgspec.to_builtins(self._members)
            self._submit(Note(FIELD, {"job": job, "field": field_note}))


def _stamps(path: Path | None) -> list[tuple[int, int, int]]:
    try:
        return [(s.st_ino, s.st_ctime_ns, s.st_size) for s in map(Path.stat, files_of(path) if path else ())]
    except (OSError, ValueError):
        return []
