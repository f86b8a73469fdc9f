"""The timing process as a child sees it."""

import ctypes
import logging
import signal
import socket
import sys
import threading
import time
from typing import Any

from weedctl.daemon.channel import Channel

MOST_UNSENT_BYTES = 1 << 24
PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Parent:
    """A child that does not come back to `receive` within `stuck_after_s` is ended by the kernel, and restarted.

    That needs no Python to run, so it also ends one that hangs in a camera's driver, with or without a daemon.
    """

    def __init__(self, kind: Any, stuck_after_s: int) -> None:
        logging.basicConfig(format="%(message)s", level=logging.INFO)
        self._channel = Channel(socket.socket(fileno=int(sys.argv[1])), kind)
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
