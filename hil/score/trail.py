"""What was wetted and what was classified on the last few metres, drawn as rasters of true ground."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from hil.droplets import Splash
from hil.ground import Pose
from weedctl.config.sprayer import Nozzles
from weedctl.events import Cell, Sighting


class Window(NamedTuple):
    """A raster of the world. Its first row is furthest forward."""

    left_mm: float
    front_mm: float
    width_px: int
    height_px: int
    mm_per_px: float

    @property
    def back_mm(self) -> float:
        return self.front_mm - self.height_px * self.mm_per_px

    def row(self, y_mm: float) -> int:
        """The first row whose middle is behind a y."""
        return max(0, round((self.front_mm - y_mm) / self.mm_per_px))

    def column(self, x_mm: float) -> int:
        return max(0, round((x_mm - self.left_mm) / self.mm_per_px))

    def blank(self) -> NDArray[np.uint8]:
        return np.zeros((self.height_px, self.width_px), np.uint8)


class Trail:
    def __init__(self, nozzles: Nozzles) -> None:
        self.splashes: list[Splash] = []
        self.sightings: list[tuple[Pose, Sighting]] = []
        self._nozzles = nozzles

    def forget(self, behind_mm: float) -> None:
        reach_mm = self._nozzles.jet_along_mm
        self.splashes = [s for s in self.splashes if max(s.y0_mm, s.y1_mm) + reach_mm > behind_mm]
        self.sightings = [(pose, seen) for pose, seen in self.sightings if pose.y_mm + 2 * seen.front_mm > behind_mm]

    def wetted(self, window: Window) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The ground that is wet, and the part of it that was wetted again after a stop."""
        passes, twice = window.blank(), window.blank().view(np.bool_)
        half_across_mm, half_along_mm = self._nozzles.jet_across_mm / 2, self._nozzles.jet_along_mm / 2
        for splash in self.splashes:
            back_mm, front_mm = sorted((splash.y0_mm, splash.y1_mm))
            if back_mm - half_along_mm > window.front_mm or front_mm + half_along_mm < window.back_mm:
                continue
            mark = 1 + splash.stops % 255
            # A jet that drifts sideways is drawn as a stair of boxes, a pixel aside each.
            steps = 1 + int(abs(splash.x1_mm - splash.x0_mm) / window.mm_per_px)
            step_x_mm, step_y_mm = (splash.x1_mm - splash.x0_mm) / steps, (splash.y1_mm - splash.y0_mm) / steps
            reach_mm = abs(step_y_mm) / 2 + half_along_mm
            for step in range(steps):
                x_mm, y_mm = splash.x0_mm + (step + 0.5) * step_x_mm, splash.y0_mm + (step + 0.5) * step_y_mm
                rows = slice(window.row(y_mm + reach_mm), window.row(y_mm - reach_mm))
                columns = slice(window.column(x_mm - half_across_mm), window.column(x_mm + half_across_mm))
                box = passes[rows, columns]
                twice[rows, columns] |= (box != 0) & (box != mark)
                box[:] = mark
        return passes != 0, twice

    def classes(self, window: Window) -> NDArray[np.uint8]:
        """Each place as the frame taken nearest to it was classified, in `Cell` values."""
        classes = window.blank()
        ordered = sorted(self.sightings, key=lambda seen: seen[0].y_mm)
        places_mm = [pose.y_mm for pose, _ in ordered]
        for index, (pose, sighting) in enumerate(ordered):
            back_mm = (places_mm[index - 1] + pose.y_mm) / 2 if index else window.back_mm
            front_mm = (places_mm[index + 1] + pose.y_mm) / 2 if index + 1 < len(ordered) else window.front_mm
            top = window.row(front_mm)
            band = classes[top : window.row(back_mm)]
            if band.size and sighting.cells.size:
                band[:] = _lay(sighting, pose, window._replace(front_mm=window.front_mm - top * window.mm_per_px), band)
        return classes


def _lay(sighting: Sighting, pose: Pose, window: Window, band: NDArray[np.uint8]) -> cv2.typing.MatLike:
    half_mm = window.mm_per_px / 2
    x_mm, y_mm = pose.to_rig(window.left_mm + half_mm, window.front_mm - half_mm)
    column, row = (
        (x_mm - sighting.left_mm) / sighting.cell_mm - 0.5,
        (sighting.front_mm - y_mm) / sighting.cell_mm - 0.5,
    )
    yaw, scale = math.radians(pose.yaw_deg), window.mm_per_px / sighting.cell_mm
    cos, sin = scale * math.cos(yaw), scale * math.sin(yaw)
    to_cells = np.array([[cos, sin, column], [-sin, cos, row]])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(sighting.cells, to_cells, band.shape[::-1], flags=flags, borderValue=[Cell.UNSEEN])
