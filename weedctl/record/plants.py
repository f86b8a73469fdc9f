"""The plants of a scene, and how much of each was wetted."""

from typing import NamedTuple

import cv2
import numpy as np

from weedctl.config.settings import Settings
from weedctl.events import Cell, Sighting
from weedctl.record.scenes import Outcome

SMALLEST_CELLS = 2


class Patch(NamedTuple):
    """Touching cells of one class, which is as near to a plant as every method comes."""

    x_mm: float
    y_mm: float
    area_mm2: float
    verdict: Cell
    wet_shares: tuple[float, ...]  # one for each outcome


def patches(settings: Settings, sighting: Sighting, *outcomes: Outcome) -> list[Patch]:
    """Those with their middles on the frame's own ground."""
    cell_mm, half_mm = sighting.cell_mm, settings.wheel.trigger_every_mm / 2
    wets = [_wet_cells(sighting, outcome, settings.nozzles.jet_across_mm).ravel() for outcome in outcomes]
    found = []
    for verdict in (Cell.CROP, Cell.DOUBT, Cell.WEED):
        count, labels, stats, middles = cv2.connectedComponentsWithStats((sighting.cells == verdict).view(np.uint8))
        wet_cells = [np.bincount(labels.ravel()[wet].astype(np.intp), minlength=count) for wet in wets]
        for label in range(1, count):
            column, row = middles[label] + 0.5
            x_mm, y_mm = sighting.left_mm + column * cell_mm, sighting.front_mm - row * cell_mm
            cells = int(stats[label, cv2.CC_STAT_AREA])
            if cells >= SMALLEST_CELLS and -half_mm <= y_mm < half_mm:
                shares = tuple(float(wet[label] / cells) for wet in wet_cells)
                found.append(Patch(float(x_mm), float(y_mm), cells * cell_mm**2, verdict, shares))
    return sorted(found, key=lambda patch: -patch.y_mm)


def _wet_cells(sighting: Sighting, outcome: Outcome, jet_across_mm: float) -> np.ndarray:
    wet = np.zeros(sighting.cells.shape, np.bool_)
    for mark in outcome.fired:
        top, bottom, left, right = (
            max(0, round(mm / sighting.cell_mm))
            for mm in (
                sighting.front_mm - mark.end_mm,
                sighting.front_mm - mark.start_mm,
                mark.x_mm - jet_across_mm / 2 - sighting.left_mm,
                mark.x_mm + jet_across_mm / 2 - sighting.left_mm,
            )
        )
        wet[top:bottom, left:right] = True
    return wet
