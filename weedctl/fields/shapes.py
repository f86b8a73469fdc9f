"""From a file's features to fields. Whatever is in doubt is refused, since it decides where spray may go."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry as Geometry

from weedctl.config.schema.daemon import LONGEST_TEXT
from weedctl.control.gates.locator import TangentPlane
from weedctl.fields.formats.feature import Corners, Feature, Role
from weedctl.fields.formats.zone_words import names_a_zone
from weedctl.messages.base import Floats
from weedctl.messages.events import Polygons

MOST_CORNERS_A_FILE = 100_000
MOST_SHAPES = 2000
WIDEST_DEG = 1.0
SLIVER_M, SLIVER_SHARE = 0.5, 0.05  # neighbours that were drawn one by one overlap this much
SMALLEST_FIELD_M2, NARROWEST_FIELD_M = 1000, 10.0  # of one that is named like a zone
SAME_M = 0.1  # two formats round one outline to within this
THIN_M = 0.05  # the width that an obstacle gets when it is only a point or a line; the margin is kept round it
TOO_MUCH = f"is over the limit of {MOST_SHAPES} shapes or {MOST_CORNERS_A_FILE} corners. Export less."
RENAME = 'If it is a field, take that mark away, or name it in the manner of "Pond field".'


class Field(msgspec.Struct, frozen=True):
    name: str
    parcel_id: str | None
    polygons: Polygons  # with the no-spray zones cut out
    area_ha: float
    error_mm: float = 0.0  # how far the change from its file's datum may have moved it


def with_zones_found(features: list[Feature]) -> tuple[list[Feature], list[Feature]]:
    """Settles what those are that may be zones, and gives the ones that are taken for fields in doubt.

    Such a one is a zone if it lies on a larger one, or could not be driven.
    """
    features = _without_copies(_without_others(features))
    plane, areas = _plane_for(features), [feature for feature in features if feature.polygons]
    named = {id(feature) for feature in features if feature.doubt and feature.role is not Role.ZONE}
    outlines = [feature for feature in areas if feature.role is not Role.ZONE] if named else []
    filled = [_filled(feature, plane) for feature in outlines]
    tree, in_doubt = shapely.STRtree(filled), {}
    for feature, shape in zip(outlines, filled, strict=True):
        if id(feature) in named and _could_be_driven(shapely.union_all([_polygon(r, plane) for r in feature.polygons])):
            near = (other for other in tree.query(shape) if outlines[other] is not feature)
            # Any other overlap is refused later: it may be the field Mill Pond, with its neighbour or its pond on it.
            rivals = (filled[other] for other in near if filled[other].area >= shape.area)
            if not any((shape & rival).area > SLIVER_SHARE * shape.area for rival in rivals):
                in_doubt[id(feature)] = feature
    roles = dict.fromkeys(named, Role.ZONE) | dict.fromkeys(in_doubt, Role.UNSTATED)
    settled = [replace(each, role=roles.get(id(each), each.role)) for each in features]
    return settled, list(in_doubt.values())


def _without_others(features: list[Feature]) -> list[Feature]:
    """A track that may be round a pond is a zone, unless it is only called after its field."""
    names = {each.name for each in features if each.polygons and each.role in (Role.FIELD, Role.UNSTATED)} - {""}
    if len(features) > MOST_CORNERS_A_FILE or len(names) > MOST_SHAPES:
        raise ValueError(TOO_MUCH)
    return [
        replace(each, role=Role.ZONE) if each.role is Role.OTHER else each
        for each in features
        if each.role is not Role.OTHER or (each.doubt and not _is_called_after(each.name, names))
    ]


def _is_called_after(name: str, field_names: set[str]) -> bool:
    """`Long Ditch headland` is called after Long Ditch. `Home pond` says more than Home."""
    ends = (end for end in range(min(len(name), LONGEST_TEXT), 0, -1) if name[:end] in field_names)
    return (end := next(ends, 0)) > 0 and not names_a_zone(name[end:])


def _without_copies(features: list[Feature]) -> list[Feature]:
    """An export may give one field in two formats. The first is kept, with the holes of both."""
    outlines = [feature for feature in features if feature.polygons and feature.role is not Role.ZONE]
    if len({feature.file_name for feature in outlines}) < 2:
        return features
    plane, copies = _plane_for(features), set()
    filled = [_filled(feature, plane) for feature in outlines]
    bounds_m = shapely.bounds(filled)
    for number, (copy, shape) in enumerate(zip(outlines, filled, strict=True)):
        for earlier in np.flatnonzero((abs(bounds_m[:number] - bounds_m[number]) < SAME_M).all(axis=1))[:1]:
            first = outlines[earlier]
            if first.file_name != copy.file_name and (shape ^ filled[earlier]).buffer(-SAME_M / 2).is_empty:
                first.cutouts += [*copy.cutouts, *(hole for rings in copy.polygons for hole in rings[1:])]
                first.doubt = first.doubt or copy.doubt
                copies.add(id(copy))
    return [feature for feature in features if id(feature) not in copies]


def _filled(feature: Feature, plane: TangentPlane) -> Geometry:
    return shapely.union_all([_polygon(rings[:1], plane) for rings in feature.polygons])


def _could_be_driven(shape: Geometry) -> bool:
    return shape.area >= SMALLEST_FIELD_M2 and not shape.simplify(1.0).buffer(-NARROWEST_FIELD_M / 2).is_empty


def fields_of(features: list[Feature], default_name: str) -> list[Field]:
    """From `with_zones_found`. Each has every zone cut out, to whichever field the file gave it."""
    plane = _plane_for(features)
    zones, outlines = _zones_and_outlines(features, plane)
    if not outlines:
        if zone := next((feature for feature in features if feature.polygons), None):
            cause = f", going by {zone.doubt}" if zone.doubt else ""
            raise ValueError(f"holds only no-spray zones, such as {title_of(zone)}{cause}. {RENAME}")
        raise ValueError("holds no polygon. Export the field's outline.")
    parts = [[_polygon(rings, plane) for rings in feature.polygons] for feature in outlines]
    _check_none_overlap([(f, part) for f, own in zip(outlines, parts, strict=True) for part in own])
    tree, fields = shapely.STRtree(zones), []
    in_file, numbers = Counter(feature.file_name for feature in outlines), Counter[str]()
    for feature, own in zip(outlines, parts, strict=True):
        area = shapely.union_all(own)
        dry = [*tree.geometries[tree.query(area)], *(_polygon([ring], plane) for ring in feature.cutouts)]
        area = shapely.difference(area, shapely.union_all(dry))
        numbers[feature.file_name] += 1
        stem = PurePosixPath(feature.file_name).stem or default_name
        number = f" {numbers[feature.file_name]}" if in_file[feature.file_name] > 1 else ""
        name = " ".join(feature.name.split()) or stem + number
        if area.is_empty:
            raise ValueError(f"has a hole or no-spray zone that covers all of {name[:60]!r}.")
        name, parcel_id = (text[:LONGEST_TEXT].encode(errors="replace").decode() for text in (name, feature.parcel_id))
        fields.append(Field(name, parcel_id or None, to_polygons(area, plane), area.area / 1e4, feature.error_mm))
    return fields


def title_of(feature: Feature) -> str:
    return repr(feature.name[:60]) if feature.name else "a shape with no name"


def dry_ground(features: list[Feature], plane: TangentPlane) -> Geometry:
    """Each zone and hole in full, with any part of it that lies beyond its own field's edge."""
    zones, outlines = _zones_and_outlines(features, plane)
    for feature in outlines:
        zones += (_polygon([ring], plane) for ring in feature.cutouts)
        if holes := [_polygon([ring], plane) for rings in feature.polygons for ring in rings[1:]]:
            own = [_polygon(rings, plane) for rings in feature.polygons]  # an island is part of its field
            zones.append(shapely.difference(shapely.union_all(holes), shapely.union_all(own)))
    return shapely.union_all(zones)


def to_area(polygons: Polygons, plane: TangentPlane) -> Geometry:
    return shapely.union_all([_polygon(rings, plane) for rings in polygons])


def to_polygons(area: Geometry, plane: TangentPlane) -> Polygons:
    """Rounded to a tenth of a millimetre."""
    degrees = shapely.transform(area, lambda xy: np.column_stack(plane.to_degrees(*xy.T)).round(9))
    return tuple(
        tuple(tuple((x, y) for x, y in shapely.get_coordinates(ring).tolist()) for ring in shapely.get_rings(part))
        for part in shapely.get_parts(degrees)
        if isinstance(part, shapely.Polygon) and not part.is_empty
    )


def _zones_and_outlines(features: list[Feature], plane: TangentPlane) -> tuple[list[Geometry], list[Feature]]:
    zones, outlines = [], []
    for feature in features:
        if feature.role is Role.ZONE:
            zones += [_polygon(rings, plane) for rings in feature.polygons]
            zones += [_obstacle(line, plane) for line in feature.lines if line]
        elif feature.polygons:
            outlines.append(feature)
    return zones, outlines


def _plane_for(features: list[Feature]) -> TangentPlane:
    lines = [
        line for feature in features for shape in (*feature.polygons, feature.cutouts, feature.lines) for line in shape
    ]
    corners = [corner for line in lines for corner in line]
    if len(lines) > MOST_SHAPES or len(corners) > MOST_CORNERS_A_FILE:
        raise ValueError(TOO_MUCH)
    first = corners[0] if corners else (0.0, 0.0)
    for longitude, latitude, *_ in corners:
        if not (abs(longitude) <= 180 and abs(latitude) < 89):
            raise ValueError(
                f"has the corner [{longitude}, {latitude}], which is not [longitude, latitude] in degrees. "
                "Export it in WGS84, or as a shapefile with its .prj file."
            )
        if max(abs((longitude - first[0] + 180) % 360 - 180), abs(latitude - first[1])) > WIDEST_DEG:
            raise ValueError(f"has the corner [{longitude}, {latitude}], over a degree from its first. Is it mistyped?")
    return TangentPlane(first[0], first[1])


def _metres(corners: Corners, plane: TangentPlane) -> Floats:
    return np.column_stack(plane.to_metres(*np.array([corner[:2] for corner in corners], float).reshape(-1, 2).T))


def _polygon(rings: Sequence[Corners], plane: TangentPlane) -> Geometry:
    """A ring that crosses itself, as a driven one often does, is corrected. A hole may reach over the edge."""
    lines = [_metres(ring, plane) for ring in rings]
    if not lines or any(len(np.unique(line, axis=0)) < 3 for line in lines):
        raise ValueError("has an outline with fewer than three corners.")
    _check_not_tangled(lines)
    outline, *holes = (shapely.make_valid(shapely.Polygon(line), method="structure") for line in lines)
    if outline.area < 1e-6 or any(hole.area == 0 for hole in holes):
        raise ValueError("has an outline with no area.")
    if any(hole.area >= outline.area for hole in holes):
        raise ValueError("has a hole that is larger than its outline. The outline must come first.")
    return shapely.difference(outline, shapely.union_all(holes))


def _obstacle(corners: Corners, plane: TangentPlane) -> Geometry:
    """A line that ends where it began keeps its inside dry too."""
    line = _metres(corners, plane)
    _check_not_tangled([line])
    strip = shapely.buffer(shapely.LineString([line[0], *line]), THIN_M / 2, quad_segs=1)
    is_ring = len(line) > 3 and (line[0] == line[-1]).all()
    return shapely.union(strip, _polygon([corners], plane)) if is_ring else strip


def _check_not_tangled(lines: list[Floats]) -> None:
    """Mending takes time for each crossing, and corners in the wrong order make millions."""
    edges = np.asarray(shapely.linestrings(np.concatenate([np.stack([xy, np.roll(xy, 1, 0)], 1) for xy in lines])))
    tree, left = shapely.STRtree(edges), 12 * len(edges) + 20_000
    for first in range(0, len(edges), 100):
        if (left := left - tree.query(edges[first : first + 100]).shape[1]) < 0:
            raise ValueError("has an outline that is too tangled to follow. Are its corners in order?")


def _check_none_overlap(parts: list[tuple[Feature, Geometry]]) -> None:
    """A pond that is drawn as one more polygon would be one more place to spray."""
    tree = shapely.STRtree([part for _, part in parts])
    for number, (feature, part) in enumerate(parts):
        for earlier in tree.query(part):
            other_feature, other = parts[earlier]
            if earlier >= number or (feature is not other_feature and feature.role is other_feature.role is Role.FIELD):
                continue
            if _overlap(part, other):
                raise ValueError(
                    f"has polygon {number + 1} on top of polygon {earlier + 1}. If it is a no-spray zone, put "
                    '"no spray" in its name or cut it out as a hole. If not, merge the two.'
                )


def _overlap(one: Geometry, other: Geometry) -> bool:
    shared = shapely.intersection(one, other)
    return shared.area > SLIVER_SHARE * min(one.area, other.area) or not shared.buffer(-SLIVER_M / 2).is_empty
