"""What every reader gives: shapes in WGS84, each with what its file says about it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

Corners = Sequence[Sequence[float]]

NAME_KEYS = ("name", "field", "fieldname", "fldname", "naam", "nom", "schlagname", "label", "title")
PARCEL_KEYS = ("parcelid", "parcel", "flik", "idparcel", "fieldid", "id")
ROLE_KEYS = ("role", "type", "kind", "category", "class", "bndtype", "featuretype")
OTHER_ROLES = re.compile(r"headland|metadata|track|background.*")
NO_SPRAY = re.compile(r"no spray|(do not|don t) spray|nospray|exclu(sion|ded?)|inner boundary|interior|keep out")
ZONE_NOUNS = re.compile(r"\b(water|pond|lake|ditch|stream|watercourse|well|obstacle|pylon|buffer)s?$")


class Role(Enum):
    FIELD = auto()
    ZONE = auto()  # no spray
    NAMED_LIKE_A_ZONE = auto()  # by its file, as a pond may be, but also the field called Long Ditch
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


def described(properties: Mapping[str, object]) -> Feature:
    """A feature with no shape yet, from the attributes that GeoJSON, KML and shapefiles leave to each program."""
    texts = {
        _words(key).replace(" ", ""): str(value).strip()
        for key, value in properties.items()
        if isinstance(value, str | int) and str(value).strip()
    }
    name, parcel_id = (next((texts[key] for key in keys if key in texts), "") for keys in (NAME_KEYS, PARCEL_KEYS))
    roles = [_words(texts[key]) for key in ROLE_KEYS if key in texts]
    if any(map(names_a_zone, roles)) or NO_SPRAY.search(_words(name)):
        return Feature(Role.ZONE, name)
    return Feature(Role.OTHER if any(map(OTHER_ROLES.fullmatch, roles)) else Role.UNSTATED, name, parcel_id)


def names_a_zone(text: str) -> bool:
    """`North pond 2` does, and `Pond field` does not."""
    return bool(NO_SPRAY.search(_words(text)) or ZONE_NOUNS.search(_words(text)))


def in_layer(features: list[Feature], layer: str) -> list[Feature]:
    """Among several files, one of ponds may say what it is in its own name alone. One field's may be named so too."""
    if not names_a_zone(layer):
        return features
    may_be_a_field = len(features) == 1 and features[0].role is not Role.ZONE and not NO_SPRAY.search(_words(layer))
    role = Role.NAMED_LIKE_A_ZONE if may_be_a_field else Role.ZONE
    return [replace(feature, role=role, name=feature.name or layer) for feature in features]


def holds_only_zones(name: str) -> bool:
    """A folder or file called `No spray` or `Ponds` does. `Long Ditch` may be a field's, or a farm's."""
    return bool(NO_SPRAY.search(_words(name))) or is_only_a_noun(name)


def is_only_a_noun(name: str) -> bool:
    """`Pond 2` is, and `Mill Pond` is not."""
    return bool(ZONE_NOUNS.fullmatch(_words(name)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", text.lower()))
