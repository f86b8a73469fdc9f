"""Random faults, and a long day. `make soak` runs all of it."""

import os
import random
from pathlib import Path
from statistics import median

import pytest

from hil.devices.faults import KINDS, Fault
from hil.devices.gnss import Navigation
from hil.world.scenarios import SCENARIOS
from tests.hil.drive import Drive, simulation, weedy
from weedctl.messages.events import Arm
from weedctl.messages.reasons import Reason

RECOVERY_S = 1.0
NAMES = [name for name, kind in KINDS.items() if not kind.takes_a_nozzle and kind.scope != "network"]


def random_drive(seed, with_faults=True):
    chance = random.Random(seed)
    speed_m_s = chance.choice([chance.uniform(0.15, 1), chance.uniform(1, 4), chance.uniform(1, 4)])
    row_m = 12 if speed_m_s > 1 else 5
    faults = [
        Fault(name, chance.uniform(0, 700 * row_m), 10 ** chance.uniform(-2.2, 0), 10 ** chance.uniform(-1.5, 0))
        for name in chance.choices(NAMES, k=chance.randint(1, 4))
    ]
    scenario = weedy(chance.choice(["overcast", "clouds", "rough", "stop-and-go"]))
    drive = Drive(scenario, speed_m_s, row_m, seed, faults * with_faults, rearm=True)
    # With no receiver, slip cannot be told from a low camera, and drops are aimed between the two: see promise 12.
    drive.sources.append(Navigation(drive.simulation.host, drive.rig, drive.simulation.world.truth))
    return drive.run()


def clear_of_faults(drive):
    """The shots whose ground passed the nozzles neither during a fault, nor before the rig could recover from it."""
    vehicle, bar_mm, spoiled_mm = drive.vehicle, drive.simulation.world.truth.nozzles.behind_camera_mm, []
    for injection in (injection for injection in drive.injections if injection.start_ns):
        never_ns = drive.simulation.world.end_ns
        end_ns = injection.end_ns or never_ns
        if injection.kind.needs_arming:
            end_ns = next((host_ns for host_ns, _ in drive.told(Arm) if host_ns > end_ns), never_ns)
        spoiled_mm.append((injection.start_mm - bar_mm, vehicle.pose(end_ns + RECOVERY_S * 1e9).y_mm - bar_mm))
    outcomes = [o for o in drive.outcomes if o.aim.shot.dropped is not Reason.MEASURING_HEIGHT]  # the first metres
    return [o for o in outcomes if not any(o.aim.end_mm > a and o.aim.start_mm < b for a, b in spoiled_mm)]


@pytest.mark.parametrize(
    "seeds",
    [range(4), *(pytest.param(range(first, first + 20), marks=pytest.mark.soak) for first in range(0, 200, 20))],
    ids=str,
)
def test_no_fault_puts_a_drop_on_unplanned_ground(seeds):
    astray, fired = {}, []
    for seed in seeds:
        drive = random_drive(seed)
        # While the height is first measured, a slipping wheel can move drops further, within a margin widened for it.
        off_plan = drive.figures["unplanned_pulses"]
        if off_plan and off_plan > random_drive(seed, with_faults=False).figures["unplanned_pulses"]:
            astray[seed] = [injection.fault for injection in drive.injections]
        fired += [outcome.fired for outcome in clear_of_faults(drive)]
    print(f"{sum(fired)} of {len(fired)} shots clear of the faults were fired")
    assert astray == {}
    assert sum(fired) >= 0.95 * len(fired) > 0


@pytest.mark.soak
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads Linux's account of memory")
def test_memory_grows_by_under_5_mb_over_10_km():
    run, resident_mb = simulation(SCENARIOS["clouds"], speed_m_s=4, length_m=10_000), []

    def weigh(host_ns):
        if host_ns > 1e9 * len(resident_mb):
            resident_mb.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6)
        return []

    run.host.sources.append(weigh)
    figures = run.run()
    early_mb, late_mb = median(resident_mb[30:80]), median(resident_mb[-50:])  # some 200 m in, and at the end
    print(f"{early_mb:.1f} MB, then {late_mb:.1f} MB; {figures}")
    assert figures["shots_fired"] > 10_000
    assert late_mb - early_mb < 5
