"""What changes slowly along a drawn field: the rows' course, the soil's colour and the plants' colour and size."""

import math
import zlib

import numpy as np
from numpy.typing import NDArray

from hil.field.spec import FieldSpec

_BEND_MM = 40_000.0  # from one right-hand bend to the next
_WAVELENGTHS_MM = np.array([17_000.0, 43_000.0, 101_000.0])


def colour_factors(lighter: NDArray[np.float64], yellower: NDArray[np.float64]) -> NDArray[np.float64]:
    """Factors on blue, green and red reflectance, a row for each pair of log changes."""
    return np.asarray(np.exp(lighter[:, None] + yellower[:, None] * np.array([-0.8, 0.0, 1.0])))


class Drift:
    def __init__(self, spec: FieldSpec, seed: int) -> None:
        self._seed = seed
        self._strength = spec.colour_drift
        self._phases: dict[str, NDArray[np.float64]] = {}
        self._turn_per_mm = 2 * math.pi / _BEND_MM
        self._swing_mm = 1 / (1000 * spec.curve_radius_m * self._turn_per_mm**2) if spec.curve_radius_m else 0.0

    def row_x_mm(self, y_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(self._swing_mm * (1 - np.cos(self._turn_per_mm * y_mm)))

    def row_heading_deg(self, y_mm: float) -> float:
        return math.degrees(math.atan(self._swing_mm * self._turn_per_mm * math.sin(self._turn_per_mm * y_mm)))

    def soil_colour(self, y_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        lighter, yellower = self._strength * self._waves("soil", y_mm)
        return colour_factors(0.1 * lighter, 0.04 * yellower)

    def leaf_colour(self, form_of_life: str, y_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Moisture and nitrogen change all plants together; each kind also goes a little its own way."""
        lighter, yellower = self._strength * (self._waves("leaf", y_mm) + 0.25 * self._waves(form_of_life, y_mm))
        return colour_factors(0.05 * lighter, 0.035 * yellower)

    def vigour(self, y_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(self._waves("vigour", y_mm)[0])

    def _waves(self, name: str, y_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Two unrelated smooth curves of unit spread."""
        if name not in self._phases:
            rng = np.random.default_rng([self._seed, zlib.crc32(name.encode())])
            self._phases[name] = rng.random((2, 1, len(_WAVELENGTHS_MM)))
        turns = y_mm[:, None] / _WAVELENGTHS_MM + self._phases[name]
        return np.asarray(np.sin(2 * np.pi * turns).sum(axis=2) * math.sqrt(2 / len(_WAVELENGTHS_MM)))
