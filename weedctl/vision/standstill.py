"""Notices ground that passes under the camera while the wheel says that the rig stands."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

BLOCKS_ALONG = 40  # 25 mm each on the reference rig, so that a shaking rig still matches itself
MIN_TEXTURE = 0.4  # how well the even and odd rows of one picture must agree for it to be more than noise
SAME_GROUND_SHARE = 0.45  # of that agreement, which two pictures of the same ground exceed
MAX_LIGHT_CHANGE = math.log(1.2)

Pattern = NDArray[np.float32]


class StandstillCheck:
    """It looks only while the wheel stands, so it costs a moving rig nothing."""

    def __init__(self) -> None:
        self._odo_mm = math.nan
        self._last: tuple[Pattern, float, float] | None = None
        self._moved = False

    def ground_moved(self, odo_mm: float, green: NDArray[np.uint8], light: float) -> bool:
        """While the light changes, shadows come and go, so the last answer stands. So it does with nothing to see."""
        if odo_mm != self._odo_mm:
            self._odo_mm, self._last, self._moved = odo_mm, None, False
            return False
        even, odd = _pattern(green[:-1:2]), _pattern(green[1::2])
        texture = float(np.mean(even * odd))
        if self._last is not None:
            last_even, last_texture, last_light = self._last
            least = min(texture, last_texture)
            if least > MIN_TEXTURE and abs(math.log(light / last_light)) < MAX_LIGHT_CHANGE:
                self._moved = bool(np.mean(last_even * odd) < SAME_GROUND_SHARE * least)
        self._last = even, texture, light
        return self._moved


def _pattern(lines: NDArray[np.uint8]) -> Pattern:
    """Whether each block is lighter or darker than those round it.

    Signs alone are kept, so that the rig's own shadow, which never moves, counts for no more than its outline.
    """
    side = max(1, len(lines) // BLOCKS_ALONG)
    rows, columns = len(lines) // side, max(1, lines.shape[1] // (2 * side))
    whole = lines[: rows * side, : columns * 2 * side].astype(np.float32, order="C")
    blocks = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(np.sign(blocks - cv2.blur(blocks, (5, 5))), np.float32)
