"""Messages on their way to a disk that may be slow or full. Whoever offers them never waits."""

import threading
from collections import deque
from collections.abc import Callable

from weedctl.record.log_file import LogFile

CLOSING_S = 2.0


class Spool:
    """`new_file` is called again each time that a file has passed `file_bytes`."""

    def __init__(self, new_file: Callable[[], LogFile], file_bytes: float = float("inf")) -> None:
        self.problem: str | None = None
        """Why the disk takes nothing just now."""
        self.is_shut = False
        """Set it to refuse all offers, and so leave the disk to what matters more."""
        self._new_file, self._file_bytes = new_file, file_bytes
        self._file: LogFile | None = None
        self._waiting: deque[tuple[str, int, bytes]] = deque()
        self._offered_bytes = self._taken_bytes = 0  # each has one thread that writes it

    def offer(self, topic: str, host_ns: int, data: bytes, room_bytes: int) -> bool:
        """Refused if more than `room_bytes` is waiting already."""
        if self.is_shut or self._offered_bytes - self._taken_bytes > room_bytes:
            return False
        self._offered_bytes += len(data)
        self._waiting.append((topic, host_ns, data))
        return True

    def flush(self) -> None:
        self._drain(is_last=False)

    def close(self) -> None:
        self._drain(is_last=True)

    def _drain(self, *, is_last: bool) -> None:
        try:
            if self._file:
                self._file.write_out()  # nothing more is taken on while this fails
            if self._file and self._file.size_bytes > self._file_bytes:
                self._file.close()
                self._file = None
            if self._waiting:
                self._file = self._file or self._new_file()
                self._take(self._file)
            if self._file and is_last:
                self._file.close()
        except OSError as error:
            self.problem = error.strerror or str(error)
        else:
            self.problem = None

    def _take(self, file: LogFile) -> None:
        for _ in range(len(self._waiting)):
            topic, host_ns, data = self._waiting.popleft()
            file.add(topic, host_ns, data)
            self._taken_bytes += len(data)
        file.write_out()


class BackgroundSpool(Spool):
    """Packs and writes on a thread of its own."""

    def __init__(self, new_file: Callable[[], LogFile], file_bytes: float = float("inf")) -> None:
        super().__init__(new_file, file_bytes)
        self._is_due = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def flush(self) -> None:
        self._is_due.set()

    def close(self) -> None:
        self._is_closing = True
        self._is_due.set()
        self._thread.join(CLOSING_S)

    def _work(self) -> None:
        is_last = False
        while not is_last:
            self._is_due.wait()
            self._is_due.clear()
            is_last = self._is_closing
            self._drain(is_last=is_last)
