"""The daemon's life: start, the control loop, a changed config, and the end."""

import gc
import logging
import os
import signal
import time
from contextlib import closing
from pathlib import Path

from weedctl.config.settings import Settings
from weedctl.daemon.hub import Hub
from weedctl.daemon.listener import listening
from weedctl.daemon.preflight import runnable_settings
from weedctl.daemon.reload import Reload
from weedctl.daemon.systemd import Systemd
from weedctl.side import Problem

PRIORITY = 40  # under the kernel's GPIO and USB threads, at 50
RESTING_TICK_NS = 40_000_000  # well inside the silence that the board allows, and a press of the arm button
YOUNG_OBJECTS = 700
FULL_COLLECTION_EVERY_NS = 60_000_000_000

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Path | None, overrides: tuple[str, ...]) -> None:
        self._is_stopping = False
        self._reload = Reload(config, overrides)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._take_signal)
        self._settings = runnable_settings(config, overrides)
        self._collected_ns = time.monotonic_ns()

    def run(self) -> None:
        settings: Settings | None = self._settings
        dry_run = False  # kept through a changed config, or the next press of Arm would spray
        with listening(self._settings.daemon.socket) as listener, closing(Systemd()) as systemd:
            while settings:
                with closing(Hub(settings, listener, dry_run)) as hub:
                    _take_priority()
                    settings = self._loop(hub, settings, systemd)
                    dry_run = hub.status().dry_run
                    systemd.tell("WATCHDOG=1" if settings else "STOPPING=1")
                log.info("Taking the changed config." if settings else "Stopped, with the valves shut.")
            self._reload.child.end(0)

    def _take_signal(self, number: int, _: object) -> None:
        if number == signal.SIGHUP:
            self._reload.is_asked = True
        else:
            self._is_stopping = True

    def _loop(self, hub: Hub, settings: Settings, systemd: Systemd) -> Settings | None:
        """Returns the settings to go on with, if any."""
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        gc.disable()
        tick_ns, due_ns = round(settings.timing.tick_ms * 1e6), time.monotonic_ns()
        while not self._is_stopping:
            hub.tick()
            host_ns = time.monotonic_ns()
            systemd.feed(host_ns, hub.is_ready, hub.shown.message)
            if changed := self._reload.poll(settings, host_ns, hub.is_idle):
                return changed
            hub.problems.take(Problem("config", self._reload.problem))
            self._collect(host_ns, hub.shown.state in ("spraying", "service"))
            # Ticks that were missed are not made up, and the children always get their turn.
            due_ns += RESTING_TICK_NS if hub.is_resting(host_ns) else tick_ns
            due_ns = max(due_ns, time.monotonic_ns() + tick_ns // 10)
            hub.pass_frames(due_ns)
        return None

    def _collect(self, host_ns: int, valves_may_open: bool) -> None:
        """Straight after a tick, when the board has its orders and the next tick is furthest off."""
        if not valves_may_open and host_ns - self._collected_ns > FULL_COLLECTION_EVERY_NS:
            self._collected_ns = host_ns
            gc.collect()
        elif gc.get_count()[0] > YOUNG_OBJECTS:
            gc.collect(0)


def _take_priority() -> None:
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITY))
    except PermissionError:
        log.warning("Real-time priority is not allowed here, so a busy computer may drop shots.")
