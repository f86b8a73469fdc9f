"""The rig's path over the ground, and where ground will meet the nozzles."""

import math
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Coordinate = TypeVar("Coordinate", float, Floats)


@dataclass(frozen=True, slots=True)
class Pose:
    """Where the crop camera is on the map. Yaw grows in a turn to the right."""

    x_mm: float = 0.0
    y_mm: float = 0.0
    yaw_rad: float = 0.0

    def to_map(self, x_mm: Coordinate, y_mm: Coordinate) -> tuple[Coordinate, Coordinate]:
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        return self.x_mm + x_mm * cos + y_mm * sin, self.y_mm - x_mm * sin + y_mm * cos

    def from_map(self, x_mm: Coordinate, y_mm: Coordinate) -> tuple[Coordinate, Coordinate]:
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        dx_mm, dy_mm = x_mm - self.x_mm, y_mm - self.y_mm
        return dx_mm * cos - dy_mm * sin, dx_mm * sin + dy_mm * cos

    def moved(self, right_mm: float, forward_mm: float, yaw_rad: float) -> "Pose":
        return Pose(*self.to_map(right_mm, forward_mm), self.yaw_rad + yaw_rad)


@dataclass(frozen=True, slots=True)
class Course:
    """The latest frame's pose, and how the rig is expected to go on from it for each mm of the wheel."""

    odo_mm: float = 0.0
    pose: Pose = Pose()
    forward: float = 1.0
    right: float = 0.0
    yaw_rad_mm: float = 0.0
    error: float = 0.0  # one standard deviation of `forward` and `right`

    def step(self, wheel_mm: Coordinate) -> tuple[Coordinate, Coordinate, Coordinate]:
        """Right, forward and yaw from `pose`. Turns over a metre or two are small angles."""
        yaw_rad = self.yaw_rad_mm * wheel_mm
        return (
            wheel_mm * (self.right + self.forward * yaw_rad / 2),
            wheel_mm * (self.forward - self.right * yaw_rad / 2),
            yaw_rad,
        )

    def pose_at(self, odo_mm: float) -> Pose:
        return self.pose.moved(*self.step(odo_mm - self.odo_mm))

    def meet(self, map_x_mm: Floats, map_y_mm: Floats, behind_mm: float) -> tuple[Floats, Floats]:
        """For points of the map: where across the rig, and at what odometer reading, each passes under the bar."""
        x_mm, y_mm = self.pose.from_map(map_x_mm, map_y_mm)
        wheel_mm = (y_mm + behind_mm) / self.forward
        right_mm, forward_mm, yaw_rad = self.step(wheel_mm)
        x_mm, y_mm = x_mm - right_mm, y_mm - forward_mm
        short_mm = x_mm * yaw_rad + y_mm + behind_mm  # what the turn adds: one Newton step is exact enough
        return x_mm - y_mm * yaw_rad, self.odo_mm + wheel_mm + short_mm / self.forward
