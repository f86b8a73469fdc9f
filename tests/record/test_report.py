import re

import numpy as np
import pytest

from hil.devices.faults import Fault
from hil.world.ground import ORIGIN
from tests.control.test_service import open_s, serving
from tests.record.logs import once, recorded, report, weedctl
from weedctl.config.loading.load import load_settings
from weedctl.config.schema.daemon import Job
from weedctl.messages.commands import BarPosition, ServiceRun, Shot, Stretch
from weedctl.messages.events import Arm, Disarm, Fix, ServiceAlive, StartService
from weedctl.messages.perception import ClassifiedFrame
from weedctl.messages.reasons import Reason
from weedctl.record.format import clock_note, job_start_note, refill_note
from weedctl.record.writing.log_file import LogFile, Spool, create, new_header
from weedctl.record.writing.recorder import Recorder, Spools

NOON_NS = 1_780_315_200 * 10**9  # 2026-06-01 12:00 UTC


def technical(out):
    return (out / "technical.html").read_text("utf-8")


def of_kind(features, kind):
    return [feature for feature in features if feature["properties"]["kind"] == kind]


def test_litres_match_the_droplets_and_the_map_adds_up(full, tmp_path):
    [row], features, _ = report(tmp_path, full[0])
    assert float(row["volume_l"]) == pytest.approx(full[1].figures["litres"], rel=0.01)
    assert float(row["dose_l_ha"]) == pytest.approx(full[1].figures["dose_l_ha"], rel=0.02)
    assert sum(f["properties"].get("litres", 0) for f in features) == pytest.approx(float(row["volume_l"]), rel=1e-3)
    assert (row["date"], row["time_source"]) == ("2026-05-12", "satellite")


def test_litres_include_service_routines(tmp_path):
    alive = [(0.1 + tenths / 10, ServiceAlive(0)) for tenths in range(1, 4)]
    script = once((0.1, StartService(0, "flush", 0b111111, 0.05)), *alive, (0.55, Arm(0)))
    drive = recorded(tmp_path / "log", pictures="none", length_m=1, script=script)
    [(_, run)] = drive.told(ServiceRun)
    [row], _, page = report(tmp_path, tmp_path / "log")
    assert float(row["service_volume_l"]) == pytest.approx(run.volume_ul / 1e6, abs=1e-6)
    assert float(row["service_volume_l"]) > 0.05 * float(row["volume_l"])
    assert float(row["volume_l"]) == pytest.approx(drive.figures["litres"], rel=0.01)
    assert "flush" in page


def test_a_routine_that_a_power_cut_ends_is_in_the_record(tmp_path):
    bench, settings = serving("flush", 0b111, 30, 5), load_settings(None)
    spool = Spool(lambda: LogFile(lambda: create(tmp_path / "log"), new_header(settings), indexed=False))
    recorder = Recorder(settings, print, Spools(spool, spool, spool))
    for host_ns, message in bench.told:
        recorder.observe(host_ns, message)
    [row], _, page = report(tmp_path, tmp_path / "log")
    assert 0 <= open_s(bench) / 3 - float(row["service_volume_l"]) * 1000 / settings.nozzles.flow_ul_ms / 3 < 1
    assert "the record ends here" in technical(tmp_path)
    assert "ends abruptly" in page


def test_shots_are_mapped_where_the_droplets_fell(tmp_path):
    antenna = ("position.antenna_ahead_mm=2000", "position.antenna_right_mm=-400")
    drive = recorded(tmp_path / "log", pictures="none", length_m=3, overrides=antenna)
    _, features, _ = report(tmp_path, tmp_path / "log")
    points = np.concatenate([feature["geometry"]["coordinates"] for feature in of_kind(features, "shots")])
    mapped_mm = 1000 * np.column_stack(ORIGIN.to_metres(*points.T))
    fell_mm = np.array([((s.x0_mm + s.x1_mm) / 2, (s.y0_mm + s.y1_mm) / 2) for s in drive.splashes])
    assert len(mapped_mm) >= drive.figures["shots_fired"]
    assert np.linalg.norm(mapped_mm[:, None] - fell_mm, axis=2).min(axis=1).max() < 50


def test_without_a_receiver_the_map_is_in_metres_and_names_each_dry_stretch(tmp_path):
    recorded(tmp_path / "log", pictures="none", length_m=6, has_receiver=False, faults=[Fault("lens-dark", 1000)])
    [row], features, page = report(tmp_path, tmp_path / "log")
    dark = [f["properties"] for f in features if f["properties"]["reason"] == "too-dark"]
    assert sum(strip["end_m"] - strip["start_m"] for strip in dark) == pytest.approx(2.5, abs=0.6)
    assert f"<td>{dark[0]['start_m']:.2f} m<td>{dark[-1]['end_m']:.2f} m<td>too-dark" in technical(tmp_path)
    assert re.search(r"<li>Too dark, or a dirty lens: 1.\d\d m², from [\d.]+ to [\d.]+ m", page)
    assert "too-dark" not in page
    assert all(feature["geometry"] is None for feature in features)
    assert (row["date"], row["longitude"]) == ("", "")


def test_jobs_take_their_details_from_the_page_then_the_config_and_text_stays_text(tmp_path):
    odd = Job(field='<script>alert("Sø")</script>', product="=1+1", mix_pct=2)
    first, refill = job_start_note(odd), refill_note()
    del first.details["as_shown"]  # as the page of release 0.1.0 sent it
    script = once(
        (0.1, clock_note(NOON_NS, 100_000_000)),
        (0.2, first),
        (1.0, refill),
        (1.1, first),
        (1.1, refill),
        (2.0, clock_note(NOON_NS + 1_900_000_000, 2_000_000_000)),
        (3.0, clock_note(NOON_NS - 10**17, 3_000_000_000)),
        (3.5, job_start_note(Job(field="South", operator="B"))),
    )
    defaults = ("job.operator=A", "job.product=Plain")
    drive = recorded(tmp_path / "log", pictures="none", has_receiver=False, script=script, overrides=defaults)
    rows, features, page = report(tmp_path, tmp_path / "log", tmp_path / "log")
    assert [(row["field"], row["operator"], row["product"], row["refills"]) for row in rows] == [
        (odd.field, "A", "'=1+1", "1"),
        ("South", "B", "", "0"),
    ]
    assert sum(float(row["volume_l"]) for row in rows) == pytest.approx(drive.figures["litres"], rel=0.01)
    assert float(rows[0]["product_volume_l"]) == pytest.approx(0.02 * float(rows[0]["volume_l"]), rel=0.01)
    assert (rows[1]["start_utc"], rows[1]["time_source"]) == ("2026-06-01T12:00:03Z", "phone")
    assert "<script" not in page
    assert "&lt;script&gt;alert(&quot;Sø&quot;)" in page
    assert odd.field in [feature["properties"]["field"] for feature in features]
    assert not re.search(r'(src|href)="(?!data:)|url\(|https?:', page)


def test_a_job_is_one_row_across_a_restart_and_satellites_beat_a_phone(tmp_path):
    job, logs = job_start_note(Job(field="North")), [tmp_path / "one", tmp_path / "two"]
    stray = Fix(0, 5.66, 51.99, utc_ns=0)
    for log in logs:
        script = once((0.1, job), (0.1, clock_note(NOON_NS, 0)), (1.0, stray))
        drive = recorded(log, pictures="none", length_m=1, script=script)
    [row], _, _ = report(tmp_path, *logs)
    assert (row["date"], row["logs"]) == ("2026-05-12", "log one, log two")
    assert float(row["volume_l"]) == pytest.approx(2 * drive.figures["litres"], rel=0.02)


def test_a_fallow_job_that_stayed_dry_is_not_said_to_have_sprayed(tmp_path):
    script = once((0.0, job_start_note(Job(field="Stubble"), is_fallow=True)), (0.0, Disarm(0)), (0.1, Disarm(0)))
    recorded(tmp_path / "log", pictures="none", length_m=1, script=script)
    [row], _, page = report(tmp_path, tmp_path / "log")
    assert float(row["volume_l"]) == 0
    assert all("was set to take every plant" in text and "sprayed every" not in text for text in (row["remarks"], page))


def test_a_file_that_is_no_log_hides_no_other(plain, tmp_path):
    (tmp_path / "junk").write_text("junk")
    result = weedctl("report", tmp_path / "junk", plain[0], "--out", tmp_path)
    assert (result.exit_code, "junk is not a weedctl log" in result.stderr) == (2, True)
    assert "Left out" in (tmp_path / "report.html").read_text()
    assert "plain.mcap" in (tmp_path / "record.csv").read_text()


def test_features_are_ranked_by_how_well_they_separate(tmp_path):
    drive = recorded(tmp_path / "log", pictures="none", length_m=8)
    told = [classified.feature_means for _, classified in drive.told(ClassifiedFrame) if classified.feature_means]
    means = {name: [m[name] for m in told if m[name][2]] for name in told[-1]}
    apart = {name: np.median([abs(crop - weed) / spread for crop, weed, spread in means[name]]) for name in means}
    assert "Grey-board" not in report(tmp_path, tmp_path / "log")[2]
    page = technical(tmp_path)
    assert re.findall(r"<tr><td>\d+<td>([^<]+)<td>", page) == sorted(apart, key=apart.get, reverse=True)
    assert all(f"<figcaption>{title}" in page for title in (*apart, "Grey-board level", "Row width", "Weed density"))


@pytest.mark.parametrize("speed_m_s", [2.6, 4])
def test_litres_count_the_flow_between_drives_too_close_for_a_valve_to_shut(tmp_path, speed_m_s):
    drive = recorded(tmp_path / "log", pictures="none", speed_m_s=speed_m_s, length_m=12)
    [row], _, _ = report(tmp_path, tmp_path / "log")
    assert float(row["volume_l"]) == pytest.approx(drive.figures["litres"], rel=0.002)


def written(path, *messages):
    settings = load_settings(None)
    spool = Spool(lambda: LogFile(lambda: create(path), new_header(settings), indexed=False))
    recorder = Recorder(settings, print, Spools(spool, spool, spool))
    for number, message in enumerate(messages, 1):
        recorder.observe(number * 10**9, message)
    recorder.close()
    return path


def test_11_a_row_that_was_kept_dry_is_not_treated_and_saves_nothing(tmp_path):
    shot = Shot(0, 1, 0.0, 0.0, 500.0, 1000.0, None, 1, 2, 1, 150.0)
    [row], _, page = report(tmp_path, written(tmp_path / "a", shot, Stretch(0.0, 4000.0, Reason.LEARNING)))
    assert (row["treated_area_ha"], row["partly_treated_area_ha"], row["saving_pct"]) == ("0.0", "0.0002", "")
    assert "Row kept dry while learning the crop" in page


def test_ground_that_a_later_pass_treats_is_not_dry_and_an_overlap_counts_once(tmp_path):
    def drive(start_m, east_m, untreated):
        for north_m in range(10):
            odo_mm = 1000.0 * (start_m + north_m)
            yield BarPosition(odo_mm + 500, *ORIGIN.to_degrees(east_m, north_m + 0.5), 0.0, 20.0)
            yield Stretch(odo_mm, odo_mm + 1000, untreated)

    passes = *drive(0, 0.0, None), *drive(10, 0.25, None), *drive(20, 0.75, Reason.NO_FRAME), *drive(30, 1.0, None)
    [row], _, _ = report(tmp_path, written(tmp_path / "a", *passes))
    assert [1e4 * float(row[f"{kind}_area_ha"]) for kind in ("treated", "dry")] == pytest.approx([12.5, 2.5], rel=0.01)
