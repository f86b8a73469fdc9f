"""The separate plants of a view, and a picture of each by itself. Harvesting and spraying cut them alike."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.vision.view import CELL_MM, CELL_PX, PIXEL_MM, GroundView, Vegetation

LEAFY_PIXELS = 3  # of a cell's
SMALLEST_MM2 = 100  # less leaf than this shows no shape


@dataclass(frozen=True)
class Cutout:
    box: tuple[slice, slice]  # in cells
    own: NDArray[np.bool_]  # which cells of the box have its leaves
    x_mm: float
    y_mm: float
    area_mm2: float


class Cutouts:
    """Leaves with no more than a cell of soil between them are one plant."""

    def __init__(self, view: GroundView, vegetation: Vegetation) -> None:
        self._view, self._cover = view, vegetation.cover
        self.leafy = (vegetation.cover >= LEAFY_PIXELS) & view.seen
        joined = cv2.dilate(self.leafy.view(np.uint8), np.ones((2, 2), np.uint8))
        _, self._labels, self._stats, _ = cv2.connectedComponentsWithStats(joined)

    def within(self, reach_mm: float) -> list[Cutout]:
        """The plants large enough to judge that have any leaf within `reach_mm` of y = 0."""
        view, stats = self._view, self._stats
        fronts_mm = view.front_mm - stats[:, cv2.CC_STAT_TOP] * CELL_MM
        near = (fronts_mm > -reach_mm) & (fronts_mm - stats[:, cv2.CC_STAT_HEIGHT] * CELL_MM < reach_mm)
        near &= stats[:, cv2.CC_STAT_AREA] * CELL_MM**2 > SMALLEST_MM2
        plants = (self._plant(int(label)) for label in np.flatnonzero(near) if label)
        return [plant for plant in plants if plant.area_mm2 >= SMALLEST_MM2]

    @staticmethod
    def ground_of(plant: Cutout) -> NDArray[np.bool_]:
        """Which cells of its box have its leaves or lie beside them. No other plant is that near."""
        return cv2.dilate(plant.own.view(np.uint8), np.ones((3, 3), np.uint8)).view(np.bool_)

    def picture(self, plant: Cutout) -> NDArray[np.uint8]:
        """The plant and a cell of soil round it, on black."""
        rows, columns = (slice(side.start * CELL_PX, side.stop * CELL_PX) for side in plant.box)
        shown = self.ground_of(plant).view(np.uint8).repeat(CELL_PX, axis=0).repeat(CELL_PX, axis=1)
        return np.asarray(cv2.copyTo(self._view.bgr[rows, columns], shown), np.uint8)

    def _plant(self, label: int) -> Cutout:
        view = self._view
        left, top, width, height, _ = self._stats[label].tolist()
        bottom, right = min(top + height, view.seen.shape[0]), min(left + width, view.seen.shape[1])
        box = slice(max(top - 1, 0), bottom), slice(max(left - 1, 0), right)
        own = (self._labels[box] == label) & self.leafy[box]
        rows, columns = np.nonzero(own)
        return Cutout(
            box,
            own,
            view.left_mm + (box[1].start + float(columns.mean()) + 0.5) * CELL_MM,
            view.front_mm - (box[0].start + float(rows.mean()) + 0.5) * CELL_MM,
            float(self._cover[box][own].sum()) * PIXEL_MM**2,
        )
