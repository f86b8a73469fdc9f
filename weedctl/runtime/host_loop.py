"""Joins the encoder, the cameras, perception, the controller, the valve board and the record. It does no I/O.

Its driver gives it `Devices`, calls `tick` once each `period_ns`, and reports frames and their results as they come.
"""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from weedctl.config.boom import computer_count, units_of
from weedctl.config.schema.settings import Settings
from weedctl.control.controller import Controller
from weedctl.messages import events
from weedctl.messages.base import Message
from weedctl.messages.boom import BoomMessage, Sweep, SweepsLost
from weedctl.messages.commands import BoardCommand, ControllerCommand, ServiceRun, StateChanged
from weedctl.messages.events import ControllerEvent
from weedctl.messages.perception import (
    BufferedFrame,
    Camera,
    ClassifiedFrame,
    Exposure,
    LightReading,
    NewField,
    PerceptionCommand,
    PerceptionRequest,
    Recall,
    SeeFallow,
    SetSensitivity,
    SetTaught,
    Trigger,
)
from weedctl.messages.plugins import (
    FALLOW,
    JOB,
    TAUGHT,
    Note,
    PerceptionStarted,
    Problem,
    Request,
    Silence,
    Stream,
    stamped,
)
from weedctl.messages.reasons import Reason
from weedctl.messages.status import Alarm, Status
from weedctl.runtime.follower import Follower
from weedctl.runtime.lead import Lead
from weedctl.runtime.learning import Learning
from weedctl.runtime.lease import FromLead, Peer, identity_of
from weedctl.runtime.perception_queue import AnyFrame, PerceptionJob, PerceptionQueue, frame_of
from weedctl.runtime.silence import Silences

PUBLISH_EVERY_NS = 50_000_000
STATUS_EVERY_NS = 200_000_000
RESTS_AFTER_NS = 2_000_000_000
RESTING_TICK_NS = 40_000_000  # well inside the silence that the board allows, and a press of the arm button
RESTING_TICKS_A_DECISION = 9  # a third of the wait for a frame; the controller still hears each event at once
RESTING_STATUS_EVERY_NS = 400_000_000
CHECK_CAMERA_EVERY_NS = 900_000_000  # with no other need for a frame, one still shows that the camera is there
RESULT_NS = 1_000_000  # leaves time for a light reading ahead of a frame
STALE_NS = 500_000_000
EXPIRING = (events.Arm, events.StartService, events.ServiceAlive, events.Fix, events.SetSections)


class Devices:
    """All that the loop reaches outside itself. A driver overrides what it has. No method may wait."""

    def now_ns(self) -> int:
        raise NotImplementedError

    def species_model(self) -> bytes:
        """The file that the config names, which must be the same on all of a boom's computers. Asked at the start."""
        return b""

    def poll(self) -> Iterable[ControllerEvent]:
        """What the valve board, the encoder and the switches have reported since the last tick."""
        return ()

    def receive(self) -> list[BoomMessage]:
        """What the boom's other computers have sent since the last tick."""
        return []

    def send(self, message: BoomMessage) -> None:
        """It may be lost, repeated or held up."""

    def routine_ended_elsewhere(self, run: ServiceRun) -> None:
        """For whoever asked for it. It is in the other computer's log, and so not in this one's journal."""

    def command_board(self, command: BoardCommand) -> None:
        pass

    def keep_board_alive(self) -> None:
        """Called only by a tick that has finished, since silence is what shuts the valves."""

    def fire_cameras(self, trigger: Trigger, cameras: list[Camera]) -> Iterable[Camera]:
        """Returns those that were there to be fired. Their frames come back through `HostLoop.take_frames`."""
        return ()

    def set_exposure(self, exposure: Exposure) -> None:
        pass

    def perceive(self, job: PerceptionJob) -> None:
        """Starts one job, for the unit that `unit_of` gives. Its next waits for `HostLoop.perceived`."""

    def supervise(self) -> Iterable[ControllerEvent]:
        """Twenty times a second: restarts what has stopped, and says which cameras have gone or come back."""
        return ()

    def show(self, host_ns: int, status: Status) -> None:
        """Twenty times a second, for the lamp and the buzzer. The status is the latest that was published."""

    def journal(self, stream: Stream, host_ns: int, message: Message) -> None:
        """Each event as it is delivered, then the commands that it brought."""

    def publish(self, host_ns: int, status: Status | None) -> None:
        """Hands the journal so far to the plugins, and the status when one is due."""


class HostLoop:
    def __init__(
        self, settings: Settings, devices: Devices, computer: int = 1, controller: Controller | None = None
    ) -> None:
        """Replay gives its own `controller`, which fires the cameras as the log did."""
        self.controller = controller or Controller(settings, computer)
        units = [unit for unit in units_of(settings) if unit.computer == computer]
        self.notes: dict[str, Note] = {}
        """The latest of each topic, for plugins that are started again."""
        self._devices = devices
        self._peer = _choose_peer(settings, self.controller, computer, devices.now_ns(), devices.species_model())
        self._has_peers = computer_count(settings) > 1
        self._tick_ns = round(settings.timing.tick_ms * 1e6)
        self._cameras: dict[int, list[Camera]] = {unit.index: ["crop"] for unit in units}
        if units[0].settings.row_camera.enabled:  # it is fired and exposed with the first unit, and serves them all
            self._cameras[units[0].index].append("row")
        self._fired_ns: dict[tuple[int, Camera], int] = {}
        self._problems: dict[tuple[str, int | None], Problem] = {}  # by source, and the unit if it is of one
        self._silences = Silences()
        self._fallow_job: object = None  # its id
        self._sensitivity: SetSensitivity | None = None
        self._learning = Learning()
        self._queues = {unit.index: PerceptionQueue(devices.perceive) for unit in units}
        self._results: deque[ClassifiedFrame | LightReading | events.ForgetWeeds] = deque()
        self._planning_ns = 0  # the longest that a frame has lately taken
        self._undecided_ticks = self._publish_ns = self._status_ns = 0
        self._shown = self.controller.status()
        self._last_activity_ns = devices.now_ns()

    @property
    def period_ns(self) -> int:
        return RESTING_TICK_NS if self._is_resting(self._devices.now_ns()) else self._tick_ns

    def status(self) -> Status:
        """The controller's, with what is amiss outside it."""
        return self._silences.apply(self._with_problems(self._peer.status(self._unit_statuses()), None))

    def _unit_statuses(self) -> list[Status]:
        return list(map(self._with_problems, self.controller.unit_statuses(), self._queues))

    def _with_problems(self, status: Status, unit: int | None) -> Status:
        found = [problem for (_, whose), problem in self._problems.items() if whose == unit]
        if not found:
            return status
        problems = {each.source: each.problem for each in found if each.problem}
        alarms = [Alarm.worded(each.source, problems[each.source]) for each in found if each.is_alarm]
        message = " ".join([status.message, *sorted(problems.values())])
        return replace(status, message=message, problems=status.problems | problems).with_alarms(alarms)

    def tick(self, requests: Iterable[Request] = ()) -> None:
        """`requests` is read only once the valves have their orders."""
        devices, started_ns = self._devices, self._devices.now_ns()
        for event in devices.poll():
            self.deliver(event)
        if self._has_peers:
            self._hear_other_computers()
        # After the edges, so that the odometer has reached the moment of each exposure.
        self._plan(started_ns + self._tick_ns // 2)
        self._undecided_ticks += 1
        needs_each_tick = not self._is_resting(started_ns) or self.controller.safety.is_timing_a_press
        if needs_each_tick or self._undecided_ticks == RESTING_TICKS_A_DECISION:
            self._undecided_ticks = 0
            self.deliver(events.Tick(devices.now_ns()))
        devices.keep_board_alive()
        for request in requests:
            self.submit(request)
        if self._has_peers:
            self._tell_other_computers()
        # A frame that would have held the valves up is planned now, and others too while the next tick is far off.
        if self._results:
            self._plan(max(started_ns + self._tick_ns, devices.now_ns() + self._planning_ns + RESULT_NS))
        if (host_ns := devices.now_ns()) >= self._publish_ns:
            self._publish(host_ns)

    def _plan(self, until_ns: int) -> None:
        """Delivers as many of perception's results as can be expected to be done by then."""
        while self._results and (host_ns := self._devices.now_ns()) + self._planning_ns <= until_ns:
            if isinstance(result := self._results.popleft(), ClassifiedFrame):
                self.deliver(events.GroundClassified(host_ns, result))
                self._planning_ns = max(self._devices.now_ns() - host_ns, self._planning_ns // 2)
            elif isinstance(result, LightReading):
                self.deliver(events.LightRead(host_ns, result))
            else:
                self.deliver(stamped(result, host_ns))

    def deliver(self, event: ControllerEvent) -> list[ControllerCommand]:
        """Gives the controller one event, and carries out its commands."""
        devices = self._devices
        devices.journal("control", event.host_ns, event)
        if isinstance(event, events.EncoderEdges | events.StartService):
            self._last_activity_ns = event.host_ns
        commands = self.controller.handle(event)
        self._peer.observe(event, commands)
        if isinstance(event, events.SetFallow):
            self._tell_perception(SeeFallow(event.is_fallow))
        for command in commands:
            devices.journal("control", event.host_ns, command)
            if isinstance(command, BoardCommand):
                devices.command_board(command)
            elif isinstance(command, StateChanged):
                self._status_ns = event.host_ns
        for command in commands:  # after the valves, since a trigger pulse takes time
            if isinstance(command, Trigger):
                self._fire(command, event.host_ns)
        return commands

    def submit(self, request: Request) -> list[ControllerCommand]:
        """From the control socket or a plugin. Its `host_ns` is when it was made."""
        host_ns = self._devices.now_ns()
        if isinstance(request, EXPIRING) and not 0 <= host_ns - request.host_ns < STALE_NS:
            return []  # whoever sent it has given up, and may be at the nozzles by now
        commands = self._follow_job(request, host_ns) if isinstance(request, Note) and request.topic == JOB else []
        return commands + self._carry_out(request, host_ns) if self._peer.admits(request) else commands

    def _follow_job(self, note: Note, host_ns: int) -> list[ControllerCommand]:
        """Only a job's note starts fallow, and any other job, or none, ends it."""
        job = note.details.get("id") if note.details.get(FALLOW) is True else None
        was_job, self._fallow_job = self._fallow_job, job
        return [] if job == was_job else self.deliver(events.SetFallow(host_ns, job is not None))

    def leave(self) -> None:
        """Before the driver stops. On the lead, that disarms the whole boom."""
        self._peer.leave()
        self.deliver(events.Disarm(self._devices.now_ns()))
        self._tell_other_computers()

    def _tell_other_computers(self) -> None:
        def own_units() -> list[Status]:
            return [self._with_problems(unit, None) for unit in self._unit_statuses()]

        for message in self._peer.due(self._devices.now_ns(), own_units):
            self._devices.send(message)

    def _hear_other_computers(self) -> None:
        host_ns = self._devices.now_ns()
        for heard in self._peer.receive(host_ns, self._devices.receive()):
            if isinstance(heard, FromLead):
                self.deliver(heard)
            elif isinstance(heard, ServiceRun):
                self._devices.routine_ended_elsewhere(heard)
            elif isinstance(heard, Sweep | SweepsLost):
                self._devices.journal("control", host_ns, heard)
            else:
                self._carry_out(heard, host_ns)

    def _carry_out(self, request: Request, host_ns: int) -> list[ControllerCommand]:
        if not isinstance(request, events.Fix | events.ServiceAlive | events.SetSections | events.SetCovered):
            self._publish_ns = self._status_ns = host_ns  # so that the sender soon sees what became of it
        if isinstance(request, Problem):
            self.set_problem(request.source, request.problem, is_alarm=request.is_alarm)
        elif isinstance(request, Silence):
            self._silences.add(request.ids, self.status())
        elif isinstance(request, Note):
            job_before, self.notes[request.topic] = self.notes.get(JOB), request
            is_new = request.details.get("id") not in (None, job_before and job_before.details.get("id"))
            if request.topic == JOB and is_new and (start := self.controller.fresh_start(host_ns)):
                self.deliver(start)
            self._devices.journal("control", host_ns, request)
            if request.topic == TAUGHT and (taught := self._learning.teach(request)):
                self._tell_perception(taught)
        elif isinstance(request, SetSensitivity):
            self._sensitivity = request
            self._tell_perception(request)
        elif isinstance(request, NewField):
            self._learning.forget()
            self._tell_perception(request)
        elif isinstance(request, Recall):
            if request.unit in self._queues and self._learning.admits(request):
                self._queues[request.unit].add([request])
        else:
            return self.deliver(request if isinstance(request, events.Fix) else stamped(request, host_ns))
        return []

    def set_problem(self, source: str, problem: str | None, unit: int | None = None, is_alarm: bool = False) -> None:
        self._problems.pop((source, unit), None)
        if problem:
            self._problems[source, unit] = Problem(source, problem, is_alarm)

    def stay_awake(self) -> None:
        """Somebody is watching the pictures, or is connected to the control socket."""
        self._last_activity_ns = self._devices.now_ns()

    # ---- Cameras and perception

    def take_frames(self, frames: Iterable[AnyFrame]) -> None:
        arrived = [(frame_of(job), job) for job in frames]
        for unit, queue in self._queues.items():
            queue.add(
                _for_unit(job, unit) for frame, job in arrived if frame.camera == "row" or frame.trigger.unit == unit
            )

    def _tell_perception(self, request: PerceptionRequest) -> None:
        for unit, queue in self._queues.items():
            queue.add([replace(request, unit=unit)])

    def perception_started(self, unit: int = 0) -> None:
        self._devices.journal("perception", self._devices.now_ns(), PerceptionStarted(unit=unit))
        self._queues[unit].start()
        self._queues[unit].add([replace(self._sensitivity, unit=unit)] if self._sensitivity else [])
        self._queues[unit].add([SeeFallow(True, unit=unit)] if self.controller.safety.fallow.is_on else [])
        self._queues[unit].add(self._learning.for_restart(unit))

    def perception_stopped(self, unit: int = 0) -> None:
        self._queues[unit].stop()

    def perceived(self, job: PerceptionJob | None, commands: Iterable[PerceptionCommand], unit: int = 0) -> None:
        """`job` is None for a frame whose pixels were overwritten before perception came to it."""
        devices, host_ns = self._devices, self._devices.now_ns()
        if job is not None:
            devices.journal("perception", host_ns, job)
            self._learning.observe(job)
        if isinstance(job, SetTaught):  # behind the frames that were judged without it
            self._results.append(events.ForgetWeeds(host_ns, unit=unit))
        for command in (replace(command, unit=unit) for command in commands):
            devices.journal("perception", host_ns, command)
            self._learning.observe(command)
            if isinstance(command, ClassifiedFrame | LightReading):
                self._results.append(command)
            elif isinstance(command, Exposure) and command.camera in self._cameras[unit]:
                devices.set_exposure(command)
        self._queues[unit].job_done()

    def _fire(self, trigger: Trigger, host_ns: int) -> None:
        is_resting, wanted = self._is_resting(host_ns), []
        for camera in self._cameras[trigger.unit]:
            is_needed = not trigger.metering or (camera == "crop" and not is_resting)
            # At rest only an open page has a use for the row camera, and that ends the rest.
            every_ns = CHECK_CAMERA_EVERY_NS * (2 if is_resting and camera == "row" else 1)
            if host_ns - self._fired_ns.setdefault((trigger.unit, camera), host_ns) > every_ns or is_needed:
                wanted.append(camera)
        for camera in self._devices.fire_cameras(trigger, wanted):
            self._fired_ns[trigger.unit, camera] = host_ns

    # ---- Status and rest

    def _is_resting(self, host_ns: int) -> bool:
        """The wheel has stood for a while and nobody is asking for anything, so no valve can open."""
        return host_ns - self._last_activity_ns > RESTS_AFTER_NS

    def _publish(self, host_ns: int) -> None:
        devices, self._publish_ns = self._devices, host_ns + PUBLISH_EVERY_NS
        for event in devices.supervise():
            self.deliver(event)
        is_awake = not self._is_resting(host_ns)
        if is_awake and (so_far := self.controller.spray_so_far()).records:
            devices.journal("control", host_ns, so_far)
        if host_ns >= self._status_ns:
            self._publish_status(host_ns)
        elif is_awake:
            devices.publish(host_ns, None)
        devices.show(host_ns, self._shown)

    def _publish_status(self, host_ns: int) -> None:
        self._shown = status = self.status()
        # The board's handshake needs prompt replies, and a rig with a silent wheel is followed by its pictures.
        is_busy = any(
            "board" in unit.problems or unit.reason is Reason.WHEEL_DISAGREES for unit in status.units or [status]
        )
        if is_busy or status.state == "service":
            self._last_activity_ns = host_ns
        self._status_ns = host_ns + (RESTING_STATUS_EVERY_NS if self._is_resting(host_ns) else STATUS_EVERY_NS)
        self._devices.publish(host_ns, status)


def _choose_peer(settings: Settings, controller: Controller, computer: int, started_ns: int, model: bytes) -> Peer:
    if computer_count(settings) == 1:
        return Peer(controller)
    identity = identity_of(settings, model)
    if computer == 1:
        return Lead(settings, controller, identity, started_ns)
    return Follower(settings, controller, identity, started_ns, computer)


def _for_unit(job: AnyFrame, unit: int) -> AnyFrame:
    if isinstance(job, BufferedFrame):
        return replace(job, frame=_for_unit(job.frame, unit))
    return job if job.trigger.unit == unit else replace(job, trigger=replace(job.trigger, unit=unit))
