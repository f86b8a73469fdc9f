"""KML, read from its XML: Google Earth puts all holes in one `innerBoundaryIs`, and fastkml keeps only the first."""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element

from weedctl.fields.formats.bundle import Bundle
from weedctl.fields.formats.feature import Corners, Feature, Role, described
from weedctl.fields.formats.zone_words import ends_in_a_noun, holds_only_zones, is_only_a_noun


def read(bundle: Bundle, name: PurePosixPath) -> list[Feature]:
    """Google Earth calls each new shape `Untitled Polygon`, so its folder may be all that says what it is."""
    features, unread = [], [(bundle.read_xml(name), False, "")]
    while unread:
        element, is_zone, doubt = unread.pop()
        if (tag := element.tag.rpartition("}")[2]) == "Placemark":
            feature = _feature(element)
            features.append(replace(feature, role=Role.ZONE if is_zone else feature.role, doubt=feature.doubt or doubt))
            continue
        if tag == "Folder":
            folder = element.findtext("{*}name", "").strip()
            is_zone |= holds_only_zones(folder)
            # Farm ponds, but also the farm Three Ponds
            if is_only_a_noun(folder) or (ends_in_a_noun(folder) and folder.lower().endswith("s")):
                doubt = f"its folder {folder[:30]!r}"
        unread += ((child, is_zone, doubt) for child in reversed(element))
    return features


def _feature(placemark: Element) -> Feature:
    if placemark.find(".//{*}Placemark") is not None or placemark.find(".//{*}Polygon//{*}Polygon") is not None:
        raise ValueError("is not KML: it has one placemark or polygon inside another.")
    data = [*placemark.iterfind(".//{*}Data"), *placemark.iterfind(".//{*}SimpleData")]
    properties = {item.get("name", ""): item.findtext("{*}value") or item.text for item in data}
    properties |= {key: text for key in ("name", "description") if (text := placemark.findtext(f"{{*}}{key}"))}
    feature = described(properties)
    for polygon in placemark.iterfind(".//{*}Polygon"):
        outlines, holes = (polygon.findall(f"{{*}}{side}BoundaryIs/*/{{*}}coordinates") for side in ("outer", "inner"))
        if len(outlines) != 1 or len(holes) + 1 != len(polygon.findall(".//{*}LinearRing")):
            raise ValueError("has a polygon that is not one outline and its holes.")
        feature.polygons.append(list(map(_corners, outlines + holes)))
    for kind in ("LineString", "Point"):
        feature.lines += map(_corners, placemark.iterfind(f".//{{*}}{kind}/{{*}}coordinates"))
    return feature


def _corners(coordinates: Element) -> Corners:
    corners = []
    for corner in re.sub(" ?, ?", ",", " ".join((coordinates.text or "").split())).split():
        try:
            numbers = list(map(float, corner.split(",")))
        except ValueError:
            numbers = []
        if len(numbers) not in (2, 3):
            raise ValueError(f"has the corner {corner[:60]!r}, which is not longitude,latitude.")
        corners.append(numbers)
    return corners
