"""The rolling map of classified ground between the camera and the nozzles."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from weedctl.config.settings import Settings
from weedctl.control.course import Floats, Pose
from weedctl.events import Cell, Sighting
from weedctl.reasons import Reason

CONTEXT_MM = 40  # crop this far beyond the margin of a frame's own ground is still taken from that frame
SWAY_MM = 120  # ground this far beside the bar may yet come under it
STITCH = 0.3  # a frame reaches back to join the last by up to this share of the trigger distance


@dataclass(slots=True)
class Patch:
    """The ground that one frame decides. Point arrays have a column a cell, and positions are on the map."""

    trigger_id: int
    pose: Pose
    rear_mm: float  # y in the frame
    front_mm: float
    unfit: Reason | None
    weeds: Floats  # x, y, half the cell
    dry: Floats  # x, y, half the cell across, half along, and 1 where it needs the crop margin


def outline(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """No jet reaches the inside of a plant without crossing its edge, so the edge alone need be mapped."""
    edge = mask.copy()
    edge[1:-1, 1:-1] &= ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
    return edge


class GroundMap:
    def __init__(self, settings: Settings) -> None:
        nozzles, crop = settings.nozzles, settings.crop
        self._advance_mm = settings.wheel.trigger_every_mm
        self._behind_mm = nozzles.behind_camera_mm
        self._context_mm = crop.margin_mm + CONTEXT_MM
        beside_mm = nozzles.jet_across_mm / 2 + crop.margin_mm + SWAY_MM
        self._sides_mm = nozzles.x_mm(0) - beside_mm, nozzles.x_mm(nozzles.count - 1) + beside_mm
        # Pictures are projected at half the canopy's height, so a leaf may be this share of its offset out of place.
        self._parallax = crop.canopy_height_mm / 2 / (settings.crop_camera.height_mm - crop.canopy_height_mm / 2)
        self.patches: deque[Patch] = deque()

    def add(self, sighting: Sighting, pose: Pose) -> None:
        rear_mm, front_mm = -self._advance_mm / 2, self._advance_mm / 2
        if self.patches:
            join_mm = self._front_in(self.patches[-1], pose)
            if join_mm > rear_mm - STITCH * self._advance_mm:
                rear_mm = min(join_mm, front_mm)
        rear_mm = max(rear_mm, sighting.front_mm - len(sighting.cells) * sighting.cell_mm)
        front_mm = min(front_mm, sighting.front_mm)
        weeds, dry = self._points(sighting, pose, rear_mm, front_mm)
        self.patches.append(Patch(sighting.trigger_id, pose, rear_mm, front_mm, sighting.unfit, weeds, dry))
        while self._front_in(self.patches[0], pose) < -self._behind_mm - self._context_mm:
            self.patches.popleft()

    @staticmethod
    def _front_in(patch: Patch, pose: Pose) -> float:
        return pose.from_map(*patch.pose.to_map(0.0, patch.front_mm))[1]

    def _points(self, sighting: Sighting, pose: Pose, rear_mm: float, front_mm: float) -> tuple[Floats, Floats]:
        if sighting.unfit is not None:
            return np.empty((3, 0)), np.empty((5, 0))
        cell_mm = sighting.cell_mm
        top, bottom = (
            max(0, round((sighting.front_mm - y_mm) / cell_mm))
            for y_mm in (front_mm + self._context_mm, rear_mm - self._context_mm)
        )
        left, right = (max(0, round((x_mm - sighting.left_mm) / cell_mm)) for x_mm in self._sides_mm)
        cells = sighting.cells[top:bottom, left:right]

        def centres(mask: NDArray[np.bool_]) -> tuple[Floats, Floats]:
            rows, columns = np.divmod(np.flatnonzero(mask), max(1, cells.shape[1]))
            return sighting.left_mm + (columns + (left + 0.5)) * cell_mm, sighting.front_mm - (
                rows + (top + 0.5)
            ) * cell_mm

        x_mm, y_mm = centres(cells == Cell.WEED.value)
        own = (y_mm >= rear_mm) & (y_mm < front_mm)
        weeds = np.array([*pose.to_map(x_mm[own], y_mm[own]), np.full(np.count_nonzero(own), cell_mm / 2)])

        crop_x_mm, crop_y_mm = centres(outline((cells == Cell.CROP.value) | (cells == Cell.DOUBT.value)))
        unseen_x_mm, unseen_y_mm = centres(outline(cells == Cell.UNSEEN.value))
        x_mm, y_mm = np.concatenate([crop_x_mm, unseen_x_mm]), np.concatenate([crop_y_mm, unseen_y_mm])
        is_crop = np.arange(len(x_mm)) < len(crop_x_mm)
        halves_mm = cell_mm / 2 + np.abs([x_mm, y_mm]) * (self._parallax * is_crop)
        return weeds, np.array([*pose.to_map(x_mm, y_mm), *halves_mm, is_crop])
