"""Writes one MCAP file so that whatever has reached the disk is the start of a valid one."""

import io
import os
import platform
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec
from mcap.writer import IndexType, Writer

from weedctl.config.settings import Settings
from weedctl.record import foxglove
from weedctl.record.format import INPUTS, NAME, RECORD, TOPICS, VERSION, Header


class Disk(Protocol):
    """An open file."""

    def write(self, data: bytearray, /) -> int | None: ...
    def fileno(self) -> int: ...
    def close(self) -> None: ...


def new_header(settings: Settings, *, as_published: bool = False, simulated: bool = False) -> Header:
    return Header(
        version=str(VERSION),
        log=uuid.uuid4().hex,
        settings=settings.model_dump_json(),
        processor=platform.machine(),
        methods="as-published" if as_published else "guarded",
        rig="simulated" if simulated else "real",
    )


def create(path: Path) -> Disk:
    """Never over another file. The name is made to outlast a power cut too."""
    file = path.open("xb", buffering=0)
    for folder in (path.parent, path.parent.parent):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return file


class Unwritten(io.BufferedIOBase):
    """Takes the library's output, so that a disk that fails never leaves it halfway through a record."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._size = 0

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self.data += data
        self._size += len(data)
        return len(data)

    def tell(self) -> int:
        return self._size


class LogFile:
    """`add` never touches the disk. After an OSError, the next write goes on from where that one stopped."""

    def __init__(self, open_disk: Callable[[], Disk], header: Header, *, indexed: bool) -> None:
        """A viewer needs the index of a large file. It is held in memory until the end."""
        self._open_disk = open_disk
        self._disk: Disk | None = None
        self._unwritten = Unwritten()
        self._is_finished = False
        self._synced_bytes = 0
        indexes = IndexType.ALL if indexed else IndexType.NONE
        self._writer = writer = Writer(self._unwritten, index_types=indexes)  # type: ignore[arg-type]
        self._end_chunk: Callable[[], None] = writer.flush
        writer.start(library=NAME)
        writer.add_metadata(NAME, msgspec.structs.asdict(header))
        for topic in TOPICS:
            if kind := foxglove.KINDS.get(topic):
                name, schema = foxglove.schema(kind)
                writer.register_channel(topic, "json", writer.register_schema(name, "jsonschema", schema))
            else:
                writer.register_channel(topic, "msgpack", 0)

    @property
    def size_bytes(self) -> int:
        return self._unwritten.tell()

    def add(self, topic: str, host_ns: int, data: bytes) -> None:
        is_batch = topic in (RECORD, INPUTS)  # each has a chunk to itself, to be read without unpacking pictures
        if is_batch:
            self._end_chunk()
        self._writer.add_message(TOPICS.index(topic) + 1, host_ns, data, host_ns)
        if is_batch:
            self._end_chunk()

    def hand_over(self) -> None:
        """Gives the finished chunks to the operating system."""
        while data := self._unwritten.data:
            self._disk = self._disk or self._open_disk()
            del data[: self._disk.write(data)]

    def write_out(self) -> None:
        """All that was added is on the disk itself when this returns."""
        self._end_chunk()
        self.hand_over()
        if self._disk and self._synced_bytes < self.size_bytes:
            os.fdatasync(self._disk.fileno())
            self._synced_bytes = self.size_bytes

    def close(self) -> None:
        if not self._is_finished:
            self._is_finished = True
            self._writer.finish()  # type: ignore[no-untyped-call]
        self.write_out()
        if self._disk:
            self._disk.close()
