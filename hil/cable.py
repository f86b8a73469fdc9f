"""The USB cable and the host's serial driver: a delay that varies, and the damage of a noisy line."""

import random
from collections import deque

from hil.board import VirtualBoard

USUAL_DELAY_NS = 400_000  # the mean, on top of the board's own latency
STALL_SHARE, STALL_NS = 0.01, 5_000_000


class Cable:
    """`damage` is the share of bytes that go wrong, either way. Nothing passes while it is not `plugged`."""

    def __init__(self, board: VirtualBoard, seed: int) -> None:
        self.plugged = True
        self.damage = 0.0
        self._board = board
        self._random = random.Random(seed)
        self._in_flight: deque[tuple[int, bytes]] = deque()
        self._heard: deque[bytes] = deque(maxlen=20)

    def write(self, data: bytes, rig_ns: int) -> None:
        if not data or not self.plugged:
            return
        delay_ns = self._random.expovariate(1 / USUAL_DELAY_NS)
        if self._random.random() < STALL_SHARE:
            delay_ns += self._random.uniform(0, STALL_NS)
        self._heard.append(data)
        if self._random.random() < self.damage:
            data += self._random.choice(self._heard)  # old bytes, given again
        after_ns = self._in_flight[-1][0] if self._in_flight else 0
        self._in_flight.append((max(after_ns, rig_ns + round(delay_ns)), self._damaged(data)))

    def advance(self, rig_ns: int) -> None:
        while self._in_flight and self._in_flight[0][0] <= rig_ns:
            arrival_ns, data = self._in_flight.popleft()
            if self.plugged:
                self._board.write(data, arrival_ns)
        self._board.advance(rig_ns)

    def read(self, rig_ns: int) -> bytes:
        self.advance(rig_ns)
        data = self._board.read(rig_ns)
        return self._damaged(data) if self.plugged else b""

    def _damaged(self, data: bytes) -> bytes:
        if not self.damage:
            return data
        heard = bytearray()
        for byte in data:
            if self._random.random() >= self.damage:
                heard.append(byte)
            else:
                flipped, stray = byte ^ 1 << self._random.randrange(8), self._random.randrange(256)
                heard += bytes(self._random.choice([[flipped], [stray], [byte, stray], []]))
        return bytes(heard)
