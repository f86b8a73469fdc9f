"""An AgOpenGPS field: `Boundary.txt` has rings in metres from the origin that `Field.txt` gives."""

import json
import math
from pathlib import PurePosixPath

from weedctl.fields.formats.bundle import Bundle
from weedctl.fields.formats.feature import Corners, Feature, Role

FLAGS = ("true", "false")  # whether a ring may be driven through. It is a hole either way.
NOT_NAMES = ("fieldnew", "startfix")  # the first is what some versions write for every field


def read(bundle: Bundle, name: PurePosixPath) -> list[Feature]:
    written = _lines(bundle, name.with_name("Field.txt"))
    header = [line.lower() for line in written]
    if "startfix" not in header[:-1]:
        raise ValueError("has no StartFix in its Field.txt.")
    origin = _numbers(header[header.index("startfix") + 1], 2)
    lines = [
        line for line in _lines(bundle, name.with_name("Boundary.txt")) if line.lower() not in ("$boundary", *FLAGS)
    ]
    rings, at = [], 0
    while at < len(lines):
        count = int(lines[at]) if lines[at].isdecimal() and len(lines[at]) < 9 else len(lines)
        if at + count >= len(lines):
            raise ValueError(f"is cut short or damaged: {lines[at][:40]!r} does not count the corners that follow.")
        rings.append(_to_degrees([_numbers(line, 3) for line in lines[at + 1 : at + 1 + count]], *origin))
        at += 1 + count
    rings = [ring for ring in rings if ring]
    own_name = written[header.index("$fielddir") + 1] if "$fielddir" in header[:-1] else ""
    if own_name.startswith("$") or own_name.lower() in NOT_NAMES:
        own_name = ""
    return [Feature(Role.FIELD, own_name or name.parent.name or "AgOpenGPS field", polygons=[rings])] if rings else []


def _lines(bundle: Bundle, name: PurePosixPath) -> list[str]:
    data = bundle.read(name)
    text = data.decode(json.detect_encoding(data), "replace")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _numbers(line: str, count: int) -> list[float]:
    parts = line.split(",")
    if len(parts) == 2 * count:  # it was saved with decimal commas
        parts = [f"{whole}.{fraction}" for whole, fraction in zip(parts[::2], parts[1::2], strict=True)]
    try:
        numbers = list(map(float, parts))
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(abs(number) < 1e6 for number in numbers):
        raise ValueError(f"has the line {line[:60]!r} where {count} numbers belong.")
    return numbers


def _to_degrees(corners: Corners, latitude_deg: float, longitude_deg: float) -> Corners:
    """By AgOpenGPS's own series for the length of a degree, so that each corner returns to where it was measured."""

    def series(degrees: float, terms: dict[int, float]) -> float:
        return sum(metres * math.cos(turns * math.radians(degrees)) for turns, metres in terms.items())

    north_m_deg = series(latitude_deg, {0: 111_132.92, 2: -559.82, 4: 1.175, 6: -0.0023})
    degrees = []
    for east_m, north_m, _ in corners:
        latitude = latitude_deg + north_m / north_m_deg
        degrees.append((longitude_deg + east_m / series(latitude, {1: 111_412.84, 3: -93.5, 5: 0.118}), latitude))
    return degrees
