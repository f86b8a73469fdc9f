"""Edges on the encoder's lines to steps of the wheel, with no I/O. A count that may be wrong is reported."""

from collections import deque

from weedctl.devices.lines import Edge
from weedctl.messages.events import EncoderEdges

FORWARD_LEVELS = ((False, False), (True, False), (True, True), (False, True))
"""Channels A and B through one cycle, driving forward."""

REORDER_NS = 3_000_000  # the kernel serves each line from a thread of its own, so edges can overtake
LONGEST_BRIDGE_NS = 250_000_000  # too short to stop, back up and regain the same pace
ROLLING_NS = 5_000_000  # with edges closer than this, a wheel cannot turn round within a few of them
RUN_STEPS = 5


class Encoder:
    """Channel A, with channel B or else a reverse input that is high in reverse."""

    def __init__(self, a_line: int, other_line: int, quadrature: bool) -> None:
        self._a_line, self._other_line, self._quadrature = a_line, other_line, quadrature
        self._levels: dict[int, bool | None] = {a_line: None, other_line: None}
        self._number = self._lost = self._against = 0
        self._stamped_ns = 0
        self._early: list[Edge] = []
        self._run_ns: deque[int] = deque(maxlen=RUN_STEPS)  # the latest steps that went the same way
        self._direction = 0
        self._repeated = False
        self._steps: dict[int, int] = {}  # by their times
        self._miscounted = False
        self.blind = True
        """The lines' levels are not known, so nothing is counted. A driver without levels stays so until `settle`."""

    def decode(self, edges: list[Edge], host_ns: int) -> tuple[EncoderEdges | None, bool]:
        """The new steps, and whether distance has been lost that could not be corrected."""
        if not (edges or self._early or self._lost or self._miscounted):
            return None, False
        waiting, self._early = sorted(self._early + edges), []
        for index, edge in enumerate(waiting):
            missed = edge.number - self._number - 1
            if missed > 0 and host_ns - edge.host_ns < REORDER_NS:
                self._early = waiting[index:]
                break
            if missed >= 0:  # else it comes after it was given up
                self._number = edge.number
                self._take(edge, missed)
        batch = None
        if self._steps or self._lost:
            times, steps = tuple(self._steps), tuple(self._steps.values())
            batch = EncoderEdges(max(host_ns, self._stamped_ns), times, steps, self._lost)
        miscounted = self._miscounted
        self._steps, self._lost, self._miscounted = {}, 0, False
        return batch, miscounted

    def settle(self, levels: dict[int, bool]) -> None:
        """The lines' true levels, read while no edge was under way."""
        wrong = sum(self._levels[line] not in (None, high) for line, high in levels.items())
        self._lost += wrong
        self._miscounted |= wrong > 0
        self._levels, self.blind = dict(levels), False

    def _take(self, edge: Edge, missed: int) -> None:
        self._lost += missed
        if missed and self._bridge(edge, missed + 1):
            return
        if missed:
            self.give_up()
        before = self._levels[edge.line]
        high = edge.high if edge.high is not None or before is None else not before
        self._levels[edge.line] = high
        if self.blind:
            self._lost += 1
            self.blind = None in self._levels.values()
        elif high == before:
            self._repeat(edge)
        elif self._quadrature:
            differ = self._levels[self._a_line] != self._levels[self._other_line]
            self._step(edge.host_ns, 1 if differ == (edge.line == self._a_line) else -1)
        elif edge.line == self._a_line:
            self._count(edge.host_ns, -1 if self._levels[self._other_line] else 1)

    def _period_ns(self) -> float:
        """The time between steps over the last whole cycle, or 0 where the wheel has not run that far one way."""
        run_ns = self._run_ns
        return (run_ns[-1] - run_ns[0]) / (RUN_STEPS - 1) if len(run_ns) == RUN_STEPS else 0

    def _bridge(self, edge: Edge, count: int) -> bool:
        """Counts lost edges as travel if the wheel kept its pace, and this edge is the one that would then come."""
        period_ns = self._period_ns()
        if self.blind or not period_ns or edge.high is None:
            return False
        gap_ns = edge.host_ns - self._run_ns[-1]
        if gap_ns > LONGEST_BRIDGE_NS or not 0.75 < gap_ns / (count * period_ns) < 1.33:
            return False
        was = (bool(self._levels[self._a_line]), bool(self._levels[self._other_line]))
        if self._quadrature:
            phase = FORWARD_LEVELS.index(was) + count * self._direction
            before, now = FORWARD_LEVELS[(phase - self._direction) % 4], FORWARD_LEVELS[phase % 4]
        else:
            before, now = (was[0] ^ (count % 2 == 0), was[1]), (was[0] ^ (count % 2 == 1), was[1])
        channel = edge.line != self._a_line
        if before[channel] == now[channel] or now[channel] != edge.high:
            return False
        self._levels = {self._a_line: now[0], self._other_line: now[1]}
        self._count(edge.host_ns, count * self._direction)
        return True

    def _repeat(self, edge: Edge) -> None:
        """A line changed twice before the kernel looked: a spike of noise, or a whole pulse gone by."""
        self._lost += 1
        if self._quadrature:
            self._repeated = True
        elif edge.line == self._a_line:
            self._bridge(edge, 2)

    def _step(self, host_ns: int, step: int) -> None:
        """Missed edges look like a step backward. Noise does too, but it takes the step back at once."""
        if step != self._direction:
            rolling = 0 < self._period_ns() < ROLLING_NS and host_ns - self._run_ns[-1] < 2 * ROLLING_NS
            self._against = int(rolling)
        elif self._against:
            self._against = 2 if host_ns - self._stamped_ns < ROLLING_NS else 0
        if self._against + self._repeated > 1:
            self._lost += 1
            self.give_up()
        else:
            self._count(host_ns, step)
        self._repeated = False

    def _count(self, host_ns: int, steps: int) -> None:
        direction = 1 if steps > 0 else -1
        if steps != self._direction:
            self._run_ns.clear()
        self._direction = direction
        self._stamped_ns = stamped_ns = host_ns if host_ns > self._stamped_ns else self._stamped_ns + 1
        self._run_ns.append(stamped_ns)
        self._steps[stamped_ns] = steps

    def give_up(self) -> None:
        self._miscounted = self.blind = True
        self._levels = dict.fromkeys(self._levels)
        self._run_ns.clear()
        self._against = 0
