"""The valve board's USB serial port, as a pseudo-terminal."""

import os
import tty
from contextlib import suppress
from pathlib import Path


class VirtualPort:
    """`path` is there only while it is plugged in, like a udev link."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ends: tuple[int, ...] = ()

    @property
    def descriptors(self) -> tuple[int, ...]:
        return self._ends[:1]

    def plug(self) -> None:
        if not self._ends:
            # The host's end stays open here too, or the board's would fail whenever no daemon holds it.
            self._ends = board, host = os.openpty()
            tty.setraw(host)
            os.set_blocking(board, False)
            self.path.symlink_to(os.ttyname(host))

    def unplug(self) -> None:
        if self._ends:
            self.path.unlink()
            for end in self._ends:
                os.close(end)
            self._ends = ()

    def read(self) -> bytes:
        if self._ends:
            with suppress(BlockingIOError):
                return os.read(self._ends[0], 4096)
        return b""

    def write(self, data: bytes) -> None:
        if self._ends and data:
            with suppress(BlockingIOError):
                os.write(self._ends[0], data)
