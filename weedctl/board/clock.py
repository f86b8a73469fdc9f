"""The board's clock as the host knows it."""

from weedctl.board.protocol import CLOCK_MASK, since

USB_LATENCY_NS = 150_000
"""Taken to be the quickest that a byte gets from the host to the firmware."""

MAX_DRIFT = 600e-6
"""Two crystals, and the 500 ppm by which NTP may slew the host's monotonic clock."""


class BoardClock:
    """Follows the quickest trips from host to board.

    Replies may lie unread for a whole tick, so half a round trip would be milliseconds out. The way out has no such
    wait, and a slow trip can only make the board's clock seem ahead. So the estimate falls at once to any quicker
    trip, and rises no faster than a clock can drift.
    """

    def __init__(self, sent_ns: int, arrival_us: int) -> None:
        self._offset_ns = arrival_us * 1000 - USB_LATENCY_NS - sent_ns
        self._observed_ns = sent_ns

    def observe(self, sent_ns: int, arrival_us: int) -> None:
        """A frame left the host at `sent_ns`, and the board's wrapping clock read `arrival_us` as it came."""
        if sent_ns > self._observed_ns:
            lag_ns = since(arrival_us, self.board_us(sent_ns + USB_LATENCY_NS) & CLOCK_MASK) * 1000
            self._offset_ns += min(lag_ns, int((sent_ns - self._observed_ns) * MAX_DRIFT))
            self._observed_ns = sent_ns

    def board_us(self, host_ns: int) -> int:
        """The board's clock at that time, not wrapped."""
        return (host_ns + self._offset_ns) // 1000
