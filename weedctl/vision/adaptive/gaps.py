"""Which parts touch or nearly do. Thin or pale stalks do not show, so a crop's leaves often stand a little apart."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.adaptive.parts import Parts
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import CELL_MM

WIDEST_GAP_MM = 45.0
OUTLINE = 2.0  # a part's edge, in standard deviations of its shape, so a long leaf reaches furthest lengthways
MOST_PAIRS = 60  # a part, on average


class Gaps(NamedTuple):
    pairs: NDArray[np.int32]
    gaps_mm: NDArray[np.float32]


def find_gaps(parts: Parts) -> Gaps:
    return Gaps(*_gaps(parts))


@fast_kernel
def _gaps(parts: Parts) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    count, moments = len(parts.blob), parts.moments_mm2
    found = len(parts.pairs)
    pairs, gaps_mm = (
        np.empty((found + MOST_PAIRS * count, 2), np.int32),
        np.zeros(found + MOST_PAIRS * count, np.float32),
    )
    for pair in range(found):
        pairs[pair, 0], pairs[pair, 1] = parts.pairs[pair, 0], parts.pairs[pair, 1]
    radius_mm = np.empty(count)
    for i in range(count):
        radius_mm[i] = OUTLINE * math.sqrt(moments[i, 0] + moments[i, 1])
    for i in range(count):
        for j in range(i + 1, count):
            if (parts.top_row[j] - parts.top_row[i]) * CELL_MM > 2.5 * WIDEST_GAP_MM or found == len(pairs):
                break
            dx, dy = parts.x_mm[j] - parts.x_mm[i], parts.y_mm[j] - parts.y_mm[i]
            apart_mm2 = dx * dx + dy * dy + 1e-3
            # In one blob, protection has other ways round, and a closed canopy would have pairs past counting.
            widest_mm = WIDEST_GAP_MM / 4 if parts.blob[i] == parts.blob[j] else WIDEST_GAP_MM
            if apart_mm2 > (radius_mm[i] + radius_mm[j] + widest_mm) ** 2:
                continue
            gap_mm = math.sqrt(apart_mm2)
            for k in (i + 0, j):
                towards = moments[k, 0] * dx * dx + moments[k, 1] * dy * dy + 2 * moments[k, 2] * dx * dy
                gap_mm -= OUTLINE * math.sqrt(abs(towards) / apart_mm2)
            if gap_mm < WIDEST_GAP_MM:
                pairs[found, 0], pairs[found, 1], gaps_mm[found] = i, j, max(gap_mm, 2)
                found += 1
    return pairs[:found], gaps_mm[:found]
