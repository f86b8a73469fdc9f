"""Writes a run over photos as `weedctl classify` does, but with the spray taken from the droplets."""

import math
from typing import Any

import numpy as np

from hil.score.plants import SHARES
from hil.score.trail import Trail, Window
from weedctl.field.photos import PhotoFolder
from weedctl.field.results import ResultWriter


class PhotoScore:
    """Photos carry no truth, so every figure about plants is None."""

    def __init__(self, photos: PhotoFolder, writer: ResultWriter | None) -> None:
        self._photos, self._writer = photos, writer
        self._index = self._wet_px = self._twice_px = 0

    def settle(self, trail: Trail, passed_mm: float) -> float:
        photos = self._photos
        while self._index < len(photos):
            front_mm = photos.centre_mm(self._index) + photos.length_mm / 2
            window = Window(-photos.width_mm / 2, front_mm, photos.shape[1], photos.shape[0], photos.spec.mm_per_px)
            if front_mm >= passed_mm:
                return window.back_mm
            wet, twice = trail.wetted(window)
            self._wet_px += int(np.count_nonzero(wet))
            self._twice_px += int(np.count_nonzero(twice))
            if self._writer:
                self._writer.write(photos.names[self._index], photos.read(self._index), trail.classes(window), wet)
            self._index += 1
        return math.inf

    def figures(self) -> dict[str, Any]:
        photos = self._photos
        return dict.fromkeys(["crop_plants", "weeds", *(f"{name}_pct" for name in SHARES)]) | {
            "ground_wetted_pct": round(100 * self._wet_px / (len(photos) * math.prod(photos.shape)), 2),
            "sprayed_twice_mm2": round(self._twice_px * photos.spec.mm_per_px**2),
            "unusable_photos": photos.problems,
        }
