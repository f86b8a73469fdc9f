"""A GPIO header across a local socket, so that a simulated rig can be wired to an unchanged `weedctl run`.

The daemon's config names the driver `hil`, and the socket's path as `gpio.chip`.
"""

import select
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import astuple

from weedctl.config.schema.devices import Gpio
from weedctl.devices.gpio.encoder import FORWARD_LEVELS
from weedctl.devices.lines import Edge, Wiring

_CHANGE = struct.Struct("<qqB?")  # an Edge; its number is 0 on a line that is not the encoder's
_PACKET_CHANGES = 256


class OutputChange(NamedTuple):
    host_ns: int
    line: int
    high: bool


def _send(connection: socket.socket, changes: Sequence[Edge]) -> None:
    """Like the kernel's buffer, a full socket loses edges, and their numbers show it."""
    for at in range(0, len(changes), _PACKET_CHANGES):
        with suppress(BlockingIOError):
            connection.send(b"".join(_CHANGE.pack(*astuple(change)) for change in changes[at : at + _PACKET_CHANGES]))


def _receive(connection: socket.socket) -> list[Edge]:
    changes: list[Edge] = []
    with suppress(BlockingIOError):
        while packet := connection.recv(_PACKET_CHANGES * _CHANGE.size):
            changes += starmap(Edge, _CHANGE.iter_unpack(packet))
        if not changes:
            raise OSError("the simulated rig has gone")
    return changes


class SocketLines:
    """The daemon's end: a GPIO driver."""

    def __init__(self, wiring: Wiring) -> None:
        self._levels = dict.fromkeys(wiring.watched + wiring.inputs, True)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        try:
            self._socket.connect(wiring.chip or "")
        except OSError as error:
            self._socket.close()
            raise OSError(f"no simulated rig listens at {wiring.chip}") from error
        self._arrivals = select.poll()
        self._arrivals.register(self._socket, select.POLLIN)

    def read_edges(self) -> list[Edge]:
        if not self._arrivals.poll(0):  # as the driver for libgpiod asks before it reads
            return []
        changes = _receive(self._socket)
        self._levels.update((change.line, bool(change.high)) for change in changes)
        return [change for change in changes if change.number]

    def is_high(self, line: int) -> bool:
        return self._levels[line]

    def set_level(self, line: int, high: bool) -> None:
        _send(self._socket, [Edge(0, time.monotonic_ns(), line, high)])

    def close(self) -> None:
        self._socket.close()


class VirtualHeader:
    """The rig's end. It serves one daemon after another, and never waits. Times are `time.monotonic_ns()`."""

    def __init__(self, path: Path, gpio: Gpio) -> None:
        self._path, self._gpio = path, gpio
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._listener.bind(str(path))
        self._listener.listen()
        self._daemon: socket.socket | None = None
        self._contacts = {} if gpio.lift_line is None else {gpio.lift_line: False}
        self._levels: dict[int, bool] = {}
        self._number = 0

    def fileno(self) -> int:
        """Readable when `outputs` has work. It changes as daemons come and go."""
        return (self._daemon or self._listener).fileno()

    def outputs(self) -> list[OutputChange]:
        """Changes of the trigger, lamp and buzzer lines. Call it every few ms: it also accepts connections."""
        if not self._daemon:
            try:
                self._daemon = self._listener.accept()[0]
            except BlockingIOError:
                return []
            self._daemon.setblocking(False)
            self._levels, self._number = {}, 0
            for line, high in self._contacts.items():
                self._set_contact(line, high)
        try:
            return [OutputChange(change.host_ns, change.line, bool(change.high)) for change in _receive(self._daemon)]
        except OSError:
            self._daemon.close()
            self._daemon = None
            return []

    def turn(self, edges_ns: Sequence[int], steps: Sequence[int]) -> None:
        """The wheel made these steps of +1 or -1, at times now past."""
        gpio, edges = self._gpio, []
        for host_ns, step in zip(edges_ns, steps, strict=True):
            a_high = self._levels.get(gpio.encoder_a_line, True)
            if gpio.encoder_b_line is None:
                assert gpio.reverse_line is not None
                levels = {gpio.reverse_line: step < 0, gpio.encoder_a_line: not a_high}
            else:
                phase = FORWARD_LEVELS.index((a_high, self._levels.get(gpio.encoder_b_line, True))) + step
                levels = dict(zip((gpio.encoder_a_line, gpio.encoder_b_line), FORWARD_LEVELS[phase % 4], strict=True))
            for line, high in levels.items():
                if high != self._levels.get(line, True):
                    self._levels[line] = high
                    self._number += 1
                    edges.append(Edge(self._number, int(host_ns), line, bool(high)))
        self._tell(edges)

    def press(self, pressed: bool) -> None:
        self._set_contact(self._gpio.arm_button_line, not pressed)

    def lift(self, lifted: bool) -> None:
        self._set_contact(self._gpio.lift_line, lifted)

    def close(self) -> None:
        if self._daemon:
            self._daemon.close()
        self._listener.close()
        self._path.unlink(missing_ok=True)

    def _set_contact(self, line: int | None, high: bool) -> None:
        if line is not None:
            self._contacts[line] = high
            self._tell([Edge(0, time.monotonic_ns(), line, high)])

    def _tell(self, changes: Sequence[Edge]) -> None:
        if self._daemon:
            with suppress(OSError):  # `outputs` will find that it has gone
                _send(self._daemon, changes)
