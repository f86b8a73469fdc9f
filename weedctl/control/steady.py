"""The daemon's ground map and planner at one steady speed, with no clock: for folders of photos."""

import math
from typing import NamedTuple

from weedctl.config.settings import Settings
from weedctl.control.course import Course, Pose
from weedctl.control.shots import ShotQueue
from weedctl.events import Sighting


class Wetted(NamedTuple):
    """A rectangle of ground. Its y is on the axis of the `odo_mm` that frames were added at."""

    x_mm: float  # of its middle
    width_mm: float
    start_mm: float
    end_mm: float


class SteadyPass:
    def __init__(self, settings: Settings, speed_m_s: float) -> None:
        self._nozzles = settings.nozzles
        self._lanes_mm = [self._nozzles.x_mm(nozzle) for nozzle in range(self._nozzles.count)]
        self._speed_m_s = speed_m_s
        self._shots = ShotQueue(settings)

    def add(self, sighting: Sighting, odo_mm: float) -> list[Wetted]:
        """The shots for this frame's own ground. No later frame changes them."""
        self._shots.add(sighting, Course(odo_mm, Pose(0.0, odo_mm)))
        aims = list(self._shots.take(math.inf, self._speed_m_s))
        self._shots.close_up_to(self._shots.planner.spans[-1].end_mm)
        width_mm, behind_mm = self._nozzles.jet_across_mm, self._nozzles.behind_camera_mm
        return [
            Wetted(self._lanes_mm[nozzle], width_mm, start_mm - behind_mm, end_mm - behind_mm)
            for nozzle, start_mm, end_mm in aims
        ]
