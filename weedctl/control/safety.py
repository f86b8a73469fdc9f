"""The safety state machine: whether the rig is armed, and what holds it from spraying."""

from weedctl.config.settings import Settings
from weedctl.reasons import Reason

# Conditions that hold spraying for as long as they last, in the order that they are shown. True: the master stays open.
HOLDS: dict[Reason, bool] = {
    Reason.NO_BOARD: False,
    Reason.NO_ENCODER: False,
    Reason.LIFTED: False,
    Reason.WHEEL_DISAGREES: False,
    Reason.REVERSING: False,
    Reason.STANDING: False,
    Reason.DRY_RUN: False,
    Reason.NO_FIX: False,
    Reason.OUTSIDE_BOUNDARY: False,
    Reason.TOO_FAST: True,
    Reason.RETRACING: True,
}
REFERENCE_METHODS = ("bayes", "bayes-static")


class Safety:
    def __init__(self, settings: Settings) -> None:
        vision = settings.vision
        self._may_arm = vision.method not in REFERENCE_METHODS or vision.accept_crop_damage
        self._pressure_rise_ns = settings.valves.pressure_rise_ms * 1e6
        self._pressure_due_ns: float | None = None  # None while the master is shut
        self.pressure_ok = False
        self._button_was_up = False  # so that a button stuck down at start arms nothing
        self.disarmed: Reason | None = Reason.RESTARTED if self._may_arm else Reason.UNSAFE_METHOD
        self.conditions = {Reason.NO_BOARD, Reason.STANDING}

    def arm(self) -> None:
        if self._may_arm:
            self.disarmed = None

    def disarm(self, cause: Reason) -> None:
        """The first cause is kept: it is the one to mend."""
        self.disarmed = self.disarmed or cause

    def button(self, pressed: bool) -> None:
        if pressed and self._button_was_up:
            if self.disarmed:
                self.arm()
            else:
                self.disarm(Reason.DISARMED)
        self._button_was_up = not pressed

    def set(self, condition: Reason, present: bool) -> None:
        if present:
            self.conditions.add(condition)
        else:
            self.conditions.discard(condition)

    def pressure(self, host_ns: int, ok: bool) -> None:
        """The switch may sit behind the master valve, so it is given time to close after that opens."""
        if not ok and self._pressure_due_ns is not None and host_ns > self._pressure_due_ns:
            self.disarm(Reason.NO_PRESSURE)
        self.pressure_ok = ok

    def master_moved(self, host_ns: int, is_open: bool) -> None:
        self._pressure_due_ns = host_ns + self._pressure_rise_ns if is_open else None

    @property
    def master_open(self) -> bool:
        return self.disarmed is None and all(HOLDS[condition] for condition in self.conditions)

    @property
    def hold(self) -> Reason | None:
        if self.disarmed:
            return self.disarmed
        if self.conditions:
            return next(condition for condition in HOLDS if condition in self.conditions)
        return None if self.pressure_ok else Reason.PRESSURISING
