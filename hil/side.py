"""Runs the recorder and the cab page on the virtual host, as the daemon's side process runs them on a rig."""

from collections import deque

from hil.host import Host
from weedctl.events import ControllerEvent, PerceptionEvent
from weedctl.side import SHOW_EVERY_NS, Note, Part, Problem, Problems, Request, stamped


class Side:
    """Build each part with `ask`, then `add` it."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._parts: list[Part] = []
        self._requests: deque[Request] = deque()
        self._problems = Problems()
        self._show_ns = 0
        host.sources.append(self._poll)

    def ask(self, request: Request) -> None:
        self._requests.append(request)

    def add(self, part: Part) -> None:
        self._parts.append(part)
        self._host.observers.append(part.observe)

    def close(self) -> None:
        for part in self._parts:
            part.close()

    def _poll(self, host_ns: int) -> list[ControllerEvent | PerceptionEvent]:
        if host_ns >= self._show_ns:
            self._show_ns = host_ns + SHOW_EVERY_NS
            status = self._problems.added_to(self._host.controller.status())
            for part in self._parts:
                part.show(host_ns, status)
        due: list[ControllerEvent | PerceptionEvent] = []
        while self._requests:
            request = stamped(self._requests.popleft(), host_ns)
            self._show_ns = host_ns
            if isinstance(request, Problem):
                self._problems.take(request)
            elif isinstance(request, Note):
                for part in self._parts:
                    part.observe(host_ns, request)
            else:
                due.append(request)
        return due
