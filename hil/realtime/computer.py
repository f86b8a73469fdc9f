"""One of the rig's computers: an unchanged `weedctl run`, and a connection that follows all that it does."""

import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from weedctl.daemon.client import connect
from weedctl.daemon.ipc.channel import Channel
from weedctl.daemon.ipc.messages import JournalBatch, JournalEntry
from weedctl.daemon.requests import Follow, Reply
from weedctl.errors import RunError
from weedctl.messages.plugins import Request, stamped
from weedctl.messages.status import Status
from weedctl.process import die_with_parent

PROGRAM = (sys.executable, "-c", "from weedctl.cli.main import main; main(prog_name='weedctl')")
CONNECT_EVERY_NS = 100_000_000
STOPPING_S = 10


def pids_by_job(pid: int) -> dict[str, int]:
    """The daemon's processes, by job."""
    pids = {"timing": pid}
    for child in _descendants(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            words = Path(f"/proc/{child}/cmdline").read_text().split("\0")
            name = Path(f"/proc/{child}/comm").read_text().strip()
            if module := next((word for word in words if word.endswith("_process")), None):
                job = name if name.startswith("perception-") else module.rpartition(".")[2].removesuffix("_process")
                pids.setdefault(f"{words[-2]} camera" if job == "camera" else job, child)
    return pids


def _descendants(pid: int) -> Iterator[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            yield child
            yield from _descendants(child)


class Computer:
    """`status` is the latest that the running daemon has sent. Its log goes to `log`."""

    def __init__(self, config: Path, socket: Path, log: Path, number: int = 1) -> None:
        self.number, self.config = number, config
        self.program: tuple[str, ...] = PROGRAM
        self.environment = {key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"}
        self.process: subprocess.Popen[bytes] | None = None
        self.status: Status | None = None
        self.log = log
        self._socket = socket
        self._channel: Channel | None = None
        self._connect_ns = 0
        self._is_frozen = self._is_disk_full = False

    def start(self) -> None:
        if not self.process:
            with self.log.open("ab") as log:
                self.process = subprocess.Popen(
                    [*self.program, "run", "--config", self.config, "--computer", str(self.number)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self.environment,
                    preexec_fn=die_with_parent,
                )

    def freeze(self, is_frozen: bool) -> None:
        if self.process and is_frozen != self._is_frozen:
            self._is_frozen = is_frozen
            self.process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)

    def fill_disk(self, is_full: bool) -> None:
        """The kernel lets no file of the recording process grow, so its writes really fail."""
        if self.process and is_full != self._is_disk_full:
            self._is_disk_full = is_full
            if recording := pids_by_job(self.process.pid).get("record_and_cab"):
                with suppress(ProcessLookupError):
                    most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
                    resource.prlimit(recording, resource.RLIMIT_FSIZE, (0 if is_full else most, most))

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process, self._is_frozen = None, False
            self._disconnect()

    def stop(self) -> None:
        """As systemd does."""
        if self.process:
            self.freeze(False)
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(STOPPING_S)
            self.kill()

    def submit(self, request: Request) -> None:
        if self._channel:
            self._channel.send(stamped(request, time.monotonic_ns()))

    def entries(self) -> list[JournalEntry]:
        """What has passed through the daemon since the last call."""
        if self.process and not self._channel and time.monotonic_ns() >= self._connect_ns:
            if self.process.poll():
                raise RunError(f"the daemon ended by itself:\n{self.log.read_text()}")
            self._connect_ns = time.monotonic_ns() + CONNECT_EVERY_NS
            with suppress(RunError):
                self._channel = Channel(connect(self._socket)[0], JournalBatch | Reply)
                self._channel.send(Follow())
        entries = []
        try:
            for message in self._channel.receive() if self._channel else ():
                self.status = message.status or self.status
                entries += message.entries if isinstance(message, JournalBatch) else []
        except ConnectionError:
            self._disconnect()
        return entries

    def _disconnect(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = self.status = None
