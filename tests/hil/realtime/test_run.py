"""`weedctl sim --realtime`. Only the soak runs hold it to figures that need a quiet computer."""

import json

import pytest
from click.testing import CliRunner

from hil.faults import KINDS
from tests.daemon.stands import SMALL_CAMERAS
from tests.programs import need
from weedctl.cli.main import main


def drive(*words):
    need("cc")
    result = CliRunner().invoke(main, ["sim", "overcast", "--realtime", "--json", *words], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_a_frozen_daemon_has_its_valves_shut_for_it_and_then_sprays_on():
    options = [word for setting in SMALL_CAMERAS for word in ("--set", setting)]
    figures = drive("--speed", "1", "--length", "9", "--fault", "host-freeze@0", *options)
    (fault,) = figures["faults"]
    assert fault["valves_closed_ms"] is not None
    assert fault["resumed_s"] is not None
    assert figures["shots_fired"] > 0
    assert figures["crop_hit_pct"] == 0


@pytest.mark.soak
@pytest.mark.parametrize("trigger", ["line", "software"])
def test_a_hundred_metres(trigger):
    options = [word for camera in ("crop", "row") for word in ("--set", f"cameras.{camera}.trigger={trigger}")]
    figures = drive("--speed", "2", "--length", "100", *options)
    assert figures["placement_p99_mm"] <= 10
    assert figures["shots_fired"] >= 0.99 * figures["shots_planned"] > 100
    assert (figures["frames_lost"], figures["edges_lost"], figures["unplanned_pulses"]) == (0, 0, 0)


@pytest.mark.soak
@pytest.mark.parametrize("name", [name for name in KINDS if name != "disk-full"])
def test_each_fault(name):
    figures = drive("--speed", "2", "--length", "30", "--fault", f"{name}@6")
    (fault,) = figures["faults"]
    assert figures["unplanned_pulses"] == 0
    assert fault["valves_closed_ms"] <= 100 or not KINDS[name].cuts_link
    assert fault["resumed_s"] is None if KINDS[name].needs_arming else fault["resumed_s"] <= 5
