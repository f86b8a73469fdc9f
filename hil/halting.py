"""Lets someone stop a planned drive, and go on with it, while it runs."""

import copy
import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hil.motion import Floats, Motion
from hil.vehicle import NS_PER_S
from hil.world import World

CHANGE_S = 1.5  # to come to rest, or to speed
FOR_EVER_S = 1e9


class _Halted(Motion):
    """The plan, run on a clock of its own that slows to a stop and starts again."""

    def __init__(self, plan: Motion) -> None:
        super().__init__(0.0)
        self._plan = plan
        self._changes: list[tuple[float, bool]] = []
        self._clock = self._wound()

    def set(self, at_s: float, driving: bool) -> None:
        self._changes.append((at_s, driving))
        self._clock = self._wound()

    def plan_s(self, seconds: ArrayLike) -> Floats:
        return self._clock.track_mm(seconds) / 1000

    def track_mm(self, seconds: ArrayLike) -> Floats:
        return self._plan.track_mm(self.plan_s(seconds))

    def speed_m_s(self, seconds: ArrayLike) -> Floats:
        return np.asarray(self._plan.speed_m_s(self.plan_s(seconds)) * self._clock.speed_m_s(seconds))

    def _wound(self) -> Motion:
        """A motion whose metres are the plan's seconds."""
        clock = Motion(0.0).change(1.0, 1e6)
        for at_s, driving in self._changes:
            clock.hold(at_s - clock.end_s).change(float(driving), 1 / CHANGE_S)
        return clock.hold(FOR_EVER_S)


class Halts:
    """Build the rig on `.world`."""

    def __init__(self, planned: World) -> None:
        self._planned, self._motion = planned, _Halted(planned.route.motion)
        vehicle = copy.copy(planned.vehicle)
        vehicle.motion = self._motion
        self.world = replace(planned, route=replace(planned.route, motion=self._motion), vehicle=vehicle)

    def set(self, rig_ns: int, driving: bool) -> None:
        """From the next whole second, since the encoder's edges are made a second at a time."""
        self._motion.set(math.floor(rig_ns / NS_PER_S) + 1, driving)

    def follow(self, rig_ns: int) -> None:
        """Call it before each tick: the lifts of the plan come as much later as the rig has stood."""
        if lifts_s := self._planned.vehicle.lifts_s:
            stood_s = rig_ns / NS_PER_S - float(self._motion.plan_s(rig_ns / NS_PER_S))
            self.world.vehicle.lifts_s = tuple((up_s + stood_s, down_s + stood_s) for up_s, down_s in lifts_s)

    def at_end(self, rig_ns: int) -> bool:
        return bool(self._motion.plan_s(rig_ns / NS_PER_S) >= self._planned.route.motion.end_s)
