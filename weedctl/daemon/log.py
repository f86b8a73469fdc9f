"""The daemon's log. It is written from the side process, since a write to the journal or a terminal can wait."""

import logging

from weedctl.events import Frame, Message, ServiceRun, StateChanged
from weedctl.reasons import WORDS
from weedctl.side import Missed
from weedctl.status import Status

log = logging.getLogger(__name__)


class Log:
    def __init__(self) -> None:
        self._problems: dict[str, str] = {}

    def observe(self, host_ns: int, message: Message) -> None:
        match message:
            case StateChanged(hold=hold):
                log.info("%s", WORDS[hold] if hold else "Spraying.")
            case ServiceRun():
                log.info("Nozzle %s ended: %s.", message.routine, message.ending)
            case Missed():
                log.warning("%d %s messages did not reach the record.", message.count, message.stream)

    def wants_pixels(self, frame: Frame) -> bool:
        return False

    def show(self, host_ns: int, status: Status) -> None:
        for source in sorted(self._problems | status.problems):
            if status.problems.get(source) != self._problems.get(source):
                log.warning("%s: %s", source, status.problems.get(source, "in order"))
        self._problems = status.problems

    def close(self) -> None:
        pass
