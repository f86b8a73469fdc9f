"""The lamp's and the buzzer's codes, which tell the state with no screen. docs/hardware.md lists them."""

from weedctl.reasons import Reason
from weedctl.status import Status

SLOT_NS = 200_000_000

FLASHES = {
    Reason.NO_BOARD: 2,
    Reason.BOARD_RESET: 2,
    Reason.NO_CAMERA: 3,
    Reason.NO_FRAME: 3,
    Reason.NO_ENCODER: 4,
    Reason.WHEEL_DISAGREES: 4,
    Reason.NO_PRESSURE: 5,
}
OTHER_FAULT_FLASHES = 6

# A character a slot: # is on.
LAMP = {"spraying": "#", "paused": "###...", "disarmed": "#...........", "service": "#."}
ARMED_SOUND = "#"
DISARMED_SOUND = "###"
ALARM_SOUND = "#.#......."


def lamp_pattern(status: Status) -> str:
    flashes = FLASHES.get(status.reason, 0) if status.reason else 0
    if status.state == "fault" or (flashes and status.state != "spraying"):
        return "#." * (flashes or OTHER_FAULT_FLASHES) + "......"
    return LAMP[status.state]


class Signals:
    """Each pattern starts from its beginning, so that flashes can be counted from the first."""

    def __init__(self) -> None:
        self._pattern = self._sound = ""
        self._pattern_ns = self._sound_ns = 0
        self._armed = self._alarm = False

    def levels(self, status: Status, host_ns: int) -> tuple[bool, bool]:
        """Whether the lamp and the buzzer are on."""
        pattern = lamp_pattern(status)
        if pattern != self._pattern:
            self._pattern, self._pattern_ns = pattern, host_ns
        if (status.armed, status.alarm) != (self._armed, self._alarm):
            change = "" if status.armed == self._armed else ARMED_SOUND if status.armed else DISARMED_SOUND
            self._sound, self._sound_ns = ALARM_SOUND if status.alarm else change, host_ns
            self._armed, self._alarm = status.armed, status.alarm
        slot = (host_ns - self._sound_ns) // SLOT_NS
        if status.alarm:
            slot %= len(self._sound)
        return pattern[(host_ns - self._pattern_ns) // SLOT_NS % len(pattern)] == "#", self._sound[
            slot : slot + 1
        ] == "#"
