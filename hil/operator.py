"""The person in the cab."""

from hil.faults import Faults
from weedctl.events import Arm

ARMS_AT_NS = 500_000_000
NOTICES_NS = 2_000_000_000


class Operator:
    """A source of events for the host. Arms once at the start.

    After a fault that disarms the rig, arms again only if `persistent`, or so that a later fault finds it spraying.
    """

    def __init__(self, faults: Faults, persistent: bool = False) -> None:
        self._strikes, self._persistent = faults.strikes, persistent
        self._started = False

    def __call__(self, host_ns: int) -> list[Arm]:
        if not self._started:
            self._started = host_ns >= ARMS_AT_NS
            return [Arm(host_ns)] if self._started else []
        over = [strike for strike in self._strikes if strike.end_ns is not None and not strike.rearmed]
        waited = [s for s in over if s.kind.needs_arming and s.end_ns and host_ns - s.end_ns >= NOTICES_NS]
        if not waited or not (self._persistent or any(strike.start_ns is None for strike in self._strikes)):
            return []
        for strike in waited:
            strike.rearmed = True
        return [Arm(host_ns)]
