"""`yard --config` with a boom, through the real commands and daemons."""

import re
import time
from pathlib import Path

import pytest

from hil.yard.technician import as_built
from tests.commission.rigs import crop_error_mm, errors
from tests.commission.yard import Yard, calibrate_nozzles
from tests.programs import need
from weedctl.config.boom import units_of
from weedctl.config.loading.load import load_settings
from weedctl.messages.commands import ServiceRun
from weedctl.record.log_store import log_folders, records_folder
from weedctl.record.reading.log import Log

pytestmark = [pytest.mark.soak, pytest.mark.realtime]
SIX_ROW = Path(__file__).parents[2] / "config/six-row.yaml"
UNITS = (1, 2, 3)
SECOND_BOARD = "units.3.boards=[{serial_number: null}, {serial_number: null}]"  # a wider bar has two
TWO_COMPUTERS = "units=[{right_mm: -250}, {right_mm: 250, computer: 2}]"


@pytest.fixture(scope="module")
def yard():
    need("gcc")
    yard = Yard("--config", SIX_ROW, "--set", SECOND_BOARD)
    yield yard
    yard.close()


def test_the_boom_of_the_parts_list_starts_with_each_of_its_pi_cameras():
    need("gcc")
    yard = Yard("--config", SIX_ROW.with_name("parts-six-row.yaml"), "--set", "cab.port=0")
    try:
        doctor = yard.run("doctor")
        assert doctor.stdout.count("It answers a trigger with a picture.") == 2, doctor.stdout
    finally:
        yard.close()


def swap(yard, first, second):
    config = Path(yard.config)
    config.write_text(
        re.sub(f"{first}|{second}", lambda found: first if found[0] == second else second, config.read_text())
    )


def calibrate_order(yard, boards, *options):
    yard.order("watch")
    terminal = yard.terminal("calibrate", "order", "--yes", *options)
    for wired in boards:
        terminal.expect("Under which unit")
        _, unit, part = yard.order("watch") or (0, 0, 0)
        terminal.type(f"{unit}\n")
        if part and len(load_settings(Path(yard.config)).units[int(unit) - 1].boards) > 1:
            terminal.answer("In which", part)
        if wired:
            terminal.answer("which end", "left").answer("left out?", "y")
    return terminal


def test_the_doctor_sees_each_unit(yard):
    result = yard.run("doctor")
    assert "FAILED" not in re.sub("FAILED  speed.*", "", result.stdout), result.stdout
    assert len(re.findall("^ok +(crop camera|valve board|grey board) +Unit [123]", result.stdout, re.MULTILINE)) == 9
    assert "Unit 1" not in yard.run("doctor", "--unit", "2").stdout


def test_a_routine_runs_on_one_unit_or_all(yard):
    yard.order("jug")
    for options, count in ((("--unit", "2"), 2), ((), 6)):
        result = yard.run("nozzles", "prime", "--yes", "--seconds", "1", "--nozzles", "1,50", *options)
        assert result.returncode == 0, result.stderr
        assert float(yard.order("jug")[0]) == pytest.approx(count * 1.1, rel=0.2)


def test_the_liquid_that_is_named_reaches_the_record(yard):
    result = yard.run("nozzles", "flush", "--yes", "--seconds", "0.5", "--unit", "3", "--liquid", "mix")
    assert result.returncode == 0, result.stderr
    records = records_folder(load_settings(Path(yard.config)))

    def flushes():
        messages = (message for batch in Log(log_folders(records)[-1]).entries() for _, message in batch)
        return [message for message in messages if isinstance(message, ServiceRun) and message.routine == "flush"]

    until_s = time.monotonic() + 30
    while len(flushes()) < 2 and time.monotonic() < until_s:
        time.sleep(0.5)
    assert [(run.unit, run.liquid) for run in flushes()] == [(2, "mix")] * 2  # one for each board


def test_swapped_boards_are_caught(yard):
    first, second, _ = (unit.boards[0] for unit in units_of(load_settings(Path(yard.config))))
    for _ in range(2):
        swap(yard, first.serial_number, second.serial_number)
        swap(yard, first.port, second.port)
        if load_settings(Path(yard.config)).units[0].boards[0] != first:
            terminal = calibrate_order(yard, [False], "--unit", "1")
            assert terminal.finish() == 1
            assert f"Board {second.serial_number} is swapped" in terminal.shown
    assert calibrate_order(yard, [True] * 4).expect("spray: wheel, place, camera, nozzles.").finish() == 0


def test_swapped_cameras_are_caught(yard):
    serial_numbers = [f"{unit.camera.serial_number}\n" for unit in load_settings(Path(yard.config)).units[:2]]
    text = Path(yard.config).read_text()
    head, units = text.split("\nunits:")
    Path(yard.config).write_text(units)
    swap(yard, *serial_numbers)
    swap(yard, "trigger_line: 23", "trigger_line: 16")
    Path(yard.config).write_text(f"{head}\nunits:{Path(yard.config).read_text()}")
    try:
        yard.order("sheets")
        yard.order("drive 0.7")
        result = yard.run("calibrate", "camera", "--yes", "--unit", "1")
    finally:
        Path(yard.config).write_text(text)
    assert (result.returncode, "the cameras are swapped" in result.stderr) == (1, True), result.stderr


@pytest.mark.timeout(900)
def test_each_unit_is_measured_and_then_the_boom_arms(yard):
    terminal = yard.terminal("calibrate", "wheel", "--distance", "10", "--yes").expect("Drive straight")
    yard.order("drive 10 4")
    assert terminal.finish() == 0
    assert yard.run("calibrate", "place", "--yes", typed="\n".join([*yard.order("places"), ""])).returncode == 0
    terminal = yard.terminal("calibrate", "camera", "--bar", yard.order("tape")[0])
    for number in UNITS:
        yard.order(f"unit {number}")
        terminal.answer("above the floor", yard.order("tape")[1])
        yard.order("sheets")
        terminal.answer("press Enter")
        for _ in range(4):
            terminal.expect("and stop.")
            yard.order("drive 0.3")
        terminal.answer("Save?", "y")
    assert terminal.finish() == 0
    for number in UNITS:
        assert yard.run("arm").returncode == 1
        yard.order(f"unit {number}")
        calibrate_nozzles(yard, "--unit", str(number))
    assert yard.run("arm").returncode == yard.run("disarm").returncode == 0
    for found, truth in zip(
        units_of(load_settings(Path(yard.config))), units_of(as_built(load_settings(SIX_ROW))), strict=True
    ):
        bar_mm = max(errors(found.settings, truth.settings, "nozzles.behind_camera_mm", "nozzles.right_of_camera_mm"))
        figures = crop_error_mm(found.settings, truth.settings), bar_mm, abs(found.right_mm - truth.right_mm)
        print("picture, bar and place, in mm:", figures)
        assert max(figures) < 3


def test_several_computers_arm_once_they_have_shared():
    need("mosquitto")
    yard = Yard("--set", TWO_COMPUTERS)
    try:
        yard.config = yard.configs[1]
        assert yard.run("calibrate", "flow", "--seconds", "5", "--yes", typed="5.6\n").returncode == 0
        yard.config = yard.configs[0]
        assert yard.run("calibrate", "accept", "--yes").returncode == 0
        assert "Computer 2 has another config" in yard.run("doctor", "--unit", "2").stdout
        yard.order("share")
        assert any("Its devices answer" in yard.run("doctor", "--unit", "2").stdout for _ in range(3))
        assert yard.run("nozzles", "prime", "--yes", "--seconds", "1").returncode == 0
        assert yard.run("arm").returncode == 0
    finally:
        yard.close()
