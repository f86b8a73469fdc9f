"""What every reader gives: shapes in WGS84, each with what its file says about it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from weedctl.fields.formats import zone_words
from weedctl.fields.formats.zone_words import holds_only_zones, is_only_a_noun, names_a_zone, words

Corners = Sequence[Sequence[float]]

NAME_KEYS = ("name", "field", "fieldname", "fldname", "naam", "nom", "schlagname", "label", "title")
PARCEL_KEYS = ("parcelid", "parcel", "flik", "idparcel", "fieldid", "id")
ROLE_KEYS = re.compile(
    r"role|kind|category|natural|landuse|landcover|(f|feature)?class|(bnd|boundary|feature|sub|zone|area|object)?type"
)
OTHER_ROLES = re.compile(r"headland|metadata|track|background.*")
MAP_KEYS = ("building", "waterway", "wetland", "highway", "railway", "barrier", "power", "manmade")  # OpenStreetMap's
# A field may have these as well as be one: `drain=yes`, `barrier=fence`.
FITTING_KEYS = re.compile(r"(drain|well|borehole|ditch|buffer|road|hedge|tree|pole|barrier|power)(e?s)?")
SPRAY_KEYS = ("spray", "sprayable", "issprayable", "sprayallowed", "allowspray")
FARM_KEYS = re.compile(r"farm|client|grower|owner|soil|irrig|crop")  # Mr Wood's field is no wood
YES, NO = (
    ("true", "yes", "y", "t", "x", "ja", "oui"),
    ("false", "no", "n", "f", "nee", "nein", "non", "none"),
)
BLANK = ("n/a", "na", "null", "-")


class Role(Enum):
    FIELD = auto()
    ZONE = auto()  # no spray
    UNSTATED = auto()
    OTHER = auto()  # such as a guidance line, which says nothing about where spray may go


@dataclass
class Feature:
    role: Role
    name: str = ""
    parcel_id: str = ""
    polygons: list[Sequence[Corners]] = field(default_factory=list)  # each an outline and then its holes
    cutouts: list[Corners] = field(default_factory=list)  # holes in whichever of those they lie in
    lines: list[Corners] = field(default_factory=list)  # a point is a line of one corner
    error_mm: float = 0.0  # of the change from the file's datum
    doubt: str = ""  # what marks it as a zone. Unless its role says so too, it may be the field called Long Ditch.
    file_name: str = ""  # where there are several


def described(properties: Mapping[str, object]) -> Feature:
    """A feature with no shape yet, from the attributes that GeoJSON, KML and shapefiles leave to each program."""
    tags = properties.get("tags")  # where some exports of OpenStreetMap keep them
    pairs = [
        (key, str(value).strip())
        for key, value in (*(tags.items() if isinstance(tags, dict) else ()), *properties.items())
        if isinstance(value, str | int | float) and str(value).strip()
    ]
    texts = {_plain(key): text for key, text in pairs}
    name, parcel_id = (next((texts[key] for key in keys if key in texts), "") for keys in (NAME_KEYS, PARCEL_KEYS))
    marks = ["its name"] if holds_only_zones(name) else [_cause(*pair) for pair in pairs if _marks_a_zone(*pair)]
    if marks:
        return Feature(Role.ZONE, name, doubt=marks[0])
    doubts = ["its name"] if names_a_zone(name) else [_cause(*pair) for pair in pairs if _hints_at_a_zone(*pair)]
    is_other = any(ROLE_KEYS.fullmatch(_plain(key)) and OTHER_ROLES.fullmatch(words(text)) for key, text in pairs)
    return Feature(Role.OTHER if is_other else Role.UNSTATED, name, parcel_id, doubt=next(iter(doubts), ""))


def _marks_a_zone(key: str, text: str) -> bool:
    if _is_no(text):
        return _plain(key) in SPRAY_KEYS and text.lower() not in BLANK
    if zone_words.is_only_no_spray(key):
        return _is_one(text) or bool(words(text))  # another number is a width or an area
    if ROLE_KEYS.fullmatch(_plain(key)):
        return holds_only_zones(text) or zone_words.ends_in_a_noun(text)
    return _is_tagged(key, text) and not FITTING_KEYS.fullmatch(_plain(key)) and bool(words(text))


def _hints_at_a_zone(key: str, text: str) -> bool:
    if FARM_KEYS.search(_plain(key)) or _is_no(text):
        return False
    if _plain(key) in NAME_KEYS or ROLE_KEYS.fullmatch(_plain(key)):
        return names_a_zone(text)
    return zone_words.says_no_spray(text) or is_only_a_noun(text) or _is_tagged(key, text)


def _is_tagged(key: str, text: str) -> bool:
    return _plain(key) in MAP_KEYS or (
        is_only_a_noun(key) and (text.lower() in YES or _is_one(text) or is_only_a_noun(text))
    )


def _is_no(text: str) -> bool:
    return text.lower() in (*NO, *BLANK) or bool(re.fullmatch(r"0(\.0*)?", text))


def _is_one(text: str) -> bool:
    return bool(re.fullmatch(r"-?1(\.0*)?", text))


def in_layer(features: list[Feature], layer: str) -> list[Feature]:
    """A file of ponds may say what it is in its own name alone. One field's may be named so too."""
    if not names_a_zone(layer):
        return features
    features = [replace(each, name=each.name or layer, doubt=each.doubt or "its file's name") for each in features]
    if holds_only_zones(layer) or (len(features) > 1 and zone_words.ends_in_a_noun(layer)):
        return [replace(feature, role=Role.ZONE) for feature in features]
    return features


def _cause(key: str, text: str) -> str:
    return f"its {key[:30]!r} of {text[:30]!r}"


def _plain(key: str) -> str:
    return words(key).replace(" ", "")
