"""Promise 13 of docs/safety.md. Each test sows crop where the rig does not expect it, and watches the droplets."""

import pytest

from hil.world.scenarios import SCENARIOS
from tests.hil.drive import Drive
from weedctl.messages.perception import ClassifiedFrame
from weedctl.messages.reasons import Reason


def test_13_a_point_row_is_kept_dry_and_the_weeds_are_not():
    drive = Drive(SCENARIOS["point-rows"], length_m=33).run()
    plants = drive.simulation.world.ground.plants(0, 33_000)
    assert sum(plant.is_crop and 90 < abs(plant.x_mm) < 240 for plant in plants) >= 6
    assert drive.figures["crop_hit_pct"] == 0
    assert drive.figures["weeds_hit_pct"] > 60
    assert Reason.CROSSING_ROW in {frame.caution for _, frame in drive.told(ClassifiedFrame)}


def test_13_twin_rows_are_kept_dry_until_they_are_declared():
    scenario = SCENARIOS["twin-rows"]
    undeclared = Drive(scenario, length_m=6).run()
    assert not undeclared.wetted(0, 6000)
    assert undeclared.figures["untreated_m"]["second-row"] > 5
    declared = Drive(scenario, length_m=10, overrides=scenario.overrides).run()
    assert declared.figures["crop_hit_pct"] == 0
    assert declared.figures["weeds_hit_pct"] > 60


@pytest.mark.parametrize("aside_mm", [170, 250])
def test_13_a_row_that_the_rig_is_not_steered_along_is_kept_dry(aside_mm):
    assert (
        not Drive(SCENARIOS["overcast"], length_m=5, truths=[f"crop.row_offsets_mm=[{aside_mm}]"]).run().wetted(0, 5000)
    )
