"""The test rig: the simulated rig, wired to a real daemon on each of its computers."""

import select
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

import yaml

from hil.devices.gnss import VirtualReceiver
from hil.devices.rig import Rig
from hil.realtime.camera import build_producer
from hil.realtime.computer import PROGRAM, Computer
from hil.realtime.network import Network
from hil.realtime.pi import pi_environment
from hil.realtime.render_worker import READY_WITHIN_S
from hil.realtime.wiring import VirtualPort, Wiring, wired
from hil.world.scenarios import World
from weedctl.commission.calibration.saving import accept
from weedctl.config.boom import computer_count
from weedctl.config.loading.calibration import NEEDED
from weedctl.config.schema.settings import Settings
from weedctl.daemon.ipc.messages import JournalEntry
from weedctl.devices.cameras.plan import camera_plans
from weedctl.errors import RunError
from weedctl.messages.events import Tick
from weedctl.messages.status import Status

STEP_S = 0.002
# The board shuts its valves after 90 ms of silence, and a resting daemon ticks only every 40 ms.
STALL_NS = {"test rig": 50_000_000, "daemon": 80_000_000}
RESTING_GAPS_NS = range(320_000_000, 400_000_000)  # it then journals one tick in nine
REQUIRED_SOURCES = frozenset({"crop-camera", "row-camera", "encoder", "perception", "side", "computer", "broker"})


class TestRig:
    """Use it in a `with`. The rig only advances while `step` or `run_until` is called.

    `config` is the daemon's file, for other commands to use. `observers` are given each `JournalEntry` of its journal.
    A camera named in `unplugged`, such as `crop-1` or `row`, has its cable out. The file `stalls` beside `config` lists
    this computer's stalls. On a boom, `rig` is the first of `rigs`, and `computer`, `config`, `settings` and `header`
    are the lead's.
    """

    __test__ = False  # pytest would take it for a group of tests

    def __init__(
        self,
        world: World,
        settings: Settings,
        *,
        has_receiver: bool = False,
        is_accepted: bool = True,
        network: Callable[[Path, int], Network] = Network,
    ) -> None:
        self.rigs = [Rig(unit) for unit in world.units()]
        self.rig = self.rigs[0]
        self.observers: list[Callable[[JournalEntry], None]] = []
        self.unplugged: set[str] = set()
        self.origin_ns: int | None = None
        self.rig_ns = 0
        self.longest_pause_ns = 0  # between two steps of the rig, which is not the daemon's doing
        self.last_status: Status | None = None  # the lead's, even if it has died since
        self._last_gap_ns: dict[tuple[str, int], int] = {}
        self._last_ran_ns: dict[tuple[str, int], int] = {}
        self._cut: set[int] = set()  # by a fault
        self._broker_stops = any(fault.name == "broker-lost" and fault.unit is None for fault in world.faults)
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weedctl-")))
            (self.folder / "stalls").touch()
            self.settings = wired(settings, self.rigs, build_producer(self.folder), has_receiver)
            count = computer_count(settings)
            self.network = stack.enter_context(closing(network(self.folder, count))) if count > 1 else None
            self.wirings = [self._wire(number, is_accepted, stack) for number in range(1, count + 1)]
            self.computers = [wiring.computer for wiring in self.wirings]
            lead = self.wirings[0]
            self.computer, self.header, self.settings = lead.computer, lead.header, lead.settings
            self.config = self.computer.config
            self._receiver, self._receiver_port = VirtualReceiver(self.rig), VirtualPort(self.folder / "gnss")
            stack.callback(self._receiver_port.unplug)
            if has_receiver:
                self._receiver_port.plug()
            for computer in self.computers:
                stack.callback(computer.stop)
            self._stack = stack.pop_all()

    def _wire(self, number: int, is_accepted: bool, stack: ExitStack) -> Wiring:
        folder = self.folder if number == 1 else self.folder / f"computer-{number}"
        folder.mkdir(exist_ok=True)
        values, config = self.settings.model_dump(mode="json"), folder / "rig.yaml"
        values["daemon"].update(socket=str(folder / "control.sock"), state_folder=str(folder / "state"))
        values["gpio"]["chip"] = str(folder / "gpio")
        if self.network:
            values["broker"] = self.network.settings_for(number).model_dump(mode="json")
        config.write_text(yaml.safe_dump(values))
        settings = Settings.model_validate(values)
        if is_accepted:  # or the daemon, which takes the rig for a real one, would allow only dry runs
            accept(config, settings, NEEDED)
        computer = Computer(config, settings.daemon.socket, folder / "daemon.log", number)
        if self.network:
            computer.program = (*self.network.launcher(number), *PROGRAM)
        if any(plan.driver == "picamera2" for plan in camera_plans(settings, number)):
            computer.environment |= pi_environment(self.folder)
        return Wiring(settings, computer, self.rigs, stack)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def is_ready(self) -> bool:
        """Whether the daemons have all their devices. The boards are not asked for until the rig's clock runs."""
        status, required = self.computer.status, REQUIRED_SOURCES | {"board"} if self.origin_ns else REQUIRED_SOURCES
        return status is not None and not any(each.problems.keys() & required for each in (status, *status.units))

    def start(self) -> None:
        """Starts the daemons. Once they are ready, the boards are plugged in and the rig's clock begins."""
        if self.network:
            self.network.broker.start()
        for computer in self.computers:
            computer.start()
        self.run_until(lambda: self.is_ready, READY_WITHIN_S)
        self.origin_ns = time.monotonic_ns()

    def run_until(self, is_done: Callable[[], object], within_s: float = 60) -> None:
        until_s = time.monotonic() + within_s
        while not is_done():
            if time.monotonic() > until_s:
                logs = "\n".join(computer.log.read_text() for computer in self.computers if computer.log.exists())
                raise RunError(f"gave up on the daemon after {within_s:g} s:\n{logs}")
            self.step()

    def step(self) -> None:
        """Waits 2 ms at most."""
        select.select([descriptor for wiring in self.wirings for descriptor in wiring.descriptors], (), (), STEP_S)
        for wiring in self.wirings:
            wiring.pass_triggers()
        if self.origin_ns is not None:
            self.longest_pause_ns = max(self.longest_pause_ns, self._note_stall("test rig", 0, time.monotonic_ns()))
            for wiring in self.wirings:
                self.rig_ns = wiring.move(self.origin_ns)
            self._receiver_port.write(self._receiver.read(self.rig_ns))
        if self.network:
            self._step_network(self.network)
        for wiring in self.wirings:
            wiring.tell_cameras(self.origin_ns, self.unplugged)
            self._follow(wiring.computer)
        self.last_status = self.computer.status or self.last_status

    def _step_network(self, network: Network) -> None:
        cut = {wiring.computer.number for wiring in self.wirings if "broker-lost" in wiring.rigs[0].faults.active}
        for number in cut ^ self._cut:
            if self._broker_stops:
                (network.broker.kill if cut else network.broker.start)()
            else:
                network.cut(number, number in cut)
        self._cut = cut
        network.step()

    def _follow(self, computer: Computer) -> None:
        if not computer.status:  # a daemon that is not running has not stalled
            self._last_ran_ns.pop(("daemon", computer.number), None)
        for entry in computer.entries():
            if isinstance(entry.message, Tick):
                may_rest = computer.status is not None and not computer.status.speed_m_s
                self._note_stall("daemon", computer.number, entry.host_ns, may_rest)
            for observer in self.observers:
                observer(entry)

    def _note_stall(self, who: str, number: int, host_ns: int, may_rest: bool = False) -> int:
        gap_ns = host_ns - self._last_ran_ns.get((who, number), host_ns)
        self._last_ran_ns[who, number] = host_ns
        has_woken = self._last_gap_ns.get((who, number), 0) in RESTING_GAPS_NS and gap_ns < RESTING_GAPS_NS.start
        self._last_gap_ns[who, number] = gap_ns
        if gap_ns >= STALL_NS[who] and not (may_rest and (gap_ns in RESTING_GAPS_NS or has_woken)):
            with self.config.with_name("stalls").open("a") as stalls:
                print(host_ns, f"the {who} stalled for {gap_ns / 1e6:.0f} ms", file=stalls)
        return gap_ns
