import random

import pytest
from msgspec.structs import replace

from weedctl.devices.gpio.encoder import FORWARD_LEVELS, Encoder
from weedctl.devices.lines import Edge

A, B = 17, 27
MS = 1_000_000


def wheel(steps, period_ns=MS // 2, knows_levels=True):
    """The edges of a quadrature encoder that starts with both channels low."""
    edges, phase = [], 0
    for number, step in enumerate(steps, 1):
        before, phase = FORWARD_LEVELS[phase], (phase + step) % 4
        channel = before[0] == FORWARD_LEVELS[phase][0]
        high = FORWARD_LEVELS[phase][channel] if knows_levels else None
        edges.append(Edge(number, number * period_ns, B if channel else A, high))
    return edges


def renumbered(edges):
    """As when the kernel itself never saw the missing edges."""
    return [replace(edge, number=number) for number, edge in enumerate(edges, 1)]


class Count:
    def __init__(self, edges, quadrature=True, batch=20):
        self.encoder = Encoder(A, B, quadrature)
        self.encoder.settle({A: False, B: False})
        self.steps, self.times, self.lost, self.doubted = [], [], 0, False
        for at in range(0, len(edges), batch):
            self.feed(edges[at : at + batch], edges[at : at + batch][-1].host_ns + MS // 10)
        self.feed([], edges[-1].host_ns + 10 * MS)

    def feed(self, edges, host_ns):
        batch, miscounted = self.encoder.decode(edges, host_ns)
        self.doubted |= miscounted
        if batch:
            self.steps += batch.steps
            self.times += batch.edges_ns
            self.lost += batch.lost


@pytest.mark.parametrize("knows_levels", [True, False])
def test_every_step_is_counted_with_its_direction_and_time(knows_levels):
    steps = [1] * 50 + [-1] * 30 + [1, -1] * 20 + [1] * 7
    edges = wheel(steps, 20 * MS, knows_levels)
    count = Count(edges)
    assert (count.steps, count.lost, count.doubted) == (steps, 0, False)
    assert count.times == [edge.host_ns for edge in edges]


def test_a_parked_wheel_rocking_on_an_edge_goes_nowhere():
    count = Count(wheel([1, -1] * 500, MS // 10))
    assert (sum(count.steps), count.doubted) == (0, False)


def test_a_spike_at_speed_costs_no_distance_and_no_doubt():
    count = Count(wheel([1] * 20 + [-1, 1] + [1] * 20))
    assert (sum(count.steps), count.doubted) == (40, False)


@pytest.mark.parametrize("batch", [1, 7, 100])
def test_edges_that_overtake_each_other_are_put_back_in_order(batch):
    edges = wheel([1] * 100)
    for at in range(4, 96, 5):
        edges[at], edges[at + 1] = edges[at + 1], edges[at]
    count = Count(edges, batch=batch)
    assert (count.steps, count.lost) == ([1] * 100, 0)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("lost", [1, 2, 3, 4, 401])
def test_an_overflow_at_a_steady_pace_is_corrected_and_counted(lost, direction):
    edges = wheel([direction] * 600)
    del edges[50 : 50 + lost]
    count = Count(edges)
    assert (sum(count.steps), count.lost, count.doubted) == (600 * direction, lost, False)


def test_an_overflow_long_enough_to_hide_a_reversal_is_owned_up_to():
    edges = wheel([1] * 500 + [-1] * 400 + [1] * 500)
    del edges[100:1300]
    count = Count(edges)
    assert count.doubted
    assert count.lost >= 1200
    assert count.steps[-50:] == [1] * 50


@pytest.mark.parametrize("seed", range(50))
def test_edges_that_the_kernel_missed_never_pass_for_distance(seed):
    """A line that changes twice before its interrupt is served gives one event, with the level it has by then."""
    edges = wheel([1] * 100)
    at = random.Random(seed).randrange(10, 80)
    edges[at] = replace(edges[at], high=edges[at + 2].high)
    del edges[at + 2]
    count = Count(renumbered(edges))
    assert count.lost
    assert count.doubted or sum(count.steps) == 100


def test_a_driver_without_levels_is_blind_from_a_missed_edge_until_the_wheel_rests():
    edges = wheel([1] * 100, knows_levels=False)
    del edges[50]
    count = Count(renumbered(edges))
    assert count.doubted
    assert count.encoder.blind
    assert 45 < sum(count.steps) <= 50
    count.encoder.settle({A: False, B: False})
    assert not count.encoder.blind


def test_levels_that_differ_at_rest_show_a_miscount():
    count = Count(wheel([1] * 8))
    count.encoder.settle({A: True, B: False})
    count.feed([], 1000 * MS)
    assert (count.lost, count.doubted) == (1, True)


def test_one_channel_takes_its_direction_from_the_reverse_input():
    changes = [(A, n % 2 == 0) for n in range(10)] + [(B, True)] + [(A, n % 2 == 0) for n in range(4)]
    count = Count([Edge(n, n * MS, *change) for n, change in enumerate(changes, 1)], quadrature=False)
    assert count.steps == [1] * 10 + [-1] * 4


@pytest.mark.parametrize("seen_by_kernel", [True, False])
def test_one_channel_makes_good_a_lost_edge(seen_by_kernel):
    edges = [Edge(n, n * MS, A, n % 2 == 1) for n in range(1, 41) if n != 20]
    count = Count(edges if seen_by_kernel else renumbered(edges), quadrature=False)
    assert (sum(count.steps), count.lost, count.doubted) == (40, 1, False)
