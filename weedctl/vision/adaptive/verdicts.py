"""From log odds to what is done with each part, and to the account of it that people read."""

import numpy as np
from numpy.typing import NDArray

from weedctl.config.vision import Sensitivity
from weedctl.events import Cell, Plant
from weedctl.vision.adaptive.clusters import Clusters
from weedctl.vision.adaptive.parts import Parts
from weedctl.vision.adaptive.stand import Stand
from weedctl.vision.kernel import kernel

WEED_ODDS: dict[Sensitivity, float] = {"careful": 3.0, "normal": 1.3, "eager": 0.0}
"""A part is sprayed when its log odds of being weed pass this."""
LEAST_WEED_MM2 = 50.0
LARGE_WEED_MM2 = 2500.0
LINE_MM = 20.0
HIDES = 3.5  # a weed this many times the square of the crop's reach can hide a crop plant
MOST_EXPLAINED = 24

_SOIL, _CROP, _WEED, _DOUBT = Cell.SOIL.value, Cell.CROP.value, Cell.WEED.value, Cell.DOUBT.value
_CELLS = tuple(Cell)


def decide(
    parts: Parts,
    clusters: Clusters,
    by_position: NDArray[np.float32],
    off_row_mm: NDArray[np.float32],
    stand: Stand,
    sensitivity: Sensitivity,
) -> NDArray[np.uint8]:
    """A `Cell` value for each part. Specks are passed over, lest they shield the weeds round them."""
    odds = clusters.looks + by_position
    return _decide(parts, clusters, odds, off_row_mm, WEED_ODDS[sensitivity], stand.speck_mm2, stand.reach_mm)


def explain(
    parts: Parts, clusters: Clusters, by_position: NDArray[np.float32], verdicts: NDArray[np.uint8], within_mm: float
) -> tuple[Plant, ...]:
    """The parts of a blob that share a verdict are one plant, and the largest of them speaks for it."""
    table = _tabulate(parts, clusters, by_position, verdicts, within_mm)
    return tuple(
        Plant(x, y, area, _CELLS[int(verdict)], {"crop_by_looks": looks, "crop_by_position": place, "off_row_mm": off})
        for area, x, y, verdict, looks, place, off in table[np.argsort(-table[:, 0])[:MOST_EXPLAINED]].tolist()
    )


@kernel
def _decide(
    parts: Parts,
    clusters: Clusters,
    odds: NDArray[np.float32],
    off_row_mm: NDArray[np.float32],
    weed_odds: float,
    speck_mm2: float,
    reach_mm: float,
) -> NDArray[np.uint8]:
    count = len(odds)
    verdicts, weed_mm2 = np.empty(count, np.uint8), np.zeros(count)
    for i in range(count):
        if odds[i] < -weed_odds:
            weed_mm2[parts.blob[i]] += parts.area_mm2[i]
    for i in range(count):
        if odds[i] < -weed_odds:
            verdicts[i] = _WEED if weed_mm2[parts.blob[i]] >= LEAST_WEED_MM2 else _SOIL
        else:
            verdicts[i] = _SOIL if clusters.blob_mm2[i] < speck_mm2 else _CROP if odds[i] > 0 else _DOUBT
    # A large weed can be hit further off, so it is spared where it may hide crop: on the line, if the crop is small
    # enough to hide whole, and where it meets what may be crop.
    for i in range(count):
        if verdicts[i] == _WEED and abs(off_row_mm[i]) < LINE_MM and clusters.area_mm2[i] > HIDES * reach_mm**2:
            verdicts[i] = _DOUBT
    for pair in range(len(parts.pairs)):
        for side in range(2):
            i, j = parts.pairs[pair, side], parts.pairs[pair, 1 - side]
            if verdicts[i] == _WEED and odds[j] >= -weed_odds and clusters.area_mm2[i] > LARGE_WEED_MM2:
                verdicts[i] = _DOUBT
    return verdicts


@kernel
def _tabulate(
    parts: Parts, clusters: Clusters, by_position: NDArray[np.float32], verdicts: NDArray[np.uint8], within_mm: float
) -> NDArray[np.float64]:
    count = len(verdicts)
    table, largest_mm2, line_of = np.zeros((count, 7)), np.zeros(count), np.full((count, _DOUBT + 1), -1, np.int32)
    found = 0
    for i in range(count):
        if verdicts[i] == _SOIL or abs(parts.y_mm[i]) > within_mm:
            continue
        if line_of[parts.blob[i], verdicts[i]] < 0:
            line_of[parts.blob[i], verdicts[i]] = found
            found += 1
        at, area_mm2 = line_of[parts.blob[i], verdicts[i]], parts.area_mm2[i]
        line = table[at]
        line[0] += area_mm2
        line[1] += (parts.x_mm[i] - line[1]) * area_mm2 / line[0]
        line[2] += (parts.y_mm[i] - line[2]) * area_mm2 / line[0]
        if area_mm2 > largest_mm2[at]:
            largest_mm2[at] = area_mm2
            line[3], line[4], line[5], line[6] = verdicts[i], clusters.looks[i], by_position[i], clusters.off_row_mm[i]
    return table[:found]
