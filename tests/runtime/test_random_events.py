"""Seeded random orders of requests, faults, frames and driving, with the promises checked at the pins.

What was allowed is worked out here from what was sent, and never from the controller's own state.
"""

import random
from bisect import bisect_right
from itertools import pairwise

import pytest

from hil.devices.faults import Fault
from tests.runtime.bench import CROP_MM, MS, PERIOD_MM, Bench
from weedctl.messages.events import Arm, Disarm, ServiceAlive, SetDryRun, StartService
from weedctl.messages.perception import Frame, NewField

SECONDS, QUICK_SEEDS = 20, 12
SHUTS_WITHIN_NS = 100 * MS
CUTS = ("host-freeze", "host-kill", "serial-unplug")


def random_drive(chance):
    def drive(profile):
        while profile.end_s < SECONDS + 1:
            profile.change(chance.choice([0.3, 1, 2, 2, 4]), chance.uniform(1, 2)).hold(chance.uniform(0.2, 2))
            if chance.random() < 0.4:
                profile.change(0, 2).hold(chance.uniform(0.1, 3))
                if chance.random() < 0.4:
                    profile.shunt(-chance.uniform(20, 1200), 0.6, 1.0).hold(0.3)

    return drive


class RandomRun:
    """`steps` holds, for each 10 ms and each request, the time and what the operator and the faults then allowed."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.bench = bench = Bench(random_drive(chance), seed)
        bench.delay_ns = lambda: chance.choices([12 * MS, chance.randrange(600 * MS), None], [20, 1, 1])[0]
        self.steps, self.restarts_ns = [], []
        bench.host.on_restart.append(lambda: self.restarts_ns.append(bench.host.host_ns))
        self._armed = self._dry_run = False
        self._routine_until_ns = self._alive_until_ns = self._fault_until_ns = 0
        bench.host.sources.append(self._requests)
        while bench.host.host_ns < SECONDS * 1e9:
            self._inject()
            bench.run(0.001)
            self._note(bench.host.host_ns)

    def _note(self, host_ns):
        faults = self.bench.rig.faults.active
        if "host-kill" in faults:
            self._armed = self._dry_run = False
        is_linked = not faults.keys() & CUTS
        may_spray = self._armed and not self._dry_run and is_linked
        self.steps.append((host_ns, may_spray, is_linked and host_ns < self._routine_until_ns))

    def _inject(self):
        rig, host_ns = self.bench.rig, self.bench.host.host_ns
        if host_ns > self._fault_until_ns:
            rig.faults.active = {}
            if self.chance.random() < 0.003:
                name = self.chance.choice(CUTS)
                rig.faults.active = {name: Fault(name, 0)}
                self._fault_until_ns = host_ns + self.chance.choice([30, 150, 700]) * MS
        rig.cable.plugged = "serial-unplug" not in rig.faults.active

    def _requests(self, host_ns):
        chance, requests = self.chance, []
        if host_ns < self._alive_until_ns:
            requests.append(ServiceAlive(host_ns))
        while chance.random() < 0.03:
            stale_ns = host_ns - chance.randrange(501 * MS, 5000 * MS)
            choices = {
                Arm(host_ns): 8,
                Arm(stale_ns): 3,
                Disarm(stale_ns): 1,
                SetDryRun(host_ns, True): 1,
                SetDryRun(host_ns, False): 4 * self._dry_run,
                StartService(host_ns, "flush", 0b1111, 2): 1,
                StartService(stale_ns, "flush", 0b1111, 2): 1,
                NewField(): 1,
            }
            requests += chance.choices(list(choices), list(choices.values()))
            match requests[-1]:
                case Arm(host_ns=asked_ns) if asked_ns == host_ns:
                    self._armed = True
                case Disarm():
                    self._armed, self._routine_until_ns, self._alive_until_ns = False, 0, 0
                case SetDryRun(dry_run=dry_run):
                    self._dry_run = dry_run
                case StartService(host_ns=asked_ns) if asked_ns == host_ns:
                    self._alive_until_ns = host_ns + chance.choice([0, 1000]) * MS
                    self._routine_until_ns = max(self._routine_until_ns, self._alive_until_ns + 1050 * MS)
            self._note(host_ns)  # what the next request takes back was allowed for an instant
        return requests

    def allowed(self, host_ns):
        """Whether spraying, and a routine, were allowed at any time in the 100 ms before."""
        first = bisect_right(self.steps, (host_ns - SHUTS_WITHIN_NS,))
        recent = self.steps[max(first - 1, 0) : bisect_right(self.steps, (host_ns + 1,))]
        return any(step[1] for step in recent), any(step[2] for step in recent)


@pytest.mark.parametrize(
    "seed", [*range(QUICK_SEEDS), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(QUICK_SEEDS, 300))]
)
def test_no_order_of_events_breaks_a_promise(seed):
    run = RandomRun(seed)
    bench, vehicle = run.bench, run.bench.vehicle
    for pins, after in pairwise(bench.pins):
        for host_ns in range(pins.host_ns, after.host_ns, 10 * MS) if pins.nozzles or pins.master else ():
            may_spray, may_serve = run.allowed(host_ns)
            speeds_m_s = [vehicle.speed_m_s(host_ns - ago_ns) for ago_ns in (0, SHUTS_WITHIN_NS)]
            assert (may_spray and max(speeds_m_s) > 0.05) or (may_serve and min(map(abs, speeds_m_s)) < 0.25)

    shots = [splash for splash in bench.splashes if not run.allowed(splash.on_ns)[1]]
    assert len(shots) > 10 or seed >= QUICK_SEEDS  # a few of the many never get armed on the move
    seen_mm = [
        vehicle.pose(frame.exposed_ns).y_mm
        for _, frame in bench.told(Frame)
        if frame.camera == "crop" and not frame.trigger.metering
    ]
    wetted_mm = {}
    for shot in shots:
        start_mm, end_mm = shot.y0_mm - 5, shot.y1_mm + 5  # the jet is 10 mm long
        crop_mm = (start_mm - CROP_MM[1]) // PERIOD_MM * PERIOD_MM + PERIOD_MM + CROP_MM[0]
        assert end_mm < crop_mm
        assert min(abs(start_mm - frame_mm) for frame_mm in seen_mm) < 400
        # The wheel alone cannot tell a restarted daemon which ground was passed before.
        lane = shot.nozzle, bisect_right(run.restarts_ns, shot.on_ns)
        assert start_mm > wetted_mm.get(lane, -1e9) - 5
        wetted_mm[lane] = end_mm
