"""The cab page on a simulated rig that keeps pace with the clock."""

import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from hil.faults import Fault, Strike
from hil.gnss import Navigation
from hil.halting import Halts
from hil.host import Host
from hil.rig import Rig
from hil.side import Side
from hil.vehicle import NS_PER_S
from hil.world import World
from weedctl.cab.part import CabPage
from weedctl.config.settings import Settings
from weedctl.errors import RunError
from weedctl.events import Message
from weedctl.record.keeper import Keeper
from weedctl.species.loading import build_perception

FAULTS = {"Lose pressure": "pressure-lost", "Unplug camera": "camera-unplug"}
FAULT_LENGTH = 3.0  # times the usual, so that there is time to read the page
WARMING_NS = 3 * NS_PER_S
MOST_BEHIND_S = 0.2  # a slow computer slows the field down, and does not race to catch up


class CabRig:
    """A rig that drives along its row, disarmed, and is worked from its page."""

    def __init__(self, world: World, settings: Settings, has_receiver: bool) -> None:
        self._halts = Halts(world)
        self.rig = Rig(self._halts.world)
        self.host = Host(settings, self.rig)
        self.host.sources.append(Navigation(self.host, self.rig, settings, has_receiver=has_receiver))
        self._pulled: deque[Callable[[], None]] = deque()
        actions: dict[str, Callable[[], None]] = {
            "Stop": lambda: self._halts.set(self.host.host_ns, driving=False),
            "Drive": lambda: self._halts.set(self.host.host_ns, driving=True),
            **{label: partial(self._strike, name) for label, name in FAULTS.items()},
            "Dust the lens": partial(self._dust, 1.0),
            "Wipe the lens": partial(self._dust, 0.0),
        }
        self._side = Side(self.host)
        levers = {label: partial(self._pulled.append, action) for label, action in actions.items()}
        self.page = CabPage(settings, self._side.ask, levers)
        self._recorder, self._controller = Keeper(settings, self._side.ask, simulated=True), self.host.controller
        self.host.observers.append(self._notice_restart)
        self._side.add(self._recorder)
        self._side.add(self.page)
        self._zero_s = time.monotonic()

    @property
    def at_end(self) -> bool:
        return self._halts.at_end(self.host.host_ns)

    def tick(self) -> None:
        while self._pulled:
            self._pulled.popleft()()
        self._halts.follow(self.host.host_ns)
        self.host.tick()
        ahead_s = self._zero_s + self.host.host_ns / NS_PER_S - time.monotonic()
        self._zero_s += max(0.0, -ahead_s - MOST_BEHIND_S)
        time.sleep(max(0.0, ahead_s))

    def close(self) -> None:
        self._side.close()

    def _notice_restart(self, host_ns: int, message: Message) -> None:
        if self.host.controller is not self._controller:
            self._controller = self.host.controller
            self._recorder.restart()

    def _strike(self, name: str) -> None:
        self.rig.faults.strikes.append(Strike(Fault(name, -float("inf"), FAULT_LENGTH)))

    def _dust(self, dust: float) -> None:
        camera = self.rig.cameras["crop"]
        camera.flaws = replace(camera.flaws, dust=dust)


def _warm(world: World, settings: Settings) -> None:
    """Loads the kernels of the cameras and of perception, which would stall the rig just as the page opens."""
    build_perception(settings).warm()
    host = Host(settings, Rig(world))
    while host.host_ns < WARMING_NS:
        host.tick()


def serve_cab(
    world: World, settings: Settings, port: int, say: Callable[[str], None], has_receiver: bool = True
) -> None:
    """Until Ctrl-C or SIGTERM. At the end of the row the rig starts afresh. Its records go with the run."""
    for number in (signal.SIGINT, signal.SIGTERM):  # a script's background job starts with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="weedctl-cab-") as folder, suppress(KeyboardInterrupt):
        _warm(world, settings)
        daemon = settings.daemon.model_copy(update={"state_folder": Path(folder)})
        is_first = True
        while True:
            cab = settings.cab.model_copy(update={"port": port})
            placed = settings.model_copy(update={"cab": cab, "daemon": daemon})
            with closing(CabRig(world, placed, has_receiver)) as rig:
                if (url := rig.page.url) is None:
                    raise RunError(rig.page.problem)
                if is_first:
                    rig.page.day.refill()
                    rig.tick()
                    say(f"Open {url} to work the simulated rig. Ctrl-C ends it.")
                    is_first, port = False, urlsplit(url).port or port
                while not rig.at_end:
                    rig.tick()
