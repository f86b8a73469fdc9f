"""Runs the plugins, away from valve timing: the recorder, the cab page, positioning and the system log."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from weedctl.cab.pictures.remote import RemotePictures
from weedctl.cab.plugin import CabPage
from weedctl.config.boom import computer_count
from weedctl.config.schema.settings import Settings
from weedctl.daemon.auxiliary.isolation import IsolatedPlugin
from weedctl.daemon.auxiliary.positioning import Positioning
from weedctl.daemon.auxiliary.sharing import FollowerSharing, LeadSharing
from weedctl.daemon.ipc.children import Parent
from weedctl.daemon.ipc.frame_buffer import FrameBuffers
from weedctl.daemon.ipc.messages import AuxiliarySetup, JournalBatch, ToAuxiliary, Watching
from weedctl.messages.base import Message, UnitMessage
from weedctl.messages.commands import ServiceRun, StateChanged
from weedctl.messages.perception import BufferedFrame, Frame
from weedctl.messages.plugins import RECORDER_ONLY, Missed, Plugin, Problem, Request, Stream, Submit, stamped
from weedctl.messages.reasons import words_for
from weedctl.messages.status import Status
from weedctl.record.learned import LearningKeeper
from weedctl.record.writing.disk_recorder import DiskRecorder

log = logging.getLogger(__name__)

STUCK_AFTER_S = 30
NICENESS = 5  # behind the pixels that the valves wait for
RECORDER = "recorder"


class SystemLog:
    """Written from this process, since a write to systemd's journal or to a terminal can wait."""

    def __init__(self, names_units: bool) -> None:
        self._names_units = names_units
        self._problems: dict[str, str] = {}

    def observe(self, host_ns: int, message: Message) -> None:
        match message:
            case StateChanged(hold=hold):
                log.info("%s%s", self._whose(message), words_for(hold))
            case ServiceRun():
                log.info("%sNozzle %s ended: %s.", self._whose(message), message.routine, message.ending)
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

    def _whose(self, message: UnitMessage) -> str:
        return f"Unit {message.unit + 1}: " if self._names_units else ""


def plugin_makers(settings: Settings, computer: int = 1) -> dict[str, Callable[[Submit], Plugin]]:
    """By the name that the status gives one that fails."""
    makers: dict[str, Callable[[Submit], Plugin]] = {
        "system log": lambda _: SystemLog(bool(settings.units)),
        RECORDER: partial(DiskRecorder, settings, computer=computer),
        "keeper of what was learned": partial(LearningKeeper, settings, computer=computer),
    }
    if computer != 1:  # the receiver, the coverage and the page are the lead's
        return makers | {"link to the lead": partial(FollowerSharing, settings, computer)}
    remote = RemotePictures()
    makers["positioning"] = partial(Positioning, settings)
    if computer_count(settings) > 1:
        makers["gathering of logs"] = partial(LeadSharing, settings, remote)
    return makers | {"cab page": partial(CabPage, settings, remote=remote)} if settings.cab.enabled else makers


def tell(plugins: list[IsolatedPlugin], batch: JournalBatch, buffers: FrameBuffers) -> bool:
    """Returns whether any pixels were wanted."""
    is_watched, messages = False, list[tuple[int, Message]]()
    numbers: dict[Stream, list[int]] = {}
    for plugin in plugins:
        plugin.supervise(batch.host_ns)
    for entry in batch.entries:
        numbers.setdefault(entry.stream, []).append(entry.number)
        message: Message = entry.message
        if type(message) is BufferedFrame:
            is_wanted = sum(plugin.wants_pixels(message.frame) for plugin in plugins)
            is_watched |= bool(is_wanted)
            message = (buffers.load(message) if is_wanted else None) or message.frame
        messages.append((entry.host_ns, message))
    news = [timed for timed in messages if type(timed[1]) not in RECORDER_ONLY]
    for plugin in plugins:
        plugin.observe(messages if plugin.name == RECORDER else news, numbers)
    if batch.status:
        for plugin in plugins:
            plugin.show(batch.host_ns, batch.status)
    return is_watched


def main() -> None:
    os.nice(NICENESS)
    parent = Parent(ToAuxiliary, STUCK_AFTER_S)
    setup: AuxiliarySetup = parent.setup()
    buffers = FrameBuffers(setup.buffers)
    settings = Settings.model_validate_json(setup.settings_json)

    def submit(request: Request) -> None:
        parent.send(stamped(request, time.monotonic_ns()))

    plugins = [
        IsolatedPlugin(name, make, submit, setup.notes)
        for name, make in plugin_makers(settings, setup.computer).items()
    ]
    with ExitStack() as stack:
        for plugin in plugins:
            stack.callback(plugin.close)
            plugin.supervise(time.monotonic_ns())
        parent.send(Problem("side", None))
        while True:
            for batch in parent.receive(None):
                if tell(plugins, batch, buffers):
                    parent.send(Watching())


if __name__ == "__main__":
    main()
