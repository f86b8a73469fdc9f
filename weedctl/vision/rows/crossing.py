"""Finds rows that cross the rig's own, such as headland rows and point rows, so that their plants can be spared.

A line is believed when plants like the crop stand along it as closely as the drill sowed the rig's own row. The field
itself shows what chance can do: where many weeds resemble the crop, it takes more of them to make a line.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.config.schema.sprayer import Crop
from weedctl.messages.perception import Row
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.rows.lines import off_row_mm
from weedctl.vision.rows.plants import Plants, find_plants
from weedctl.vision.view import CELL_MM, Flags, Float32s, Float64s, GroundView

# A plant's likeness is its log odds of crop by looks, less something for being much smaller than the row's plants.
MOST_LOOKS, SMALL_SHARE, BY_SIZE = 4.0, 0.5, 1.5
EDGE_MM = 30.0  # a plant this near the view's side is taken to be half hidden
GRADES = (-2.0, 0.0, 2.0)  # the least likeness of each grade
CROP_BY_GRADE = np.array([0.06, 0.3, 0.64])
USUAL_PER_M2, USUAL_M2 = np.array([2.0, 0.7, 0.25]), 0.3  # between the rows, until the field has shown its own
SOWN_PER_M = (3.0, 8.0)
IN_ROW, BESIDE_ROW, CLEAR = range(3)  # the bands of ground, each with its own plants to the square metre
BAND_MM, ROW_SHARE = 50.0, 0.8  # the row's band is this share of its width, and the next is this wide
FIELD_MEMORY_MM = 15_000.0

SCATTER_MM = 22.0  # of a plant's middle about its line
LINE_ODDS = (6.0, 8.0, 10.0)  # of a line that is possible, likely and sure
ROW_PLANT_ODDS = 1.5  # for a plant of the rig's own row on it
SHORTEST_LINE_MM, LINE_MEMORY_MM = 400.0, 1500.0
MOST_PLANTS, MOST_LINES = 60, 4

# The surer a line is, the less a leaf need look like the crop to be spared. These are the least log odds by looks.
SPARED_ON_LINE, SPARED_ANYWHERE = (-1.0, -2.0, -12.0), (0.0, -1.0, -3.0)
BEYOND_REACH_MM = 30.0
LEAF_TIP = np.ones((11, 11), np.uint8)  # the cells round a leaf in which its tip may lie, pale and apart
# After a line, more are likely, and one plant may be all that shows of the next. So its odds fade slowly.
FADING_M, MOST_WARY = 2.0, 12.0
WARY_LEARNING = 0.2  # or a headland would teach that such plants are usual


class CrossingRows:
    def __init__(self, crop: Crop) -> None:
        self._stand = _Stand(crop)
        self._passed = np.zeros((3, 0))  # the x, odometer and weight of each plant behind
        self._wariness = 0.0

    def lose_row(self) -> None:
        """A row is most often lost at a headland."""
        self._wariness = MOST_WARY if self._stand.ground_m2.any() else 0.0

    def spared(
        self, view: GroundView, row: Row, cover: NDArray[np.uint8], looks: Float32s, is_weed: Flags
    ) -> Flags | None:
        """The weed cells that may be the crop of another row. None where there is no sign of one."""
        plants, learning = find_plants(view, cover, looks, is_weed), 1.0
        if self._wariness > LINE_ODDS[-1]:
            learning = WARY_LEARNING
        lines = self._lines(view, *self._stand.weigh(view, row, plants, learning))
        faded = max(self._wariness - FADING_M * 2 * view.fresh_mm / 1000, 0)
        self._wariness = min(max([faded, *lines[:, 3].tolist()]), MOST_WARY)
        if self._wariness < LINE_ODDS[0]:
            return None
        x_mm = view.left_mm + (np.arange(looks.shape[1], dtype=np.float32) + 0.5) * CELL_MM
        y_mm = view.front_mm - (np.arange(looks.shape[0], dtype=np.float32)[:, None] + 0.5) * CELL_MM
        spared = looks > float(np.interp(self._wariness, LINE_ODDS, SPARED_ANYWHERE))
        if self._wariness > LINE_ODDS[-1]:
            spared |= cv2.dilate((looks > 0).view(np.uint8), LEAF_TIP) > 0
        reach_mm = max(row.width_mm / 2, BAND_MM) + BEYOND_REACH_MM
        for by_x, by_y, at_mm, odds in lines.tolist():
            is_along = np.abs(by_x * x_mm + (by_y * y_mm - at_mm)) < reach_mm
            spared |= is_along & (looks > float(np.interp(odds, LINE_ODDS, SPARED_ON_LINE)))
        return spared & is_weed

    def _lines(self, view: GroundView, x_mm: Float32s, y_mm: Float32s, weights: Float64s) -> Float64s:
        """Plants that were fresh in earlier views count too."""
        here = np.array([x_mm, y_mm + np.float64(view.odo_mm), weights])
        behind_mm = view.odo_mm - self._passed[1]
        passed = self._passed.compress((behind_mm > view.fresh_mm) & (behind_mm < LINE_MEMORY_MM), axis=1)
        self._passed = np.concatenate([passed, here.compress(np.abs(y_mm) <= view.fresh_mm, axis=1)], axis=1)
        known = np.concatenate([passed, here.compress(y_mm >= -view.fresh_mm, axis=1)], axis=1)
        known = known.take((-known[2]).argsort()[:MOST_PLANTS], axis=1)
        lines, is_free = np.empty((MOST_LINES, 4)), np.ones(known.shape[1], np.bool_)
        per_mm = self._stand.sown_per_m / 1000
        return lines[: _find_lines(known[0], known[1] - view.odo_mm, known[2], per_mm, is_free, lines)]


class _Stand:
    """How large the row's plants are, and how often plants like them stand in each band of ground."""

    def __init__(self, crop: Crop) -> None:
        self._spacing_mm = crop.row_spacing_mm
        self._counts = np.zeros((CLEAR + 1, len(GRADES)))
        self._sizes = np.zeros(2)  # the sums of the leaf area of the row's plants, and of its square
        self.ground_m2 = np.zeros(CLEAR + 1)
        self.sown_per_m = SOWN_PER_M[0]

    def weigh(self, view: GroundView, row: Row, plants: Plants, learning: float) -> tuple[Float32s, Float32s, Float64s]:
        """The x and y of the plants that may be crop, and by how much each multiplies the odds of a line through it.

        The weight is 0 in the rig's own row, which explains its plants already. Fresh ground is learned from, with
        the weight `learning`.
        """
        kept = math.exp(-2 * view.fresh_mm / FIELD_MEMORY_MM)
        band_mm, columns_mm = _row_band_mm(row), np.arange(view.left_mm, view.right_mm, CELL_MM, dtype=np.float32)
        per_m2 = (self._counts + USUAL_M2 * USUAL_PER_M2) / (self.ground_m2[:, None] + USUAL_M2)
        self.sown_per_m = min(max(sum(per_m2[IN_ROW].tolist()) * 2 * band_mm / 1000, SOWN_PER_M[0]), SOWN_PER_M[1])
        by_kind = self.sown_per_m * 1000 / (SCATTER_MM * math.sqrt(2 * math.pi)) * CROP_BY_GRADE / per_m2

        self._counts *= kept
        self._sizes *= kept
        bands, weights = self._bands(row, plants.x_mm, plants.y_mm), np.empty(len(plants.x_mm))
        inside_mm = view.left_mm + EDGE_MM, view.right_mm - EDGE_MM, float(view.fresh_mm)
        _grade(*plants, bands, inside_mm, learning, by_kind, self._sizes, self._counts, weights)
        columns = np.bincount(self._bands(row, columns_mm, np.zeros(1, np.float32)), minlength=CLEAR + 1)
        self.ground_m2 = kept * self.ground_m2 + columns * (learning * CELL_MM * 2 * view.fresh_mm / 1e6)
        may_be_crop = weights >= 0
        return plants.x_mm[may_be_crop], plants.y_mm[may_be_crop], weights[may_be_crop]

    def _bands(self, row: Row, x_mm: Float32s, y_mm: Float32s) -> NDArray[np.intp]:
        off_mm = np.abs(off_row_mm(row, self._spacing_mm, x_mm, y_mm))
        return np.array((_row_band_mm(row), _row_band_mm(row) + BAND_MM)).searchsorted(off_mm)


@fast_kernel
def _grade(
    leaf_mm2: Float32s,
    x_mm: Float32s,
    y_mm: Float32s,
    looks: Float32s,
    marked: Float32s,
    bands: NDArray[np.intp],
    inside_mm: tuple[float, float, float],
    learning: float,
    by_kind: Float64s,
    sizes: Float64s,
    counts: Float64s,
    weights: Float64s,
) -> None:
    """Weighs each plant by its band and by how like the crop it is, or as -1 for not at all. Fresh ones are counted."""
    left_mm, right_mm, fresh_mm = inside_mm
    for i in range(len(bands)):
        if bands[i] == BESIDE_ROW and marked[i] < 0.5:  # the long leaves of the row's own plants
            bands[i] = IN_ROW
        if abs(y_mm[i]) <= fresh_mm and bands[i] == IN_ROW and looks[i] > 0:
            sizes[0], sizes[1] = sizes[0] + leaf_mm2[i], sizes[1] + leaf_mm2[i] * leaf_mm2[i]
    for i in range(len(bands)):
        whole_mm2 = leaf_mm2[i] * (1 if left_mm <= x_mm[i] <= right_mm else 2)
        smallness = math.log(min(whole_mm2 * (sizes[0] + 1) / (SMALL_SHARE * (sizes[1] + 1)), 1.0))
        likeness, grade = min(float(looks[i]), MOST_LOOKS) + BY_SIZE * smallness, -1
        for least in GRADES:
            grade += likeness > least
        weights[i] = -1 if grade < 0 else by_kind[bands[i], grade] * (bands[i] != IN_ROW)
        counts[bands[i], grade] += learning * (grade >= 0) * (abs(y_mm[i]) <= fresh_mm)


def _row_band_mm(row: Row) -> float:
    return max(ROW_SHARE * row.width_mm / 2, BAND_MM)


@fast_kernel
def _find_lines(
    x_mm: Float64s, y_mm: Float64s, weights: Float64s, per_mm: float, is_free: Flags, lines: Float64s
) -> int:
    """Counts the lines, and lists them as (a, b, c, log odds), where a·x + b·y = c.

    Plants come heaviest first, and each two are tried as ends. The odds are those of `per_mm` plants along the line,
    against chance.
    """
    for found in range(MOST_LINES):
        best = LINE_ODDS[0]
        for first in range(len(weights)):
            for last in range(first + 1, len(weights) * (is_free[first] & (weights[first] > 0))):
                dx, dy = x_mm[last] - x_mm[first], y_mm[last] - y_mm[first]
                length_mm = math.hypot(dx, dy) + 1e-6
                a, b, odds, meets_row = dy / length_mm, -dx / length_mm, 1.0, 0.0
                for i in range(len(weights)):
                    x, y = x_mm[i] - x_mm[first], y_mm[i] - y_mm[first]
                    away = (a * x + b * y) / SCATTER_MM
                    if is_free[i] and abs(away) < 3 and -1 < a * y - b * x < length_mm + 1:
                        nearness = math.exp(-0.5 * away**2)
                        odds *= 1 + weights[i] * nearness
                        meets_row = max(meets_row, nearness * (weights[i] == 0))
                odds = math.log(odds) + ROW_PLANT_ODDS * meets_row - per_mm * max(length_mm, SHORTEST_LINE_MM)
                if odds > best:
                    best = lines[found, 3] = odds
                    lines[found, 0], lines[found, 1], lines[found, 2] = a, b, a * x_mm[first] + b * y_mm[first]
        if best == LINE_ODDS[0]:
            return found
        for i in range(len(weights)):
            is_free[i] &= abs(lines[found, 0] * x_mm[i] + lines[found, 1] * y_mm[i] - lines[found, 2]) > 2 * SCATTER_MM
    return MOST_LINES
