"""The log odds of crop against weed from where a part lies.

Crop leaf is either a plant rooted on the row's line, or a leaf of one, whose stalk may not show.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.adaptive.clusters import Clusters
from weedctl.vision.adaptive.parts import Parts
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import CELL_MM

ROOTED_ODDS = 2.4  # for a cluster of `USUAL_MM2` centred on the line
USUAL_MM2, FULL_GROWN_MM2, BY_SIZE = 1000.0, 3000.0, 0.4
LOPSIDED = 0.65  # a plant's centre strays from its root by this share of its spread
ROOT_TAILS = 4.8
ATTACHED_ODDS = 2.2  # for a part that touches sure crop
GAP_MM = 10.0  # each of these between them costs one
WIDEST_GAP_MM = 45.0
HOPS, HOP_COST = 3, 0.3
LEAST_PARENT_MM2 = 340.0  # a smaller cluster vouches less for its neighbours
# Stalks, seed leaves and leaf tips look unlike the rest of the crop, so a small scrap beside it is given to it.
SCRAP_MM2, BY_SCRAP, MOST_FOR_SCRAP = 700.0, 2.8, 5.0
OVERREACH_MM = 18.0  # each of these beyond the crop's reach costs one
SMALL_REACH_MM = 100.0  # gaps, scraps and overreach grow in step with a crop that reaches further than this
OUTLINE = 1.8  # a part's edge, in standard deviations of its shape
EDGE_MM = 20.0


class Setting(NamedTuple):
    """What is known of the row in this view."""

    reach_mm: float
    scatter_mm: float  # of roots about the line, with the doubt in the line itself
    clean_odds: float  # added to all: the fewer weeds there are, the likelier any leaf is crop
    left_mm: float
    right_mm: float


class Position(NamedTuple):
    rooted: NDArray[np.float32]
    attached: NDArray[np.float32]
    odds: NDArray[np.float32]  # the better of the two, with scraps and overreach allowed for


def locate(parts: Parts, clusters: Clusters, off_row_mm: NDArray[np.float32], setting: Setting) -> Position:
    return Position(*_locate(parts, clusters, off_row_mm, setting, *_gaps(parts)))


@fast_kernel
def _gaps(parts: Parts) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Pairs of parts that touch or nearly do, and the gaps between them."""
    count, moments = len(parts.blob), parts.moments_mm2
    found = len(parts.pairs)
    pairs, gaps_mm = np.empty((found + 60 * count, 2), np.int32), np.zeros(found + 60 * count, np.float32)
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
            if apart_mm2 > (radius_mm[i] + radius_mm[j] + WIDEST_GAP_MM) ** 2:
                continue
            gap_mm = math.sqrt(apart_mm2)
            for k in (i + 0, j):
                towards = moments[k, 0] * dx * dx + moments[k, 1] * dy * dy + 2 * moments[k, 2] * dx * dy
                gap_mm -= OUTLINE * math.sqrt(abs(towards) / apart_mm2)
            if gap_mm < WIDEST_GAP_MM:
                pairs[found, 0], pairs[found, 1], gaps_mm[found] = i, j, max(gap_mm, 2)
                found += 1
    return pairs[:found], gaps_mm[:found]


@fast_kernel
def _locate(
    parts: Parts,
    clusters: Clusters,
    off_row_mm: NDArray[np.float32],
    setting: Setting,
    pairs: NDArray[np.int32],
    gaps_mm: NDArray[np.float32],
) -> NDArray[np.float32]:
    count = len(off_row_mm)
    out = np.empty((3, count), np.float32)
    rooted, attached, odds = out[0], out[1], out[2]
    overreach, vouches = np.empty(count), np.empty(count)
    scale = max(setting.reach_mm / SMALL_REACH_MM, 1)
    most, per_mm = ATTACHED_ODDS + setting.clean_odds, 1 / (GAP_MM * scale)
    for i in range(count):
        area_mm2, beyond_mm = clusters.area_mm2[i], abs(off_row_mm[i]) - setting.reach_mm
        stray = clusters.off_row_mm[i] ** 2 / (setting.scatter_mm**2 + (LOPSIDED * clusters.spread_mm[i]) ** 2)
        by_size = BY_SIZE * math.log(min(area_mm2, FULL_GROWN_MM2) / USUAL_MM2)
        rooted[i] = ROOTED_ODDS + setting.clean_odds + by_size - ROOT_TAILS * math.log(1 + stray / 4)
        overreach[i] = max(beyond_mm, 0) / (OVERREACH_MM * scale)
        vouches[i] = min(clusters.looks[i] + rooted[i] - overreach[i], most)
        vouches[i] -= 2 * max(math.log(LEAST_PARENT_MM2 / area_mm2), 0)
        attached[i] = -20
        # A row just outside the view sends its leaves in, and their roots cannot be seen.
        if not setting.left_mm + EDGE_MM < parts.x_mm[i] - off_row_mm[i] < setting.right_mm - EDGE_MM:
            attached[i] = most - max(beyond_mm - EDGE_MM, 0) * per_mm
    # Protection spreads from sure crop to what lies by it. Nothing spreads from weeds.
    for _ in range(HOPS):
        for pair in range(len(pairs)):
            i, j, cost = pairs[pair, 0], pairs[pair, 1], gaps_mm[pair] * per_mm
            attached[i], attached[j] = max(attached[i], vouches[j] - cost), max(attached[j], vouches[i] - cost)
        for i in range(count):
            vouches[i] = max(vouches[i], attached[i] + min(clusters.looks[i] - overreach[i], 0) - HOP_COST)
    for i in range(count):
        scrap = min(max(BY_SCRAP * math.log(SCRAP_MM2 * scale**2 / clusters.area_mm2[i]), 0), MOST_FOR_SCRAP)
        odds[i] = max(rooted[i], attached[i] + scrap) - overreach[i]
    return out
