"""The part that tells the controller where the rig is, and where it may spray."""

from weedctl.config.position import Position
from weedctl.daemon.boundary_watch import BoundaryWatch
from weedctl.devices.gnss import Receiver
from weedctl.events import Frame, Message
from weedctl.side import Ask, Problem
from weedctl.status import Status


class Positioning:
    """Both of its helpers work on threads of their own, and it observes nothing."""

    def __init__(self, position: Position, ask: Ask) -> None:
        self._helpers: list[Receiver | BoundaryWatch] = []
        if position.port:
            self._helpers.append(Receiver(position.port, position.rate_baud, ask))
        if position.boundary:
            self._helpers.append(BoundaryWatch(position.boundary, ask))
        if position.boundary and not position.port:
            ask(Problem("position", "A boundary needs a satellite receiver: set position.port."))

    def observe(self, host_ns: int, message: Message) -> None:
        pass

    def wants_pixels(self, frame: Frame) -> bool:
        return False

    def show(self, host_ns: int, status: Status) -> None:
        pass

    def close(self) -> None:
        for helper in self._helpers:
            helper.close()
