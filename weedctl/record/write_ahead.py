"""The last moments of the spray record, kept where a power cut leaves them.

Adding to a file makes the file system commit its journal, which on an SD card is slow and wears it, so the record is
synced only now and then. In between, each step of the spraying overwrites one block of a small file of fixed size. That
needs no journal, and a write that is torn spoils only its own block.
"""

import logging
import os
import struct
import threading
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec

from weedctl.files import put_file
from weedctl.messages import codec
from weedctl.messages.base import Message
from weedctl.messages.commands import Shot, SpraySoFar, StateChanged, Stretch
from weedctl.record.format import Batch
from weedctl.record.packed_shots import unpacked

BLOCK_BYTES, FILE_BYTES = 4096, 1 << 19  # six seconds of one row, by when the record has them
MARK = b"wdc1"  # with the format's version
PREFIX = struct.Struct("<4sII")  # the mark, and the length and checksum of what follows
MOST_WAITING_STEPS = 100

log = logging.getLogger(__name__)


class Step(msgspec.Struct, frozen=True):
    """What one batch of the record has gained since the step before, and what is not yet in any."""

    host_ns: int
    gained: Batch
    so_far: SpraySoFar


_steps = codec.decoder(list[Step])


class WriteAhead:
    """Writes on a thread of its own. A slow disk is given all the waiting steps at once."""

    def __init__(self, find_path: Callable[[], Path]) -> None:
        self._find_path = find_path
        self._path: Path | None = None
        self._waiting: deque[Step] = deque(maxlen=MOST_WAITING_STEPS)
        self._is_due = threading.Event()
        self._is_closing = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, step: Step) -> None:
        self._waiting.append(step)
        self._is_due.set()

    def close(self, wait_s: float, *, is_needed: bool) -> None:
        self._is_closing = True
        self._is_due.set()
        self._thread.join(wait_s)
        if self._path and not is_needed:
            with suppress(OSError):
                self._path.unlink()

    def _work(self) -> None:
        self._is_due.wait()
        if not self._waiting:  # it is closed, and nothing was sprayed
            return
        try:
            self._path = self._find_path()
            put_file(self._path, bytes(FILE_BYTES))  # real zeros, since filling a hole needs the journal too
            with self._path.open("r+b") as file:
                for blocks in self._blocks():
                    if file.tell() + len(blocks) > FILE_BYTES:
                        file.seek(0)
                    file.write(blocks)
                    file.flush()
                    os.fdatasync(file.fileno())
        except OSError as error:
            log.warning("A power cut would now take up to 2 s from the record: %s", error)

    def _blocks(self) -> Iterator[bytes]:
        is_last = False
        while not is_last:
            self._is_due.wait()
            self._is_due.clear()
            is_last = self._is_closing
            if steps := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                plain = codec.encode(steps)
                body = zlib.compress(plain, 0 if len(plain) < BLOCK_BYTES // 2 else 1)  # either fills a whole block
                data = PREFIX.pack(MARK, len(body), zlib.crc32(body)) + body
                yield data + bytes(-len(data) % BLOCK_BYTES)


def still_open(so_far: SpraySoFar, later: Iterable[Message]) -> Iterator[Shot | Stretch]:
    """Its records, less what has been recorded since."""
    shots, ends_mm, stopped = set(), {}, set()
    for message in later:
        if isinstance(message, Shot):
            shots.add((message.unit, message.nozzle, message.odo_mm))
        elif isinstance(message, Stretch):
            ends_mm[message.unit] = message.end_mm
        elif isinstance(message, StateChanged):  # a unit that stops records all that it had open
            stopped.add(message.unit)
    for record in (record for record in so_far.records if record.unit not in stopped):
        if isinstance(record, Shot):
            if (record.unit, record.nozzle, record.odo_mm) not in shots:
                yield record
        elif (start_mm := ends_mm.get(record.unit, record.start_mm)) < record.end_mm:
            yield msgspec.structs.replace(record, start_mm=max(start_mm, record.start_mm))


def unsaved_batches(path: Path, saved: Batch) -> list[tuple[int, Batch]]:
    """Those that follow the last one in a record that was cut off, each with its time."""
    steps = [step for step in _read(path) if step.gained.run == saved.run and step.gained.number >= saved.number]
    steps.sort(key=lambda step: (step.gained.number, step.host_ns))
    gained = [
        Batch(saved.run, number, [entry for step in own for entry in step.gained.entries])
        for number, own in groupby(steps, lambda step: step.gained.number)
        if number > saved.number
    ]
    # They do not follow on where the log is still being written, and the daemon has gone ahead of its reader.
    if not steps or [batch.number - saved.number for batch in gained] != list(range(1, len(gained) + 1)):
        return []
    last = steps[-1]
    # A recorder that closes saves the open records themselves, at the time of its last step.
    later = (
        message
        for host_ns, message in unpacked(saved.entries)
        if host_ns > last.host_ns or (host_ns == last.host_ns and not isinstance(message, StateChanged))
    )
    ending = Batch(saved.run, saved.number + len(gained) + 1, [])
    ending.entries.extend((last.host_ns, record) for record in still_open(last.so_far, later))
    return [(last.host_ns, batch) for batch in (*gained, ending)]


def _read(path: Path) -> Iterator[Step]:
    try:
        with path.open("rb") as file:
            data = file.read(4 * FILE_BYTES)  # a field's outline can make it longer
    except OSError:
        return
    for at in range(0, len(data) - PREFIX.size, BLOCK_BYTES):
        mark, length, checksum = PREFIX.unpack_from(data, at)
        if mark == MARK and zlib.crc32(body := data[at + PREFIX.size : at + PREFIX.size + length]) == checksum:
            with suppress(zlib.error, msgspec.DecodeError):
                yield from _steps.decode(zlib.decompressobj().decompress(body, 32 * FILE_BYTES))
