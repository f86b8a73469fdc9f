"""The fields in a file, a folder or an upload, and the boundary that they make."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import shapely

from weedctl.config.schema.devices import Position
from weedctl.control.gates.locator import TangentPlane
from weedctl.errors import InputError
from weedctl.fields.formats import geojson
from weedctl.fields.formats.bundle import Bundle, files_of
from weedctl.fields.formats.feature import Feature, Role, in_layer
from weedctl.fields.formats.zone_words import holds_only_zones
from weedctl.fields.shapes import RENAME, Field, dry_ground, fields_of, title_of, to_area, to_polygons, with_zones_found

MOST_CORNERS = 20_000  # of the boundary in use, which the timing process has to index
READERS = {
    "boundary.txt": "agopengps",
    "taskdata.xml": "taskdata",
    ".shp": "esri",
    ".geojson": "geojson",
    ".kml": "kml",
    ".zip": "zip",
    ".kmz": "zip",
}
"""By a file's name or suffix."""
VAGUE_READERS = {".json": "geojson", ".xml": "taskdata", "field.txt": "agopengps"}  # many other files are named so
MARKS = {
    b'"coordinates"': "geojson",
    b'"FeatureCollection"': "geojson",
    b"<ISO11783_TaskData": "taskdata",
    b"<kml": "kml",
}
MOST_NAMED = 5  # in one sentence


def load_boundary(position: Position, picked: Field | None = None) -> Field | None:
    """The `picked` field, or else all of the configured file's as one, less that file's zones. Raises `InputError`."""
    return load_with_members(position, picked)[0]


def load_with_members(position: Position, picked: Field | None) -> tuple[Field | None, list[Field]]:
    """Also gives the fields that the boundary is made of, if there are several."""
    if (path := position.boundary) is None:
        return picked, []
    with _explained(path):
        bundle = Bundle.of_paths(files_of(path))
        features, in_doubt = with_zones_found(_features(bundle, bundle.names if path.is_dir() else [_absolute(path)]))
        if in_doubt and sum(bool(each.polygons) for each in features) > 1:  # the config names a lone shape as its field
            raise ValueError(
                f"has {title_of(in_doubt[0])}, which lies in no field, and may be a no-spray zone, going by "
                f'{in_doubt[0].doubt}. {RENAME} If not, put "no spray" in its name.'
            )
        fields = fields_of(features, path.stem)
        field = _joined([picked] if picked else fields, features, path.stem)
        _check_corners(field)
        _check_room(field, position)
        return field, [] if picked or len(fields) == 1 else fields


def read_upload(
    files: Mapping[str, bytes], position: Position, tell: Callable[[str], object] = lambda _: None
) -> list[Field]:
    """A shape that may be a field or a zone is listed, since the operator has still to pick it.

    `tell` gets a sentence on those, on the zones, and on the files that were left out.
    """
    first = PurePosixPath(min(files, key=lambda name: (not name.lower().endswith(".shp"), name)))
    with _explained(first.name[:80]):
        bundle = Bundle.of_bytes(files)
        features, in_doubt = with_zones_found(_features(bundle, bundle.names))
        fields = fields_of(features, first.stem)
        _check_corners(max(fields, key=_corners))
        _check_room(max(fields, key=lambda field: field.area_ha), position)  # a farm's list may hold a sliver too
    remarks = {
        "Pick only if it is a field, as it may be water or an obstacle": [
            f"{title_of(each)} (going by {each.doubt})" for each in in_doubt
        ],
        "Kept dry": [title_of(each) for each in features if each.role is Role.ZONE and (each.polygons or each.lines)],
        "Not read as a boundary": [repr(name[:60]) for name in bundle.unused()],
    }
    for remark, names in remarks.items():
        if names:
            more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
            tell(f"{remark}: {', '.join(names[:MOST_NAMED])}{more}.")
    return fields


def _joined(fields: Sequence[Field], features: list[Feature], name: str) -> Field:
    """A hole stays dry even where another field fills it, for that may be the pond itself."""
    plane = TangentPlane(*fields[0].polygons[0][0][0])
    # A millimetre less, or cutting out again what is cut out already would double its corners.
    dry = dry_ground(features, plane).buffer(-0.001, join_style="mitre")
    area = shapely.difference(shapely.union_all([to_area(field.polygons, plane) for field in fields]), dry)
    name, parcel_id = (fields[0].name, fields[0].parcel_id) if len(fields) == 1 else (name, None)
    return Field(name, parcel_id, to_polygons(area, plane), area.area / 1e4, max(f.error_mm for f in fields))


def _corners(field: Field) -> int:
    return sum(len(ring) for rings in field.polygons for ring in rings)


def _check_corners(field: Field) -> None:
    if (corners := _corners(field)) > MOST_CORNERS:
        raise ValueError(f"has {corners} corners, and the limit is {MOST_CORNERS}. Simplify the outline.")


def _check_room(field: Field, position: Position) -> None:
    margin_m, corners = position.boundary_margin_mm / 1000, _corners(field)
    area = to_area(field.polygons, TangentPlane(*field.polygons[0][0][0])) if corners else shapely.Polygon()
    # Most fields are settled by their area, since shrinking a long outline is slow.
    if area.area <= margin_m * area.length + np.pi * margin_m**2 * corners and area.buffer(-margin_m).is_empty:
        raise ValueError(f"leaves nothing to spray: all of {field.name[:60]!r} lies within the margin of its edge.")


def _absolute(path: Path) -> PurePosixPath:
    return PurePosixPath(path.absolute())


def _features(bundle: Bundle, names: list[PurePosixPath]) -> list[Feature]:
    found = _readers(bundle, names)
    if not found and len(names) != 1:
        raise ValueError(f"holds no boundary file. {geojson.FORMATS}")
    features: list[Feature] = []
    for name, kind in (found or {names[0]: "geojson"}).items():
        own = _read(bundle, name, kind)
        if len(found) > 1:
            own = [replace(feature, file_name=feature.file_name or name.name) for feature in own]
        features += in_layer(own, name.stem) if len(found) > 1 or holds_only_zones(name.stem) else own
    return features


def _readers(bundle: Bundle, names: list[PurePosixPath]) -> dict[PurePosixPath, str]:
    """Every boundary file, with the formats that say most about a field first."""
    found = {name: kind for key, kind in READERS.items() for name in names if key in _keys(name)}
    for name in names:
        if name.name.lower() == "field.kml" and bundle.has(name.with_name("Boundary.txt")):
            found.pop(name, None)  # AgOpenGPS's picture of the same field, with every strip that was worked
        elif name not in found and name.suffix.lower() in (".json", ".xml"):
            opening = bundle.opening(name)
            found.update((name, kind) for mark, kind in MARKS.items() if mark in opening)
    # These are read for the sake of their error, where the rig would otherwise lack a field or its zones.
    has_fields = not all(holds_only_zones(name.stem) for name in found)
    for name in names:
        if name not in found and (not has_fields or holds_only_zones(name.stem)):
            found.update((name, kind) for key, kind in VAGUE_READERS.items() if key in _keys(name))
    return found


def _keys(name: PurePosixPath) -> tuple[str, str]:
    return name.name.lower(), name.suffix.lower()


def _read(bundle: Bundle, name: PurePosixPath, kind: str) -> list[Feature]:
    if kind == "zip":
        inner = bundle.unzipped(name)
        return _features(inner, inner.names)
    # Each reader is loaded only when it is needed, as some libraries are large.
    features: list[Feature] = importlib.import_module(f"weedctl.fields.formats.{kind}").read(bundle, name)
    return features


@contextmanager
def _explained(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"The boundary {source} cannot be read: {error.strerror or error}.") from None
    except RecursionError:
        raise InputError(f"The boundary {source} is nested too deeply.") from None
    except (ValueError, shapely.errors.GEOSException) as error:
        raise InputError(f"The boundary {source} {error}") from None


if __name__ == "__main__":  # for a process that must not load the readers itself
    try:
        load_boundary(Position.model_validate_json(sys.argv[1]))
    except InputError as refusal:
        print(refusal, end="")
