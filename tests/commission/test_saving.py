import os
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import pytest
from click.testing import CliRunner

from weedctl.cli.main import main
from weedctl.commission.calibration import session
from weedctl.commission.calibration.saving import save, with_step, with_steps
from weedctl.config.loading.load import load_settings
from weedctl.errors import InputError, RunError

WRITTEN = "version: 1\n# The big wheel\nwheel:\n  edge_mm: 1.2   # from the data sheet\n"


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text(WRITTEN)
    save(path, with_step(path, (), "wheel", {"wheel.edge_mm": 1.23456789}))
    save(path, with_step(path, (), "camera", {"crop_camera.distortion": -3e-7}))
    return path


def test_measurements_lie_over_the_untouched_config_and_under_overrides(config):
    settings = load_settings(config)
    assert (settings.wheel.edge_mm, settings.crop_camera.distortion) == (1.23457, -3e-7)
    assert load_settings(config, ["wheel.edge_mm=2"]).wheel.edge_mm == 2
    assert config.read_text() == WRITTEN


def test_a_link_to_the_config_finds_the_same_calibration(config):
    (link := config.with_name("today.yaml")).symlink_to(config)
    assert load_settings(link) == load_settings(config)


def test_check_shows_what_was_replaced(config):
    assert "wheel.edge_mm: 1.23457, in place of 1.2\n" in CliRunner().invoke(main, ["check", str(config)]).stdout


@pytest.mark.parametrize(
    ("text", "step", "words"),
    [
        (WRITTEN.replace("1.2", "2.4"), "wheel", "line 4: wheel.edge_mm: is now 2.4, but was 1.2 "),
        ("version: 1\n", "wheel", "wheel.edge_mm: is now 1, but was 1.2 "),
        (WRITTEN + "crop_camera: {turn_deg: 180}", "camera", "crop_camera.turn_deg: is now 180, but was 0 "),
    ],
)
def test_a_later_edit_that_contradicts_a_measurement_is_refused_until_that_is_forgotten(config, text, step, words):
    config.write_text(text)
    with pytest.raises(InputError, match=f"{words}.*calibrate forget {step}"):
        load_settings(config)
    assert CliRunner().invoke(main, ["calibrate", "forget", step, "--config", str(config)]).exit_code == 0
    settings = load_settings(config)
    assert (settings.wheel.edge_mm == 1.23457, settings.crop_camera.distortion != 0) == (
        step != "wheel",
        step == "wheel",
    )


def test_other_edits_and_copying_a_measurement_in_are_no_contradiction(config):
    config.write_text(WRITTEN.replace("1.2", "1.23457") + "crop: {row_spacing_mm: 450}")
    assert load_settings(config).wheel.edge_mm == 1.23457


@pytest.mark.parametrize("measured", [{"nozzles.behind_camera_mm": 400}, {"valves.flight_ms": -2}])
def test_a_result_that_the_rig_cannot_work_with_is_not_saved(config, measured):
    with pytest.raises(RunError, match=f"nothing was saved.*{next(iter(measured))}"):
        with_step(config, (), "nozzles", measured)


@pytest.mark.parametrize("preset", ["parts-one-row", "parts-six-row"])
def test_the_parts_presets_take_every_valve_and_tip_that_the_parts_page_allows(tmp_path, preset):
    (config := tmp_path / "rig.yaml").write_text((Path(__file__).parents[2] / f"config/{preset}.yaml").read_text())
    for open_ms, close_ms, share in product((10, 15, 17.3), (10, 15, 17), (0.9, 1.125)):
        delays = {"valves.open_delay_ms": open_ms, "valves.close_delay_ms": close_ms}
        save(config, with_steps(config, (), "nozzles", {0: delays}))
        with_steps(config, (), "flow", {0: {"nozzles.flow_l_min": 0.379 * share}})


@pytest.mark.parametrize(("edit", "is_kept"), [("", True), ("crop: {canopy_height_mm: 30}", False)])
def test_a_measurement_that_overdoses_waits_for_a_change_of_dose_and_of_nothing_else(
    config, monkeypatch, edit, is_kept
):
    def confirm(question, _):
        if "Try again?" in question:
            config.write_text(f"{WRITTEN}dose: {{max_l_ha: 240}}\n{edit}")

    monkeypatch.setattr(session, "confirm", confirm)
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    with nullcontext() if is_kept else pytest.raises(RunError, match="Repeat the step"):
        session.Session(config, (), None, False, 1).save("nozzles", {0: {"valves.close_delay_ms": 7}})
    assert (load_settings(config).valves.close_delay_ms == 7) == is_kept


def test_a_write_that_fails_leaves_the_old_file(config, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        save(config, with_step(config, (), "wheel", {"wheel.edge_mm": 1.5}))
    assert load_settings(config).wheel.edge_mm == 1.23457
    assert len(list(config.parent.iterdir())) == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version: 1", "version: 2", "newer than this weedctl"),
        ("1.23457", "1,23457", "decimal comma"),
        ("1.23457", "123", "wheel.edge_mm: 123 is out of range"),
        ("wheel.edge_mm: 1.23457", "crop.margin_mm: 0", "not a setting that `calibrate wheel` keeps"),
        ("    wheel.edge_mm: 1.2\n", "", "lacks wheel.edge_mm"),
    ],
)
def test_a_spoilt_calibration_file_is_named(config, old, new, words):
    path = config.with_name("rig.calibration.yaml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"rig.calibration.yaml.*{words}"):
        load_settings(config)


@pytest.mark.parametrize(("nozzles", "flight_ms"), [("{}", 25), ("{height_mm: 200, jet_speed_m_s: 10}", 20)])
def test_the_flight_that_is_shown_is_the_one_in_force(tmp_path, capsys, nozzles, flight_ms):
    (config := tmp_path / "rig.yaml").write_text(f"version: 1\nnozzles: {nozzles}\ndaemon: {{socket: {tmp_path}/none}}")
    session.Session(config, (), None, True, 1).accept()
    assert f"valves.flight_ms: {flight_ms}\n" in capsys.readouterr().out
    session.Session(config, (), None, True, 1).save("nozzles", {0: {"valves.flight_ms": 20}})
    assert f"valves.flight_ms: 20 (was {flight_ms})\n" in capsys.readouterr().out
