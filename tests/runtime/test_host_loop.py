"""What the host loop adds to the controller: requests, the backlog of frames, and rest."""

from itertools import pairwise
from unittest.mock import patch

import pytest

from tests.runtime.bench import MS, Bench
from weedctl.messages.events import Arm, ArmButton, BoardLost, Disarm, GroundClassified, Tick
from weedctl.messages.perception import Frame, NewField, SetSensitivity
from weedctl.messages.plugins import Note, Problem


class Page:
    def __init__(self, is_open=False):
        self.seen, self.status, self._is_open = [], None, is_open

    def observe(self, host_ns, message):
        self.seen.append(message)

    def wants_pixels(self, frame):
        return self._is_open

    def show(self, host_ns, status):
        self.status = status


def parked(profile):
    profile.hold(60)


def tick_periods_ms(bench, from_s, to_s):
    times_ns = [host_ns for host_ns, _ in bench.told(Tick) if from_s < host_ns / 1e9 < to_s]
    return {round((after - before) / (10 * MS)) * 10 for before, after in pairwise(times_ns)}


def test_a_plugin_can_arm_leave_a_note_and_raise_a_problem():
    bench, page = Bench(parked), Page()
    bench.host.plugins.append(page)
    for request in (Arm(0), Note("job", {"field": "North"}), Problem("record", "The disk is full.")):
        bench.host.submit(request)
    bench.host.step()
    assert Arm(bench.host.host_ns) in page.seen
    assert Note("job", {"field": "North"}) in page.seen
    assert page.status.armed
    assert page.status.problems["record"] == "The disk is full."


@pytest.mark.parametrize(("age_ms", "arms"), [(0, True), (499, True), (501, False), (-1, False)])
def test_only_a_fresh_request_arms_and_any_disarms(age_ms, arms):
    bench = Bench(parked)
    bench.run(1)
    loop, host_ns = bench.host.loop, bench.host.host_ns
    loop.submit(Arm(host_ns - age_ms * MS))
    assert loop.status().armed == arms
    loop.submit(Disarm(0))
    assert not loop.status().armed


def test_it_rests_once_the_wheel_has_stood_and_the_first_edge_wakes_it():
    bench = Bench(lambda profile: profile.hold(7).change(1, 1).hold(5))
    bench.run(10)
    assert tick_periods_ms(bench, 0, 2) == {10}
    assert tick_periods_ms(bench, 2.5, 8) == {360}
    assert tick_periods_ms(bench, 8.15, 10) == {10}
    resting = [frame.camera for host_ns, frame in bench.told(Frame) if 3 < host_ns / 1e9 < 8]
    assert 4 <= resting.count("crop") <= 5
    assert 2 <= resting.count("row") <= 3


def test_a_resting_loop_keeps_its_board_and_follows_a_long_press_and_shows_it_at_once():
    bench, page = Bench(parked), Page()
    bench.host.plugins.append(page)
    for pressed, seconds in ((False, 3), (True, 3), (False, 0.13)):
        bench.host.loop.deliver(ArmButton(bench.host.host_ns, pressed))
        bench.run(seconds)
    assert page.status.armed
    assert not [lost for host_ns, lost in bench.told(BoardLost) if host_ns > 1e9]


def test_a_short_stall_at_rest_does_not_cancel_a_long_press():
    bench = Bench(parked)
    for pressed in (False, True):
        bench.host.loop.deliver(ArmButton(bench.host.host_ns, pressed))
        bench.run(3)
    for ran_s in (0.02, 0.06, 0.1, 0.14):
        with patch.object(bench.host.loop, "tick"):
            bench.run(0.12)
        bench.run(ran_s + 0.04)
    bench.host.loop.deliver(ArmButton(bench.host.host_ns, False))
    assert bench.host.loop.status().armed


def test_an_open_page_keeps_it_awake():
    bench = Bench(parked)
    bench.host.plugins.append(Page(is_open=True))
    bench.run(5)
    assert tick_periods_ms(bench, 0, 5) == {10}


def test_slow_perception_gets_the_newest_frames_and_never_falls_further_behind():
    slow = ["timing.perception_ms=350", "speed.max_m_s=0.5"]
    bench = Bench(lambda profile: profile.change(4, 2).hold(10), truths=slow)
    bench.run(12)
    ages_ms = [(host_ns - frame.exposed_ns) / MS for host_ns, frame in bench.told(Frame) if frame.camera == "crop"]
    assert 350 < max(ages_ms[-20:]) < 350 + 125 + 20  # by then at full speed, with a frame every 125 ms


def test_a_restarted_perception_is_told_the_sensitivity_and_nothing_else_that_it_missed():
    bench = Bench(parked)
    bench.run(0.1)
    loop = bench.host.loop
    loop.perception_stopped()
    loop.submit(SetSensitivity("careful"))
    loop.submit(NewField())
    bench.run(1)
    assert not bench.told(SetSensitivity | NewField | Frame)
    loop.perception_started()
    bench.run(0.1)
    assert [request for _, request in bench.told(SetSensitivity | NewField)] == [SetSensitivity("careful")]


@pytest.mark.parametrize(("planning_ms", "waits"), [(1, False), (8, True)])
def test_a_frame_that_is_slow_to_plan_waits_for_the_valves_states(planning_ms, waits):
    def drive(profile):
        profile.change(2, 2).hold(10)

    bench, delays_ms = Bench(drive), []
    host, tick = bench.host, bench.host.loop.tick

    def timed_tick(requests):
        host.started_ns = host.host_ns
        tick(requests)

    def take_time(host_ns, message):
        if isinstance(message, GroundClassified):
            host.host_ns += planning_ms * MS
        elif isinstance(message, Tick):
            delays_ms.append((host_ns - host.started_ns) / MS)

    host.loop.tick = timed_tick
    host.observers.append(take_time)
    bench.run(1.5)
    delays_ms.clear()
    planned = len(bench.told(GroundClassified))
    bench.run(2)
    assert len(bench.told(GroundClassified)) >= planned + 7
    assert max(delays_ms) == (0 if waits else planning_ms)
