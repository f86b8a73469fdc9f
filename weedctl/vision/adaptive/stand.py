"""What is learned of the field's layout: how far the crop reaches from its row, and how weedy the ground is."""

import math
import statistics
from collections import deque

import numpy as np
from numpy.typing import NDArray

from weedctl.config.settings import Settings
from weedctl.vision.adaptive.parts import Parts
from weedctl.vision.kernel import kernel
from weedctl.vision.view import CELL_MM, GroundView

FIRST_REACH_MM = 140.0
SLICE_MM, SLICES = 125.0, 4  # the reach is read in slices of the view's middle
REACH_MEMORY_MM = 7500.0
WEED_MEMORY_MM = 16_000.0
USUAL_WEED_COVER = 0.015
FIRST_GROUND_MM2 = 2e5  # this much usual ground is taken as seen at the start
CLEAN_ODDS_RANGE = (-0.9, 2.7)


class Stand:
    def __init__(self, settings: Settings) -> None:
        self._spacing_mm = settings.crop.row_spacing_mm
        self._reaches_mm: deque[float] = deque(maxlen=round(SLICES * REACH_MEMORY_MM / settings.wheel.trigger_every_mm))
        self._ground_mm2, self._weed_mm2 = FIRST_GROUND_MM2, USUAL_WEED_COVER * FIRST_GROUND_MM2
        self.reach_mm = FIRST_REACH_MM
        """How far the crop's leaves usually end from the row's line."""

    @property
    def speck_mm2(self) -> float:
        """A blob smaller than this tells nothing. Like `least_plant_mm2`, it shrinks with a tiny crop."""
        return min(40.0, self.reach_mm**2 / 50)

    @property
    def least_plant_mm2(self) -> float:
        return min(100.0, self.reach_mm)

    @property
    def clean_odds(self) -> float:
        """How much less weed there is than usual, as a log ratio."""
        cleaner = math.log(USUAL_WEED_COVER * self._ground_mm2 / (self._weed_mm2 + 1))
        return min(max(cleaner, CLEAN_ODDS_RANGE[0]), CLEAN_ODDS_RANGE[1])

    def learn(
        self,
        view: GroundView,
        parts: Parts,
        off_row_mm: NDArray[np.float32],
        is_crop: NDArray[np.bool_],
        weed_mm2: float,
    ) -> None:
        """`weed_mm2` is the leaf on new ground between the rows."""
        self._reaches_mm.extend(reach for reach in _reach_by_slice(parts, off_row_mm, is_crop).tolist() if reach)
        self.reach_mm = statistics.median([*self._reaches_mm, FIRST_REACH_MM])
        kept = math.exp(-2 * view.fresh_mm / WEED_MEMORY_MM)
        between_mm = view.seen.shape[1] * CELL_MM * max(1 - 2 * self.reach_mm / self._spacing_mm, 0.1)
        self._ground_mm2 = kept * self._ground_mm2 + 2 * view.fresh_mm * between_mm
        self._weed_mm2 = kept * self._weed_mm2 + weed_mm2


@kernel
def _reach_by_slice(parts: Parts, off_row_mm: NDArray[np.float32], is_crop: NDArray[np.bool_]) -> NDArray[np.float64]:
    reach_mm = np.zeros(SLICES)
    for i in range(len(is_crop)):
        index = math.floor(parts.y_mm[i] / SLICE_MM + SLICES / 2)
        if is_crop[i] and 0 <= index < SLICES:
            reach_mm[index] = max(reach_mm[index], abs(off_row_mm[i]) + 2 * math.sqrt(parts.moments_mm2[i, 0]))
    return reach_mm
