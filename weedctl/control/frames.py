"""Which ground frames are awaited, and what the latest one had to say."""

from collections import deque

from weedctl.events import Sighting
from weedctl.reasons import Reason
from weedctl.status import Totals

LOST_NS = 400_000_000  # a frame this overdue is counted as missing


class Frames:
    def __init__(self, totals: Totals) -> None:
        self._totals = totals
        self._awaited: deque[tuple[int, int]] = deque()  # id and time of each trigger
        self.unfit: Reason | None = None
        self.caution: Reason | None = None

    def expect(self, trigger_id: int, host_ns: int) -> None:
        self._awaited.append((trigger_id, host_ns))

    def expire(self, host_ns: int) -> None:
        while self._awaited and host_ns - self._awaited[0][1] > LOST_NS:
            self._awaited.popleft()
            self._totals.frames_missed += 1
            self.unfit = Reason.NO_FRAME

    def forget(self) -> None:
        self._awaited.clear()

    def accept(self, sighting: Sighting) -> bool:
        """False for a frame that was given up, repeated, or taken before the rig last lost its place."""
        if all(sighting.trigger_id != trigger_id for trigger_id, _ in self._awaited):
            return False
        while self._awaited.popleft()[0] != sighting.trigger_id:
            self._totals.frames_missed += 1
        self._totals.frames += 1
        self.unfit, self.caution = sighting.unfit, sighting.caution
        return True
