"""A simulated day of three fields, as the daemon records it, and the reports that are made of it."""

import csv
import io
import json
import os
import re
import shutil
import zipfile
from collections import deque
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest
import shapely
from isoxml.util.isoxml_io import isoxml_from_text
from playwright.sync_api import sync_playwright
from pyogrio.raw import read as read_with_gdal

from hil.devices.faults import Fault
from hil.devices.gnss import Navigation
from hil.world.ground import ORIGIN
from hil.world.scenarios import RATE_M_S2, cruise
from tests.fields.samples import box, feature, polygon, saved
from tests.hil.drive import Drive, weedy
from tests.programs import need
from tests.record.logs import once, recorded, replayed, report, weedctl
from weedctl.config.schema.daemon import Job, Product
from weedctl.files import sole_use, sole_writer
from weedctl.messages.commands import Shot, StateChanged
from weedctl.messages.events import Arm, Disarm, ServiceAlive, StartService
from weedctl.record import log_store
from weedctl.record.format import (
    clock_note,
    job_correction_note,
    job_end_note,
    job_resumed_note,
    job_start_note,
    refill_note,
)
from weedctl.record.writing.disk_recorder import DiskRecorder

MIX = (
    Product(name="Exampleglyphosate 360", authorisation="EX-1", amount_per_100_l=2),
    Product(name="Exämple WG", authorisation="EX-2", amount_per_100_l=0.05, unit="kg"),
)
FULL = {"crop": "BEAVA", "growth_stage": "BBCH 14", "operator": "A", "products": MIX}
NORTH, MILL = job_start_note(Job(field="Nørth", parcel_id="NL-1", **FULL)), job_start_note(Job(field="Mil", **FULL))
BROOK = job_start_note(Job(field="Brook", product="Example 360", mix_pct=1))
BROKEN_WORDS = """cells => cells.flatMap(({firstChild: text}) =>
  [...(text?.data ?? "").matchAll(/\\p{L}+/gu)].filter(word => {
    const range = new Range();
    range.setStart(text, word.index);
    range.setEnd(text, word.index + word[0].length);
    return range.getClientRects().length > 1;
}).map(String))"""
SYNC_NS = 10_000_000
LENGTHS_M = {"Nørth": 8, "Mill": 12, "Brook": 24}


def routine(at_s, name):
    return (at_s, StartService(0, name, 0b1111, 0.1)), *((at_s + n / 10, ServiceAlive(0)) for n in (1, 2, 3))


def and_stop(driver, length_mm):
    route = cruise(driver, length_mm)
    driver.motion.change(0, RATE_M_S2).hold(3)
    return route


class OnACard:
    """The daemon's recorder on an SD card, which has what it is given only `SYNC_NS` later."""

    def __init__(self, settings, host):
        self._recorder = DiskRecorder(settings, host.submit, simulated=True)
        self._host, self._on_its_way = host, deque()
        self.wants_pixels, self.show = self._recorder.wants_pixels, self._recorder.show

    def observe(self, host_ns, message):
        self._on_its_way.append((host_ns, message))
        self._sync(host_ns - SYNC_NS)

    def close(self):
        self._sync(self._host.host_ns)
        self._recorder.close()

    def cut_power(self, host_ns, log):
        """Its threads write what they had been given by then. Nothing in memory is saved, and no file is finished."""
        self._sync(host_ns - SYNC_NS)
        self._recorder._flush = lambda **_: None
        for spool in self._recorder._all_spools:
            spool.close()
        self._recorder._spools.record.is_finished = False
        self._recorder.close()
        os.truncate(log / "record.mcap", (log / "record.mcap").stat().st_size - 20)

    def _sync(self, until_ns):
        while self._on_its_way and self._on_its_way[0][0] <= until_ns:
            self._recorder.observe(*self._on_its_way.popleft())


def drive_field(state, name, script, faults=(), resumed=None):
    """The field lies along the row. A kill is a power cut to the recorder."""
    corners = [(-2, 0), (2, 0), (2, LENGTHS_M[name]), (-2, LENGTHS_M[name]), (-2, 0)]
    outline = {"type": "Polygon", "coordinates": [[ORIGIN.to_degrees(*corner) for corner in corners]]}
    (state / "field.geojson").write_text(json.dumps(outline))
    overrides = f"daemon.state_folder={state}", "record.keep_free_mb=0", "record.pictures=none"
    overrides += (f"position.boundary={state / 'field.geojson'}", "position.boundary_margin_mm=300")
    drive = Drive(
        replace(weedy(), drive=and_stop), length_m=LENGTHS_M[name], faults=faults, overrides=overrides, rearm=True
    )
    host, settings = drive.simulation.host, drive.simulation.world.truth
    drive.sources.append(Navigation(host, drive.rig, settings))

    def restart():
        host.plugins.remove(first)
        first.cut_power(drive.injections[0].start_ns, log_store.log_folders(state / "records")[-1])
        host.plugins.append(OnACard(settings, host))
        host.submit(resumed)

    host.plugins.append(first := OnACard(settings, host))
    host.on_restart.append(restart)
    play = once(*script(drive.simulation.world.end_ns / 1e9))
    drive.sources.append(lambda host_ns: play(host_ns, host) or [])
    drive.run()
    host.close()
    return drive


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    state = tmp_path_factory.mktemp("day")
    phone = (0.05, clock_note(0, 0, "Europe/Amsterdam"))
    mill = job_correction_note(MILL, Job(field="Mill", **FULL))
    with pytest.MonkeyPatch.context() as patch:
        for module in ("log_file", "disk_recorder"):
            patch.setattr(f"weedctl.record.writing.{module}.CLOSING_S", 120)
        drives = {
            "Nørth": drive_field(
                state,
                "Nørth",
                lambda end_s: (phone, *routine(0.1, "prime"), (0.6, NORTH), (0.7, Arm(0)), (end_s - 1, job_end_note())),
            ),
            "Mill": drive_field(
                state,
                "Mill",
                lambda end_s: (phone, (0.1, MILL), (0.2, refill_note()), (3, mill), (end_s - 1, job_end_note())),
                [Fault("camera-unplug", 4000)],
            ),
            "Brook": drive_field(
                state,
                "Brook",
                lambda end_s: (
                    *(phone, (0.1, BROOK), (end_s - 2.2, Disarm(0)), (end_s - 2.1, job_end_note())),
                    *routine(end_s - 2, "flush"),
                ),
                [Fault("host-kill", 6000)],
                BROOK,
            ),
        }
    rows, _, page = report(state / "out", state / "records")
    return state, drives, {row["field"]: row for row in rows}, page


def test_three_fields_give_three_records_with_the_droplets_litres(day):
    _, drives, rows, _ = day
    assert list(rows) == list(drives)
    for name, drive in drives.items():
        assert float(rows[name]["volume_l"]) == pytest.approx(drive.figures["litres"], rel=0.01)
    assert [row["refills"] for row in rows.values()] == ["0", "1", "0"]
    assert (rows["Mill"]["start_utc"][11:13], rows["Mill"]["start_local"][11:13]) == ("08", "10")


@pytest.mark.soak
def test_a_power_cut_takes_under_a_hundredth_of_a_long_fields_litres(tmp_path, monkeypatch):
    monkeypatch.setitem(LENGTHS_M, "Brook", 250)
    drive = drive_field(tmp_path, "Brook", lambda _: [(0.1, BROOK)], [Fault("host-kill", 100_000)], BROOK)
    [row], _, _ = report(tmp_path / "out", tmp_path / "records")
    assert float(row["volume_l"]) == pytest.approx(drive.figures["litres"], rel=0.01)


def test_dry_ground_is_where_the_simulator_left_it(day):
    _, drives, rows, page = day
    for name, drive in drives.items():
        row, width_m = rows[name], drive.simulation.world.truth.nozzles.swath_mm / 1000
        missed_m = 1e4 * (float(row["dry_area_ha"]) + float(row["partly_treated_area_ha"])) / width_m
        off_m = 0.0
        if name == "Brook":  # nothing tells the simulator's score of the ground that goes by while the rig is off
            cut_ns, back_ns = drive.injections[0].start_ns, drive.injections[0].end_ns
            off_m = (drive.vehicle.pose(back_ns).y_mm - drive.vehicle.pose(cut_ns).y_mm) / 1000
            assert drive.told(StateChanged)[-1][0] > back_ns
        true_m = sum(drive.figures["untreated_m"].values()) + off_m
        assert missed_m == pytest.approx(true_m, rel=0.01)
        assert 1e4 * float(row["treated_area_ha"]) / width_m + missed_m == pytest.approx(LENGTHS_M[name], rel=0.01)
    assert all(words in page for words in ("No picture from the camera", "Not recorded, as after a power cut"))


def test_priming_is_product_and_flushing_is_water(day):
    state, _, rows, _ = day
    north, brook = rows["Nørth"], rows["Brook"]
    assert (float(north["service_volume_l"]) > 0, north["mix_volume_l"]) == (True, north["volume_l"])
    assert float(brook["water_volume_l"]) == float(brook["service_volume_l"]) > 0
    assert float(brook["product_volume_l"]) == pytest.approx(float(brook["mix_volume_l"]) / 100, abs=1e-7)
    products = list(csv.DictReader(io.StringIO((state / "out" / "products.csv").read_text("utf-8-sig"))))
    assert [(row["product"], row["authorisation_number"], row["unit"]) for row in products[:2]] == [
        (product.name, product.authorisation, product.unit) for product in MIX
    ]
    assert float(products[1]["amount_used"]) == pytest.approx(float(north["volume_l"]) * 0.0005, rel=0.01)


def test_blank_fields_are_named(day):
    _, _, rows, page = day
    assert [row["blank_fields"] for row in rows.values()] == [
        "",
        "parcel id",
        "authorisation number, parcel id, crop (EPPO code), growth stage (BBCH)",
    ]
    assert "Blank in this record: parcel id." in page


def test_a_job_is_made_from_whichever_logs_hold_it_and_a_missing_one_is_named(day, tmp_path):
    state, _, rows, _ = day
    assert report(tmp_path, state / "records", "--job", "brook")[0] == [rows["Brook"]]
    assert (rows["Brook"]["logs"], "ends abruptly" in rows["Brook"]["remarks"]) == ("log 000003, log 000004", True)
    assert "log number 1 is missing" in report(tmp_path, state / "records" / "000004")[2]
    assert "the rest is missing" in report(tmp_path, state / "records" / "000003")[0][0]["remarks"]
    assert "missing" not in rows["Brook"]["remarks"]
    result = weedctl("report", state / "records", "--job", "South", "--out", tmp_path)
    assert (result.exit_code, "(Brook)" in result.stderr) == (2, True)


def test_a_job_whose_first_log_left_the_rig_before_the_restart_says_so(tmp_path):
    overrides = f"daemon.state_folder={tmp_path}", "record.keep_free_mb=0"
    recorded(None, pictures="none", length_m=1, script=once((0.1, job_resumed_note(BROOK))), overrides=overrides)
    assert "log number 1 is missing" in report(tmp_path / "out", tmp_path / "records")[0][0]["remarks"]


def test_priming_in_the_yard_before_the_rig_is_switched_off_makes_no_false_job(day, tmp_path):
    recorded(tmp_path / "yard", pictures="none", length_m=1, script=once(*routine(0.1, "prime"), (0.6, Disarm(0))))
    page = report(tmp_path, tmp_path / "yard", day[0] / "records" / "000002")[2]
    assert re.findall("<h2>(.*)</h2>", page) == ["Mill"]
    assert "mL for priming" in page.partition("Outside any job")[2]


def test_a_log_that_is_still_in_use_tells_of_no_power_cut_once_the_job_is_over(day, tmp_path):
    log = shutil.copytree(day[0] / "records" / "000001", tmp_path / "000001")
    os.truncate(log / "record.mcap", (log / "record.mcap").stat().st_size - 20)
    assert "power" not in report(tmp_path / "out", log)[2]


def test_other_programs_read_the_shapefile_and_the_task_data(day):
    state, _, rows, _ = day
    meta, _, outlines, columns = read_with_gdal(state / "out" / log_store.SHAPE_FILE)
    table, shapes = dict(zip(meta["fields"], columns, strict=True)), shapely.from_wkb(outlines)
    assert (meta["crs"], set(table["field"]), shapely.is_valid(shapes).all()) == ("EPSG:4326", set(rows), True)
    in_metres = shapely.transform(shapes, lambda degrees: np.column_stack(ORIGIN.to_metres(*degrees.T)))
    assert shapely.area(in_metres) == pytest.approx(table["area_m2"], rel=0.01, abs=0.005)
    sprayed_l = sum(float(row["volume_l"]) - float(row["service_volume_l"]) for row in rows.values())
    assert table["litres"].sum() == pytest.approx(sprayed_l, rel=0.001)
    with zipfile.ZipFile(state / "out" / log_store.ISOXML_FILE) as archive:
        data = isoxml_from_text(archive.read("TASKDATA/TASKDATA.XML").decode())
        assert all(f"TASKDATA/{task.time_logs[0].filename}.bin" in archive.namelist() for task in data.tasks)
    assert [(task.designator, len(task.product_allocations)) for task in data.tasks] == list(
        zip(rows, (2, 2, 1), strict=True)
    )
    assert (data.partfields[0].code, len(data.partfields[0].polygons)) == ("NL-1", 1)


def test_it_reads_on_a_phone_and_prints_on_two_pages_a_field(day):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 640})
        page.goto((day[0] / "out" / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert min(label.bounding_box()["height"] for label in page.locator("svg text").all()) >= 12
        assert page.locator("td, th").evaluate_all(BROKEN_WORDS) == []
        places, paper = page.locator("li").count(), pypdfium2.PdfDocument(page.pdf(format="A4"))
    assert 3 <= len(paper) <= 6
    assert (
        len(re.findall(r"m², at\s+10:00", " ".join(sheet.get_textpage().get_text_range() for sheet in paper))) == places
    )


def test_a_report_that_fails_leaves_the_one_before_and_two_cannot_share_a_folder(day, tmp_path, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def disk_full(*_):
        raise OSError(28, "No space left on device")

    report(tmp_path, day[0] / "records" / "000001")
    before, again = files(), ("report", day[0] / "records" / "000002", "--out", tmp_path)
    with sole_use(tmp_path):
        assert "Another command is writing" in weedctl(*again).stderr
    monkeypatch.setattr("weedctl.record.report.files.write_taskdata", disk_full)
    assert weedctl(*again).exit_code != 0
    assert files() == before


@pytest.mark.parametrize(
    ("command", "hold"),
    [
        ("sim --length 1", lambda folder: sole_use(folder / "sim-out")),
        ("replay {log} --explain 4 --out there", lambda folder: sole_use(folder / "there")),
        ("replay {log} --export there", lambda folder: sole_use(folder / "there")),
        ("species train . --out there", lambda folder: sole_writer(folder / "there")),
        ("species evaluate . --out there.png", lambda folder: sole_writer(folder / "there.png")),
    ],
    ids=["sim", "explain", "export", "train", "evaluate"],
)
def test_no_two_commands_write_one_output(day, tmp_path, monkeypatch, command, hold):
    monkeypatch.chdir(tmp_path)
    with hold(tmp_path):
        result = weedctl(*command.format(log=day[0] / "records" / "000001").split())
    assert (result.exit_code, "Another command is writing" in result.stderr) == (1, True)


def test_a_later_job_replays_by_itself_and_is_explained_once_the_inputs_are_gone(tmp_path, monkeypatch):
    monkeypatch.setattr("weedctl.record.writing.disk_recorder.LARGEST_FILE_BYTES", 1)
    script = once((0.1, NORTH), (3.5, Disarm(0)), (3.6, job_end_note()), (5.5, BROOK), (5.6, Arm(0)))
    overrides = f"daemon.state_folder={tmp_path}", "record.keep_free_mb=0"
    drive, log = (
        recorded(None, pictures="none", length_m=14, script=script, overrides=overrides),
        tmp_path / "records" / "000001",
    )
    shots = [shot for host_ns, shot in drive.told(Shot) if host_ns > 5.5e9 and shot.dropped is None]
    assert replayed(log, "--check")["first_difference_m"] is None
    assert drive.figures["placement_p99_mm"] < 5
    (log / "inputs-00001.mcap").unlink()
    assert weedctl("replay", log, "--check").exit_code == 1
    figures = replayed(tmp_path / "records", "--job", "Brook", "--check")
    assert (figures["first_difference_m"], figures["stopped"], figures["flaws"]) == (None, None, [])
    assert figures["shots"] == len(shots) > 50
    assert replayed(log, "--job", "Brook", "--set", "crop.margin_mm=80", "--out", tmp_path)["newly_spared"] > 0
    for inputs in log.glob("inputs-*"):
        inputs.unlink()
    assert "% wetted" in weedctl("replay", log, "--explain", shots[20].odo_mm / 1000, "--out", tmp_path).stdout


def test_a_job_that_was_never_armed_is_in_the_table_as_left_dry(tmp_path):
    script = once((0.1, BROOK), (0.6, Disarm(0)))
    recorded(tmp_path / "log", pictures="none", length_m=1, script=script)
    [row], _, page = report(tmp_path, tmp_path / "log")
    assert (row["volume_l"], row["saving_pct"]) == ("0.0", "")
    assert float(row["dry_area_ha"]) == pytest.approx(float(row["passed_area_ha"]), rel=0.01)
    assert ("Nothing was sprayed in this job" in page, "Not armed" in page) == (True, True)


def test_of_several_configured_fields_the_record_is_of_those_that_were_worked(tmp_path):
    def row_and_outlines(name, length_m, **options):
        overrides = [f"position.boundary={saved(tmp_path, {'type': 'FeatureCollection', 'features': farm})}"]
        recorded(tmp_path / name, pictures="none", length_m=length_m, overrides=overrides, **options)
        [row], _, _ = report(tmp_path / "out", tmp_path / name)
        with zipfile.ZipFile(tmp_path / "out" / log_store.ISOXML_FILE) as archive:
            outlines = archive.read("TASKDATA/TASKDATA.XML").count(b"<PLN")
        return row["field"], row["parcel_id"], row["field_area_ha"], outlines

    rings = {"Home": box(-5, 5), "Next": box(5, 25), "Far": box(500, 900)}
    farm = [feature(polygon(ring), name=name, parcel=name[0]) for name, ring in rings.items()]
    assert row_and_outlines("one", 3) == ("Home", "H", "0.04", 1)
    assert row_and_outlines("two", 8) == ("Home + Next", "H + N", "0.12", 2)
    assert row_and_outlines("no-fix", 2, has_receiver=False) == ("", "", "", 0)


def test_armed_work_with_no_job_that_is_all_left_dry_has_a_record_that_says_why(tmp_path):
    overrides = [f"position.boundary={saved(tmp_path, polygon(box(-20, 20)))}"]
    recorded(tmp_path / "log", pictures="none", length_m=2, overrides=overrides, has_receiver=False)
    [row], _, page = report(tmp_path, tmp_path / "log")
    assert float(row["dry_area_ha"]) == pytest.approx(float(row["passed_area_ha"]), rel=0.01)
    assert "<td>No satellite fix<" in page


@pytest.mark.parametrize("notes", [(), [(0.1, BROOK)]], ids=["no job", "a job"])
def test_a_drive_that_never_enters_the_field_says_so(tmp_path, notes):
    overrides = [f"position.boundary={saved(tmp_path, polygon(box(50, 90)))}"]
    recorded(tmp_path / "log", pictures="none", length_m=3, overrides=overrides, script=once(*notes))
    assert "beyond the field" in report(tmp_path, tmp_path / "log")[2]


def test_routines_go_to_their_jobs_though_there_is_spraying_outside_any_later(tmp_path):
    def drive(driver, length_mm):
        route = and_stop(driver, length_mm)
        driver.motion.change(2, RATE_M_S2).hold(1)
        driver.motion.change(0, RATE_M_S2).hold(3)
        return route

    script = once(
        *(*routine(0.1, "prime"), (0.6, NORTH), (0.7, Arm(0)), (8, Disarm(0)), (8.1, job_end_note())),
        *(*routine(8.2, "flush"), (10, Arm(0))),
    )
    recorded(tmp_path / "log", pictures="none", length_m=5, scenario=replace(weedy(), drive=drive), script=script)
    (north, jobless), _, _ = report(tmp_path, tmp_path / "log")
    assert (north["field"], float(jobless["volume_l"]) > 0, jobless["service_volume_l"]) == ("Nørth", True, "0.0")
    assert float(north["service_volume_l"]) > float(north["water_volume_l"]) > 0
