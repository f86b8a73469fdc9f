"""Follows a nozzle routine, whose own record comes only as it ends."""

from weedctl import events
from weedctl.events import Message
from weedctl.reasons import Reason
from weedctl.record.format import ServiceSoFar

CUT_OFF = "the record ends here"


class RoutineWatch:
    def __init__(self, flow_ul_ms: float) -> None:
        self._flow_ul_ms = flow_ul_ms
        self._asked: events.StartService | None = None
        self._is_running = self._pressure_ok = False
        self._open_ms = 0.0

    def observe(self, message: Message) -> None:
        match message:
            case events.BoardReport():
                self._pressure_ok = message.pressure_ok
            case events.QueueValves() if self._is_running and self._pressure_ok:
                self._open_ms += sum((s.end_ns - s.start_ns) / 1e6 * s.nozzles.bit_count() for s in message.states)
            case events.StateChanged():
                self._is_running, self._open_ms = message.hold is Reason.SERVICE, 0.0
            case events.StartService() if not self._is_running:
                self._asked = message

    def so_far(self) -> ServiceSoFar | None:
        asked, open_ms = self._asked, self._open_ms
        if not (asked and open_ms):
            return None
        return ServiceSoFar(
            events.ServiceRun(asked.routine, asked.nozzles, open_ms / 1000, open_ms * self._flow_ul_ms, CUT_OFF)
        )
