"""The fields in a file, a folder or an upload, and the boundary that they make."""

import importlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np
import shapely

from weedctl.config.schema.devices import Position
from weedctl.control.gates.locator import TangentPlane
from weedctl.errors import InputError
from weedctl.fields.formats import geojson
from weedctl.fields.formats.bundle import Bundle, files_of
from weedctl.fields.formats.feature import Feature, holds_only_zones, in_layer
from weedctl.fields.shapes import Field, dry_ground, fields_of, to_area, to_polygons, with_zones_found

MOST_CORNERS = 20_000  # of the boundary in use, which the timing process has to index
READERS = (
    {"boundary.txt": "agopengps"},
    {"taskdata.xml": "taskdata"},
    {".shp": "esri", ".geojson": "geojson", ".kml": "kml", ".zip": "zip", ".kmz": "zip"},
    {".json": "geojson", ".xml": "taskdata", "field.txt": "agopengps"},
)
"""By a file's name or suffix. A folder is read by the first line that fits, as its other files are then by-products.

A file of no-spray zones never is one, whatever its format.
"""


def load_boundary(position: Position, picked: Field | None = None) -> Field | None:
    """The `picked` field, or else all of the configured file's as one, less that file's zones. Raises `InputError`."""
    if (path := position.boundary) is None:
        return picked
    with _explained(path):
        bundle = Bundle.of_paths(files_of(path))
        features, in_doubt = with_zones_found(_features(bundle, bundle.names if path.is_dir() else [_absolute(path)]))
        if in_doubt:
            raise ValueError(
                f"has {in_doubt[0][:60]!r}, which lies in no field, and may be one or be a no-spray zone. "
                'End its name with "field", or put "no spray" in it.'
            )
        fields = fields_of(features, path.stem)
        field = _joined([picked] if picked else fields, features, path.stem)
        _check_corners(field)
        _check_room(field, position)
        return field


def read_upload(files: Mapping[str, bytes], position: Position) -> list[Field]:
    """A shape that may be a field or a zone is listed, since the operator has still to pick it."""
    first = PurePosixPath(min(files, key=lambda name: (not name.lower().endswith(".shp"), name)))
    with _explained(first.name[:80]):
        bundle = Bundle.of_bytes(files)
        fields = fields_of(with_zones_found(_features(bundle, bundle.names))[0], first.stem)
        _check_corners(max(fields, key=_corners))
        _check_room(max(fields, key=lambda field: field.area_ha), position)  # a farm's list may hold a sliver too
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
    found: dict[PurePosixPath, str] = {}
    for readers in READERS:
        has_fields = not all(holds_only_zones(name.stem) for name in found)
        for name in names:
            kind = readers.get(name.name.lower()) or readers.get(name.suffix.lower())
            if kind and (not has_fields or holds_only_zones(name.stem)):
                found.setdefault(name, kind)
    if found:
        layers = ((_read(bundle, name, kind), name.stem if len(found) > 1 else "") for name, kind in found.items())
        return [feature for features, layer in layers for feature in in_layer(features, layer)]
    if len(names) != 1:
        raise ValueError(f"holds no boundary file. {geojson.FORMATS}")
    return geojson.read(bundle, names[0])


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
