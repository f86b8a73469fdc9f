"""Where the crop row is, from the crop camera's vegetation and the row camera's hints, fused over distance.

A histogram filter over the row's offset and slope. Weeds make the evidence many-peaked, which a Kalman filter could
not hold. Offsets wrap at the row spacing, so every row in a wide view counts.
"""

import math

import numpy as np
from numpy.typing import NDArray

from weedctl.config.settings import Settings
from weedctl.events import Row
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import CELL_MM, CELL_PX, GroundView, Vegetation

SLOPES = np.linspace(-0.09, 0.09, 13)
SLICE_CELLS = 40  # a slice of the view holds about one crop plant
PLANT_SCATTER_MM = 14.0  # how far a plant's middle strays from the row
EMPTY_SLICE = 0.3  # the chance that a slice holds no crop plant
SPECK = 0.01
CENTRING = 150.0
SWAY_MM_M, TURN_M = 12.0, 0.03  # random walks of offset and slope over a metre
JUMP_M = 0.004  # the chance in a metre that the row is somewhere else altogether
HINT_MM, HINT_SLOPE = 20.0, 0.03
NEAR_MM = 40.0
SURE = 0.7
MAX_EVIDENCE = 6.0  # log odds that there is a row: bounded, so that a headland is noticed within a metre or two
EVIDENCE_LEAK_M = 1.0
LONGEST_STEP_MM = 3000.0


class RowTracker:
    def __init__(self, settings: Settings) -> None:
        self._spacing_mm = settings.crop.row_spacing_mm
        bins = round(self._spacing_mm / CELL_MM)
        self._offsets_mm = (np.arange(bins) + 0.5 - bins / 2) * self._spacing_mm / bins
        # The driver aims to straddle the row.
        steered = np.exp(-0.5 * (self._offsets_mm / (0.15 * self._spacing_mm)) ** 2) + 0.1
        self._fresh = np.outer(np.exp(-0.5 * (SLOPES / 0.03) ** 2), steered)
        self._fresh /= self._fresh.sum()
        self._belief = self._fresh
        self._evidence = 0.0
        self._odo_mm = -math.inf
        self._hint: tuple[Row, float] | None = None

    def hint(self, row: Row, odo_mm: float) -> None:
        """Take the row camera's line, in the crop frame at `odo_mm`. The next `update` uses it."""
        self._hint = row, odo_mm

    def update(self, view: GroundView, vegetation: Vegetation) -> Row | None:
        """The row in this view, or None when in doubt."""
        self._advance(view.odo_mm)
        likelihood = self._hinted(view.odo_mm) * _line_likelihood(
            vegetation.cover, view.seen, view.left_mm, view.front_mm, self._offsets_mm, self._spacing_mm
        )
        joint = self._belief * likelihood
        # The likelihood is 1 for ground with no row, so this sum is the Bayes factor for there being one.
        support = float(joint.sum())
        self._belief = joint / support
        self._evidence = min(max(self._evidence + math.log(support), -1.0), MAX_EVIDENCE)

        by_offset = self._belief.sum(0)
        peak_mm = self._offsets_mm[by_offset.argmax()]
        away_mm = self._wrap(self._offsets_mm - peak_mm)
        near = np.abs(away_mm) <= NEAR_MM
        mass = float(by_offset[near].sum())
        confidence = mass / (1 + math.exp(-self._evidence))
        if confidence < SURE:
            return None
        offset_mm = self._wrap(peak_mm + by_offset[near] @ away_mm[near] / mass)
        slope = SLOPES @ self._belief[:, near].sum(1) / mass
        return Row(float(offset_mm), math.degrees(math.atan(slope)), confidence)

    def _wrap(self, x_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        return (x_mm + self._spacing_mm / 2) % self._spacing_mm - self._spacing_mm / 2

    def _advance(self, odo_mm: float) -> None:
        step_mm, self._odo_mm = odo_mm - self._odo_mm, odo_mm
        if abs(step_mm) > LONGEST_STEP_MM:
            self._belief, self._evidence = self._fresh, 0.0
            return
        step_m = max(abs(step_mm) / 1000, 0.05)
        moved = _drift(self._belief, step_mm, step_m, self._spacing_mm / len(self._offsets_mm))
        jump = JUMP_M * step_m + 0.5 / (1 + math.exp(2 * self._evidence))
        self._belief = (1 - jump) * moved + jump * self._fresh
        self._evidence = max(self._evidence - EVIDENCE_LEAK_M * step_m, -1.0)

    def _hinted(self, odo_mm: float) -> NDArray[np.float64] | float:
        hint, self._hint = self._hint, None
        if hint is None or abs(odo_mm - hint[1]) > LONGEST_STEP_MM / 2:
            return 1.0
        row, hint_odo_mm = hint
        slope = math.tan(math.radians(row.heading_deg))
        away_mm = self._wrap(self._offsets_mm - row.offset_mm - slope * (odo_mm - hint_odo_mm))
        fit = np.outer(
            np.exp(-0.5 * ((SLOPES - slope) / HINT_SLOPE) ** 2) + 0.01, np.exp(-0.5 * (away_mm / HINT_MM) ** 2)
        )
        trust = 0.9 * row.confidence
        weighed: NDArray[np.float64] = 1 - trust + trust * fit / fit.mean()
        return weighed


@fast_kernel
def _drift(belief: NDArray[np.float64], step_mm: float, step_m: float, bin_mm: float) -> NDArray[np.float64]:
    """Carry each line forward along its own slope, then let slope and offset wander."""
    slopes, bins = belief.shape
    carried, out = np.zeros((slopes, bins)), np.zeros((slopes, bins))
    sway = max(SWAY_MM_M * math.sqrt(step_m) / bin_mm, 0.5)
    for s in range(slopes):
        shift = SLOPES[s] * step_mm / bin_mm
        for k in range(int(shift - 4 * sway) - 1, int(shift + 4 * sway) + 2):
            weight = math.exp(-0.5 * ((k - shift) / sway) ** 2)
            for b in range(bins):
                carried[s, (b + k) % bins] += weight * belief[s, b]
    for s in range(slopes):
        for t in range(slopes):
            # Steering pulls the slope back towards straight ahead.
            weight = math.exp(-0.5 * (SLOPES[t] - SLOPES[s] * math.exp(-0.5 * step_m)) ** 2 / (TURN_M**2 * step_m))
            for b in range(bins):
                out[t, b] += weight * carried[s, b]
    out /= out.sum()
    return out


@fast_kernel
def _line_likelihood(
    cover: NDArray[np.uint8],
    seen: NDArray[np.bool_],
    left_mm: float,
    front_mm: float,
    offsets_mm: NDArray[np.float64],
    spacing_mm: float,
) -> NDArray[np.float64]:
    """For each line, how much likelier the view is with a row there than with no row."""
    rows, columns = cover.shape
    bins = len(offsets_mm)
    bin_mm = spacing_mm / bins
    reach = int(3 * PLANT_SCATTER_MM / bin_mm)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) * bin_mm / PLANT_SCATTER_MM) ** 2)
    cosines, sines = np.cos(2 * np.pi / spacing_mm * offsets_mm), np.sin(2 * np.pi / spacing_mm * offsets_mm)
    bin_of = [math.floor((left_mm + (x + 0.5) * CELL_MM + spacing_mm / 2) / bin_mm) % bins for x in range(columns)]
    likelihood = np.ones((len(SLOPES), bins))
    for top in range(0, rows, SLICE_CELLS):
        bottom = min(top + SLICE_CELLS, rows)
        leaf, ground = np.zeros(columns, np.int32), np.zeros(columns, np.int32)
        for y in range(top, bottom):
            for x in range(columns):
                leaf[x] += cover[y, x]
                ground[x] += seen[y, x]
        folded, folded_ground = np.zeros(bins), np.zeros(bins)
        for x in range(columns):
            folded[bin_of[x]] += leaf[x]
            folded_ground[bin_of[x]] += ground[x]
        weight = np.zeros(bins + 2 * reach)
        east = north = 0.0
        for b in range(bins):
            if folded[b] > 0:
                share = folded[b] / CELL_PX**2 / max(folded_ground[b], SLICE_CELLS)
                east, north = east + share * cosines[b], north + share * sines[b]
                for k in range(len(bell)):
                    weight[b + k] += bell[k] * share
        ratio = np.empty(2 * bins)
        pull, total = CENTRING * math.hypot(east, north) / bins**2, 0.0
        for b in range(bins):
            wrapped = weight[b + reach] + (weight[b + reach + bins] if b < reach else 0)
            wrapped += weight[b + reach - bins] if b >= bins - reach else 0
            # Wide plants make a plateau, and the row runs down its middle.
            ratio[b] = (wrapped + SPECK) * math.exp(pull * (east * cosines[b] + north * sines[b]))
            total += ratio[b]
        for b in range(bins):
            ratio[b] = ratio[b + bins] = EMPTY_SLICE + (1 - EMPTY_SLICE) * ratio[b] * bins / total
        y_mm = front_mm - (top + bottom) / 2 * CELL_MM
        for s in range(len(SLOPES)):
            along = ratio[round(SLOPES[s] * y_mm / bin_mm) % bins :]
            for b in range(bins):
                likelihood[s, b] *= along[b]
    return likelihood
