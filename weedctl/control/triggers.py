"""When the cameras fire: for the ground by distance, and for the light in between."""

from weedctl.config.settings import Settings
from weedctl.control.odometer import Motion
from weedctl.events import Trigger

METER_EVERY_MS = 250
CAMERA_BUSY_MS = 45  # exposure and read-out: a metering frame keeps this clear of a ground frame on both sides
LAST_LOOK_MS = 25  # the light is read once more in this long before that


class Triggers:
    def __init__(self, settings: Settings) -> None:
        self._every_mm = settings.wheel.trigger_every_mm
        self._tick_ms = settings.timing.tick_ms
        self._next_mm: float | None = None
        self._last_ns = 0
        self._last_id = 0

    def restart(self) -> None:
        """Take a ground frame as soon as the rig rolls forward."""
        self._next_mm = None

    def due(self, motion: Motion, ground_per_wheel: float, lifted: bool) -> Trigger | None:
        idle_ms = (motion.host_ns - self._last_ns) / 1e6
        speed = motion.speed_mm_ms
        wait_ms = float("inf")
        if speed > 0 and not lifted:
            wait_ms = 0 if self._next_mm is None else (self._next_mm - motion.odo_mm) / speed
        metering = wait_ms > self._tick_ms / 2
        if metering:
            last_look = wait_ms < CAMERA_BUSY_MS + LAST_LOOK_MS and idle_ms > CAMERA_BUSY_MS
            if wait_ms < CAMERA_BUSY_MS or not (last_look or idle_ms >= METER_EVERY_MS):
                return None
        elif self._next_mm is None and idle_ms < CAMERA_BUSY_MS:
            return None
        else:
            on_time = self._next_mm is not None and wait_ms > -self._tick_ms
            self._next_mm = (
                self._next_mm if on_time and self._next_mm else motion.odo_mm
            ) + self._every_mm / ground_per_wheel
        self._last_ns, self._last_id = motion.host_ns, self._last_id + 1
        return Trigger(self._last_id, metering, motion.odo_mm, speed)
