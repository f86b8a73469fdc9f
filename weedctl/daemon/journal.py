"""All that passes through the core, numbered and sent on in batches to readers that may stall."""

from collections.abc import Iterable

from weedctl.daemon.channel import Channel
from weedctl.daemon.messages import Batch, Entry, Told
from weedctl.side import Missed, Stream
from weedctl.status import Status

MOST_UNSENT_BYTES = 16 << 20  # half a minute at the reference rig's top speed


class Journal:
    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._counts: dict[Stream, int] = {"control": 0, "perception": 0}

    def add(self, stream: Stream, host_ns: int, message: Told) -> None:
        self._entries.append(Entry(stream, self._counts[stream], host_ns, message))
        self._counts[stream] += 1

    def send(self, readers: Iterable[Channel], host_ns: int, status: Status | None) -> None:
        batch, self._entries = Batch(host_ns, self._entries, status), []
        for reader in readers:
            if reader.unsent_bytes < MOST_UNSENT_BYTES:
                reader.send(batch)


class Gaps:
    """A reader's count of each stream."""

    def __init__(self) -> None:
        self._next: dict[Stream, int] = {"control": 0, "perception": 0}

    def before(self, entry: Entry) -> Missed | None:
        count, self._next[entry.stream] = entry.number - self._next[entry.stream], entry.number + 1
        return Missed(entry.stream, count) if count else None
