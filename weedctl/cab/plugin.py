"""The cab page as a plugin of the auxiliary process."""

from weedctl.cab.access import AccessControl
from weedctl.cab.controls import Controls
from weedctl.cab.fields import Fields
from weedctl.cab.jobs import Jobs
from weedctl.cab.pictures.boom import BoomPictures, ComputerPictures
from weedctl.cab.pictures.remote import RemotePictures
from weedctl.cab.pictures.teaching import Teaching
from weedctl.cab.reports import Reports
from weedctl.cab.routes import Levers, Routes
from weedctl.cab.server import Server, page_url
from weedctl.cab.service import Service
from weedctl.cab.state import CabState
from weedctl.config.schema.settings import Settings
from weedctl.errors import InputError
from weedctl.files import read_secret
from weedctl.messages.base import Message
from weedctl.messages.perception import Frame
from weedctl.messages.plugins import RECORDER_ONLY, Problem, Submit
from weedctl.messages.status import Status


class CabPage:
    """If it cannot listen, `problem` and the rig's status say why, and the job and the tank are still kept."""

    def __init__(
        self, settings: Settings, submit: Submit, levers: Levers | None = None, remote: RemotePictures | None = None
    ) -> None:
        self.remote = remote or RemotePictures()
        self.problem: str | None = None
        self.state = CabState(settings, submit)
        self._submit, self._address = submit, settings.cab.address
        self._controls = Controls(submit)
        self._pictures, self._reports = ComputerPictures(settings, 1), Reports(settings)
        self._fields, self._service = Fields(settings, submit), Service(settings, submit, self._controls)
        boom_pictures = BoomPictures(settings, self._pictures, self.remote)
        self._teaching = Teaching(submit, self._controls, boom_pictures)
        self._server: Server | None = None
        try:
            self._secret = None if settings.cab.on_loopback else read_secret(settings.cab.secret_file)
        except InputError as error:
            self._report_problem(f"The cab page is off, because on {self._address} it needs its secret. {error}")
            return
        routes = Routes(
            settings,
            submit,
            self._controls,
            self.state,
            Jobs(settings.job, submit, self.state, self._controls, self._fields),
            self._service,
            boom_pictures,
            self._teaching,
            self._reports,
            self._fields,
            levers or {},
        )
        access = AccessControl(self._secret, routes)
        self._server = Server(self._address, settings.cab.port, access, self._report_problem, access.body_limit)
        self._server.tried.wait()

    @property
    def url(self) -> str | None:
        """With the secret in it, where one is needed."""
        return page_url(self._address, self._server.port, self._secret) if self._server and not self.problem else None

    def observe(self, host_ns: int, message: Message) -> None:
        if type(message) not in RECORDER_ONLY:
            for listener in (self._controls, self.state, self._service, self._pictures, self._fields):
                listener.observe(message)
            self.remote.observe(message)
            self._teaching.observe(message)

    def wants_pixels(self, frame: Frame) -> bool:
        return self._pictures.wants(frame)

    def show(self, host_ns: int, status: Status) -> None:
        self.state.show(status)
        self._controls.show(host_ns, status)
        self._pictures.show(status)

    def close(self) -> None:
        self.state.close()
        if self._server:
            self._server.close()
        self._pictures.close()
        self._reports.close()

    def _report_problem(self, problem: str | None) -> None:
        self.problem = problem
        self._submit(Problem("cab", problem))
