import re
from pathlib import Path

import pytest

from weedctl.config.loading.load import load_settings
from weedctl.config.schema.settings import Settings
from weedctl.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "rig.yaml").write_text(text)
        return load_settings(tmp_path / "rig.yaml", overrides)

    return load


def test_no_file_means_the_reference_rig(load):
    assert load_settings(None) == load("version: 1") == Settings()


def test_the_last_override_wins(load):
    settings = load("version: 1\nnozzles: {count: 9, pitch_mm: 30}", "nozzles.count=5", "nozzles.count=7")
    assert (settings.nozzles.count, settings.nozzles.pitch_mm) == (7, 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: version: is missing. Start the file with the line `version: 1`"),
        ("nozzles:\n  count: 3\n", "version: is missing"),
        ("lasers: 3\nversion: 2\n", "line 2: version: format 2 is newer .* Upgrade"),
        ("version: 0\n", "line 1: version: .*one of 1"),
    ],
)
def test_the_format_version_is_checked_first(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("key", "works", "fails", "cause"),
    [
        ("nozzles.behind_camera_mm", 674, 673, "too near the camera"),
        ("speed.max_m_s", 4.9, 5.2, "too near the camera"),
        ("timing.perception_ms", 66, 67, "too near the camera"),
        ("valves.flight_ms", 56, 57, "too near the camera"),
        ("crop_camera.height_mm", 700, 600, "leave gaps"),
        ("speed.min_m_s", 3.9, 4.1, "is not below speed.max_m_s"),
        ("dose.max_l_ha", 180, 80, "is not below dose.max_l_ha"),
        ("dose.min_l_ha", 100, 125, "even an open nozzle gives too little"),
        ("nozzles.flow_l_min", 0.095, 0.1, "shortest pulse, of 5 ms, puts 208 l/ha"),
        ("valves.close_delay_ms", 6.5, 7, "shortest pulse, of 8 ms, puts 220 l/ha"),
        ("valves.open_delay_ms", 9, 25, "pulses that keep under dose.max_l_ha give too little"),
        ("nozzles.height_mm", 41, 40, "drag through leaves"),
        ("nozzles.height_mm", 560, 570, "too near the camera"),
        ("wheel.trigger_every_mm", 180, 60, "a frame comes every 15 ms"),
        ("timing.tick_ms", 15, 16, "two ticks"),
        ("crop_camera.across_px", 720, 600, "sees only 211 mm"),
        ("nozzles.count", 36, 37, "outermost nozzle wets ground 370 mm"),
        ("nozzles.right_of_camera_mm", -110, -120, "outermost nozzle"),
        ("wheel.edge_mm", 0.4, 0.3, "13333 edges a second"),
    ],
)
def test_a_rig_that_cannot_work_is_refused_at_the_line_that_broke_it(load, key, works, fails, cause):
    section, name = key.split(".")
    load(f"version: 1\n{section}:\n  {name}: {works}\n")
    with pytest.raises(InputError, match=rf"rig\.yaml, line 3: {key}: .*{cause}"):
        load(f"version: 1\n{section}:\n  {name}: {fails}\n")


def test_the_highest_dose_that_is_advised_is_no_less_than_the_one_that_is_named():
    with pytest.raises(InputError, match=r"puts 220 l/ha.*raise dose.max_l_ha to 230\."):
        load_settings(None, ["valves.close_delay_ms=7.01"])


def test_a_grey_board_must_be_in_the_picture_unless_there_is_none():
    outside = "crop_camera.grey_board.left_px=1000"
    with pytest.raises(InputError, match="outside the picture"):
        load_settings(None, [outside])
    assert not load_settings(None, [outside, "crop_camera.grey_board.enabled=no"]).crop_camera.grey_board.enabled


@pytest.mark.parametrize(
    "fault",
    [
        "nozzles.behind_camera_mm=501.5",
        "wheel.trigger_every_mm=900 nozzles.behind_camera_mm=1000",
        "nozzles.flow_l_min=0.031",
        "timing.lookahead_ms=15",
        "wheel.edge_mm=0.13",
        "timing.perception_ms=450 speed.max_m_s=1",
        "wheel.trigger_every_mm=60",
        "valves.close_delay_ms=15",
        "valves.shortest_pulse_ms=12",
        "nozzles.flow_l_min=0.5",
        "nozzles.count=5 nozzles.pitch_mm=100",
        "nozzles.count=12 nozzles.pitch_mm=40 nozzles.jet_across_mm=45",
    ],
)
def test_each_suggested_mend_works(fault):
    with pytest.raises(InputError) as refusal:
        load_settings(None, fault.split())
    fixes = re.findall(r"(\w+\.\w+) (?:to|is|of) (\d+(?:\.\d+)?)", str(refusal.value))
    assert fixes
    for key, value in fixes:
        load_settings(None, [*fault.split(), f"{key}={value}"])


def test_a_relative_path_starts_at_its_file_and_in_an_override_at_the_working_folder(load, tmp_path):
    text = "version: 1\nposition: {boundary: north.geojson}\nspecies: {model: ~/beet.npz}"
    settings = load(text, "cameras.producer=maker.cti")
    assert settings.position.boundary == tmp_path / "north.geojson"
    assert settings.species.model == Path.home() / "beet.npz"
    assert settings.cameras.producer == Path("maker.cti")
