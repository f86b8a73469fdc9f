"""Both ends of the tie between the timing process and a child process."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any

from weedctl.daemon.ipc.channel import Channel
from weedctl.daemon.ipc.spawner import Spawned, SpawnRequests

FIRST_DELAY_NS = 100_000_000
LONGEST_DELAY_NS = 2_000_000_000
STABLE_AFTER_NS = 10_000_000_000  # a child that lived this long is no part of a crash loop
LEAVING_NS = 2_000_000_000

MOST_UNSENT_BYTES = 1 << 24


class Child:
    """Runs a module of this package, and hands it the channel and `shared` file descriptors.

    It ends by itself when its channel closes, whether by `hang_up` or by the daemon's death.
    """

    def __init__(
        self, spawner: SpawnRequests, module: str, kind: Any, shared: Iterable[int] = (), label: str = ""
    ) -> None:
        """`label` ends its command line, for whoever reads `ps`."""
        self.channel: Channel | None = None
        self.environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        self.exit_status: int | None = None
        self._module, self._kind, self._shared = module, kind, tuple(shared)
        self._spawner, self._label = spawner, label
        self._process: Spawned | None = None
        self._started_ns = self._ended_ns = self._delay_ns = 0

    @property
    def is_started(self) -> bool:
        """It runs, or `is_due` has yet to find that it has ended."""
        return self._process is not None

    def is_due(self, host_ns: int) -> bool:
        """Whether it should be started now. One that lingers after its channel has closed is killed."""
        if self.channel:
            return False
        if self._process:
            self.exit_status = self._process.exit_status()
            if self.exit_status is None:
                if host_ns - self._ended_ns > LEAVING_NS:
                    self._process.kill()
                return False
            self._process.close()
            self._process = None
        return host_ns >= self._ended_ns + self._delay_ns

    def start(self, setup: object) -> None:
        self._started_ns = time.monotonic_ns()
        try:
            ours, theirs = socket.socketpair()
            self.channel = Channel(ours, self._kind)
            with theirs:
                arguments = [f"weedctl.daemon.{self._module}", str(theirs.fileno()), self._label]
                self._process = self._spawner.spawn(arguments, self.environment, [theirs.fileno(), *self._shared])
        except OSError:
            self.hang_up()  # the spawner has gone, or the computer is short of memory, and either may pass
        self.send(setup)

    def send(self, message: object) -> None:
        if self.channel:
            self.channel.send(message)

    def receive(self, most: int = 1000) -> list[Any] | None:
        """None, once, when it has ended."""
        if not self.channel:
            return []
        try:
            self.channel.flush()
            return self.channel.receive(most)
        except ConnectionError:
            self.hang_up()
            return None

    def hang_up(self) -> None:
        if self.channel:
            self.channel.close()
        self.channel, self._ended_ns = None, time.monotonic_ns()
        was_stable = self._ended_ns - self._started_ns > STABLE_AFTER_NS
        self._delay_ns = (
            FIRST_DELAY_NS if was_stable else min(max(2 * self._delay_ns, FIRST_DELAY_NS), LONGEST_DELAY_NS)
        )

    def end(self, patience_s: float) -> None:
        """Waits for it to leave, and then kills it."""
        if self.channel:
            self.hang_up()
        if self._process:
            if self._process.exit_status(patience_s) is None:
                self._process.kill()
                self._process.exit_status(0.2)  # one that is stuck in a driver cannot even be killed
            self._process.close()
            self._process = None


class Parent:
    """The timing process as a child sees it.

    A child that does not come back to `receive` within `stuck_after_s` is ended by the kernel, and restarted.
    That needs no Python to run, so it also ends one that hangs in a camera's driver, with or without a daemon.
    """

    def __init__(self, kind: Any, stuck_after_s: int, descriptor: int | None = None) -> None:
        logging.basicConfig(format="%(message)s", level=logging.INFO)
        self._channel = Channel(socket.socket(fileno=int(sys.argv[1]) if descriptor is None else descriptor), kind)
        self._stuck_after_s = stuck_after_s
        self._sending = threading.Lock()

    def setup(self) -> Any:
        while not (messages := self.receive(None, most=1)):
            pass
        return messages[0]

    def receive(self, timeout_s: float | None, most: int = 1000) -> list[Any]:
        """Leaves the program, through its `finally` clauses, when the daemon has gone."""
        signal.alarm(0)
        try:
            is_ready = self._channel.wait(timeout_s)
            with self._sending:
                self._channel.flush()
            return self._channel.receive(most) if is_ready else []
        except ConnectionError as error:
            if error.__cause__:
                raise
            self.close()
            sys.exit(0)
        finally:
            signal.alarm(self._stuck_after_s)

    def close(self) -> None:
        with self._sending:
            self._channel.close()

    def rest(self, seconds: float) -> list[Any]:
        """All that comes in this time."""
        messages, until_s = [], time.monotonic() + seconds
        while (left_s := until_s - time.monotonic()) > 0:
            messages += self.receive(left_s)
        return messages

    def send(self, message: object) -> None:
        """Any thread may call it."""
        with self._sending:
            if self._channel.unsent_bytes < MOST_UNSENT_BYTES:
                self._channel.send(message)
