"""WGS84 degrees to metres and back, over the few km of a field."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Coordinate = TypeVar("Coordinate", float, NDArray[np.float64])

EQUATOR_RADIUS_M = 6_378_137.0
ECCENTRICITY2 = 0.006_694_379_990_14


class TangentPlane:
    """Metres east and north of one point."""

    def __init__(self, longitude_deg: float, latitude_deg: float) -> None:
        self._longitude_deg, self._latitude_deg = longitude_deg, latitude_deg
        latitude_rad = math.radians(latitude_deg)
        flattening = 1 - ECCENTRICITY2 * math.sin(latitude_rad) ** 2
        degree_m = math.radians(EQUATOR_RADIUS_M) / math.sqrt(flattening)
        self._east_m_deg = degree_m * math.cos(latitude_rad)
        self._north_m_deg = degree_m * (1 - ECCENTRICITY2) / flattening

    def to_metres(self, longitude_deg: Coordinate, latitude_deg: Coordinate) -> tuple[Coordinate, Coordinate]:
        east_deg = (longitude_deg - self._longitude_deg + 180) % 360 - 180
        return east_deg * self._east_m_deg, (latitude_deg - self._latitude_deg) * self._north_m_deg

    def to_degrees(self, east_m: Coordinate, north_m: Coordinate) -> tuple[Coordinate, Coordinate]:
        longitude_deg = (self._longitude_deg + east_m / self._east_m_deg + 180) % 360 - 180
        return longitude_deg, self._latitude_deg + north_m / self._north_m_deg


def east_north_m(right_m: Coordinate, ahead_m: Coordinate, heading_deg: float) -> tuple[Coordinate, Coordinate]:
    """A step in the rig's axes, for a heading clockwise from north."""
    cos, sin = math.cos(math.radians(heading_deg)), math.sin(math.radians(heading_deg))
    return right_m * cos + ahead_m * sin, ahead_m * cos - right_m * sin
