"""Where the crop rows are, from the crop camera's vegetation and the row camera's hints.

The view is cut into strips, one for each row or bed that the settings expect in it. Each strip has its own filter,
so the uneven gap between two passes of the drill misplaces no row.
"""

import math
from bisect import bisect_left
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from weedctl.config.schema.settings import Settings
from weedctl.messages.perception import Row
from weedctl.vision.rows.lines import Slices, cut_slices, expected_rows_mm, row_gaps_mm
from weedctl.vision.rows.row_filter import Estimate, RowFilter
from weedctl.vision.view import CELL_MM, GroundView, Vegetation

SLICE_CELLS = 40  # a slice of the view holds about one crop plant
INSIDE_MM = 100.0  # a row that is expected nearer the view's edge may sway out of it, so it gets no strip
# The rig is steered along one of its rows, and a drill's passes meet nearly true. A line further off is no row.
MOST_OFF_COURSE_MM, MOST_OFF_PATTERN_MM = 125.0, 145.0
MOST_TRIM_MM, TRIM_MEMORY_MM = 40.0, 2500.0
LONGEST_STEP_MM = 3000.0  # after a longer one, nothing is known


class RowTracker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._least_gap_mm = min(row_gaps_mm(settings.crop))
        self._borders_mm: list[float] = []
        self._filters: list[RowFilter] = []
        self._trims_mm: dict[float, float] = {}  # by a row's expected place
        self._odo_mm = -math.inf
        self._hint: tuple[Row, float] | None = None

    def hint(self, row: Row, odo_mm: float) -> None:
        """Take the row camera's line, in the crop frame at `odo_mm`. The next `update` uses it."""
        self._hint = row, odo_mm

    def update(self, view: GroundView, vegetation: Vegetation) -> Row | None:
        """The rows in this view, or None when in doubt."""
        # Views overlap, and ground that counted twice would make a row of any two weeds.
        new_rows = round(min(self._advance(view) / CELL_MM, len(view.seen)))
        slices, hint = cut_slices(view, vegetation.cover, new_rows, SLICE_CELLS), self._take_hint()
        estimates = [
            row_filter.update(slices.between(*strip_mm), hint)
            for row_filter, strip_mm in zip(self._filters, pairwise(self._borders_mm), strict=True)
        ]
        found = [estimate for estimate in estimates if estimate.is_row]
        if not found or not all(estimate.is_placed for estimate in found):
            return None
        off_mm = [abs(estimate.shift_mm) for estimate in found]
        if min(off_mm) > MOST_OFF_COURSE_MM or max(off_mm) > MOST_OFF_PATTERN_MM:
            return None
        slope = sum(estimate.slope for estimate in found) / len(found)
        lines_mm = self._lines_mm(view, slices, estimates, slope)
        confidence = sum(estimate.confidence for estimate in found) / len(found)
        return Row(min(lines_mm, key=abs), math.degrees(math.atan(slope)), confidence, lines_mm=lines_mm)

    def _advance(self, view: GroundView) -> float:
        """Returns the length of new ground."""
        step_mm, self._odo_mm = float(view.odo_mm - self._odo_mm), view.odo_mm
        if abs(step_mm) > LONGEST_STEP_MM:
            self._borders_mm, self._trims_mm = self._strip_borders_mm(view), {}
            self._filters = [RowFilter(self._settings) for _ in self._borders_mm[1:]]
            return math.inf
        for row_filter in self._filters:
            row_filter.advance(step_mm)
        return abs(step_mm)

    def _strip_borders_mm(self, view: GroundView) -> list[float]:
        """Strips meet in the middle of the pattern's widest gap, once in each row spacing."""
        crop = self._settings.crop
        rows_mm = expected_rows_mm(crop, view.left_mm + INSIDE_MM, view.right_mm - INSIDE_MM)
        widest_mm = max(row_gaps_mm(crop))
        borders_mm = [-math.inf]
        for left_mm, right_mm in pairwise(rows_mm):
            if (
                right_mm - left_mm > widest_mm - 1
                and (left_mm + right_mm) / 2 - borders_mm[-1] > crop.row_spacing_mm - 1
            ):
                borders_mm.append((left_mm + right_mm) / 2)
        return [*borders_mm, math.inf]

    def _take_hint(self) -> Row | None:
        hint, self._hint = self._hint, None
        if hint is None or abs(self._odo_mm - hint[1]) > LONGEST_STEP_MM / 2:
            return None
        row, odo_mm = hint
        return replace(row, offset_mm=row.offset_mm + math.tan(math.radians(row.heading_deg)) * (self._odo_mm - odo_mm))

    def _lines_mm(self, view: GroundView, slices: Slices, estimates: list[Estimate], slope: float) -> tuple[float, ...]:
        """Each row in the view, and the next beyond either side."""
        crop, slack_mm = self._settings.crop, self._least_gap_mm / 4
        places_mm = expected_rows_mm(
            crop, view.left_mm - 2 * crop.row_spacing_mm, view.right_mm + 2 * crop.row_spacing_mm
        )
        found = [index for index, estimate in enumerate(estimates) if estimate.is_row]
        lines_mm: list[float] = []
        for index, (left_mm, right_mm) in enumerate(pairwise(self._borders_mm)):
            # Where no row shows, the nearest that does says where it would be.
            shift_mm = estimates[min(found, key=lambda other: abs(other - index))].shift_mm
            # Close rows may sway across a border, and are then listed by the first strip that has them.
            first_mm = max(left_mm - slack_mm, lines_mm[-1] + slack_mm if lines_mm else -math.inf)
            own = {place: place + shift_mm for place in places_mm if first_mm < place + shift_mm < right_mm + slack_mm}
            in_view = {
                place: x_mm
                for place, x_mm in own.items()
                if view.left_mm + MOST_TRIM_MM < x_mm < view.right_mm - MOST_TRIM_MM
            }
            if len(in_view) > 1:
                own |= self._trimmed(in_view, slices, slope, 2 * view.fresh_mm)
            lines_mm += own.values()
        first, last = bisect_left(lines_mm, view.left_mm), bisect_left(lines_mm, view.right_mm)
        return tuple(lines_mm[max(first - 1, 0) : last + 1])

    def _trimmed(
        self, lines_mm: dict[float, float], slices: Slices, slope: float, step_mm: float
    ) -> dict[float, float]:
        """Rows that share a strip sway as one, but no drill is set exactly. So each is drawn to its own plants."""
        most_mm = min(MOST_TRIM_MM, self._least_gap_mm / 5)
        across_mm = slices.x_mm - slope * slices.y_mm[:, None]
        for place_mm, x_mm in lines_mm.items():
            trim_mm = self._trims_mm.get(place_mm, 0.0)
            away_mm = across_mm - x_mm - trim_mm
            leaf = slices.leaf * (np.abs(away_mm) < 2 * most_mm)
            if total := float(leaf.sum()):
                trim_mm += float(np.vdot(leaf, away_mm)) / total * min(step_mm / TRIM_MEMORY_MM, 1)
            self._trims_mm[place_mm] = min(max(trim_mm, -most_mm), most_mm)
        return {place_mm: x_mm + self._trims_mm[place_mm] for place_mm, x_mm in lines_mm.items()}
