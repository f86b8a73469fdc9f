"""What the wheel's motion allows: the holds that it causes, and when the ground map can no longer be trusted."""

from weedctl.config.settings import Settings
from weedctl.control.odometer import Motion
from weedctl.reasons import Reason

START, STOP = 0.9, 0.8  # shares of the lowest speed; the gap between them keeps the valves from flickering at a crawl
OVERSPEED = 1.1  # a driver who holds the top speed wavers round it
ROLL_BACK_MM = 50  # a rig that backs up further than this does not come forward in its own tracks
RETRACE_SLIP = 0.1  # of the distance reversed: the wheel may have slipped so much one way and not the other


class Travel:
    def __init__(self, settings: Settings, top_speed_mm_ms: float) -> None:
        self._slowest_mm_ms = settings.speed.min_m_s
        self._fastest_mm_ms = min(settings.speed.max_m_s * OVERSPEED, 0.95 * top_speed_mm_ms)
        self._front_mm = 0.0
        self._reversed_mm = 0.0
        self.hold: Reason | None = Reason.STANDING
        self.fresh_from_mm = 0.0  # ground before this may have been under the nozzles already

    def update(self, motion: Motion, landing_ns: float) -> None:
        speeds = motion.speed_mm_ms, motion.speed_at(landing_ns)
        back_mm = self._front_mm - motion.odo_mm
        if back_mm > self._reversed_mm:
            self._reversed_mm = back_mm
            if back_mm > ROLL_BACK_MM:
                self.fresh_from_mm = max(self.fresh_from_mm, self._front_mm + RETRACE_SLIP * back_mm)
        elif back_mm < 0:
            self._front_mm, self._reversed_mm = motion.odo_mm, 0.0
        was_standing = self.hold in (Reason.STANDING, Reason.REVERSING)
        if speeds[0] < -self._slowest_mm_ms / 2:
            self.hold = Reason.REVERSING
        elif min(speeds) < self._slowest_mm_ms * (START if was_standing else STOP):
            self.hold = Reason.STANDING
        elif max(speeds) > self._fastest_mm_ms:
            self.hold = Reason.TOO_FAST
        elif motion.odo_mm < self.fresh_from_mm:
            self.hold = Reason.RETRACING
        else:
            self.hold = None

    @property
    def left_its_tracks(self) -> bool:
        return self.hold is Reason.REVERSING and self._reversed_mm > ROLL_BACK_MM
