"""Hands the configured field boundary to the controller, and again whenever its file changes."""

import threading
from pathlib import Path

from weedctl.config.boundary import read_boundary
from weedctl.errors import InputError
from weedctl.events import SetBoundary
from weedctl.side import Ask, Problem

LOOK_EVERY_S = 2.0


class BoundaryWatch:
    """While the file cannot be read the controller has no boundary, and so stays dry."""

    def __init__(self, path: Path, ask: Ask) -> None:
        self._path, self._ask = path, ask
        self._is_closed = threading.Event()
        threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()

    def _work(self) -> None:
        seen: object = "nothing yet"
        while not self._is_closed.is_set():
            try:
                found = self._path.stat()
                stamp = found.st_ino, found.st_ctime_ns, found.st_size
            except OSError:
                stamp = None
            if stamp != seen:
                seen = stamp
                self._hand_over()
            self._is_closed.wait(LOOK_EVERY_S)

    def _hand_over(self) -> None:
        try:
            polygons, problem = read_boundary(self._path), None
        except InputError as error:
            polygons, problem = (), f"{error} Nothing is sprayed until it is mended."
        self._ask(SetBoundary(0, polygons))
        self._ask(Problem("boundary", problem))
