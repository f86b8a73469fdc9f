"""The cab page as a part of the side process."""

from weedctl.cab.controls import Controls
from weedctl.cab.day import Day
from weedctl.cab.guard import Guard
from weedctl.cab.http import page_url
from weedctl.cab.lens import LensWatch
from weedctl.cab.pictures import Pictures
from weedctl.cab.reports import Reports
from weedctl.cab.routes import Levers, Routes
from weedctl.cab.secret import read_secret
from weedctl.cab.server import Server
from weedctl.config.settings import Settings
from weedctl.errors import InputError
from weedctl.events import Frame, Message, Tick
from weedctl.side import Ask, Problem
from weedctl.status import Status


class CabPage:
    """If it cannot listen, `problem` and the rig's status say why, and the job and the tank are still kept."""

    def __init__(self, settings: Settings, ask: Ask, levers: Levers | None = None) -> None:
        self.problem: str | None = None
        self.day = Day(settings, ask)
        self._ask, self._address = ask, settings.cab.address
        self._controls, self._lens = Controls(ask), LensWatch(ask)
        self._pictures, self._reports = Pictures(settings), Reports(settings)
        self._server: Server | None = None
        try:
            self._secret = None if settings.cab.on_loopback else read_secret(settings.cab.secret_file)
        except InputError as error:
            self._tell(f"The cab page is off, because on {self._address} it needs its secret. {error}")
            return
        routes = Routes(
            settings, ask, self._controls, self.day, self._lens, self._pictures, self._reports, levers or {}
        )
        self._server = Server(self._address, settings.cab.port, Guard(self._secret, routes), self._tell)
        self._server.tried.wait()

    @property
    def url(self) -> str | None:
        """With the secret in it, where one is needed."""
        return page_url(self._address, self._server.port, self._secret) if self._server and not self.problem else None

    def observe(self, host_ns: int, message: Message) -> None:
        if not isinstance(message, Tick):
            for listener in (self._controls, self.day, self._lens, self._pictures):
                listener.observe(message)

    def wants_pixels(self, frame: Frame) -> bool:
        return self._pictures.wants(frame)

    def show(self, host_ns: int, status: Status) -> None:
        self._controls.show(host_ns, status)
        self._pictures.show(status)

    def close(self) -> None:
        self.day.close()
        if self._server:
            self._server.close()
        self._pictures.close()
        self._reports.close()

    def _tell(self, problem: str | None) -> None:
        self.problem = problem
        self._ask(Problem("cab", problem))
