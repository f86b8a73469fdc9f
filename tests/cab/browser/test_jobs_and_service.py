import pytest
from playwright.sync_api import expect

from tests.cab.browser.conftest import fill, press, visit
from tests.cab.conftest import BOOM
from tests.cab.test_jobs import DEFAULTS
from weedctl.messages.events import DeviceState, LightRead, StartService
from weedctl.messages.perception import LightReading, NewField


def recorded(yard, count):
    yard.wait(lambda: len(yard.notes("job")) == count)
    return yard.notes("job")[-1].details


def test_the_record_gets_what_the_form_shows_and_nothing_of_the_last_job(page, open_yard):
    yard = open_yard(*DEFAULTS)
    visit(page, yard.page.url, "Job")
    press(page, "Start job")
    expect(page.get_by_role("alert")).to_have_text("Field: give its name, for the record.")
    fill(page, field="Nort", parcel_id="P-7", field_area_ha="", operator="", mix_pct="101")
    press(page, "Start job")
    expect(page.get_by_role("alert")).to_have_text("Mix: should be less than or equal to 100.")
    fill(page, mix_pct="1")
    press(page, "Add a product")
    fill(page, product="Salt", authorisation="S-2", mix_pct="0,5")
    page.locator("#mix select").last.select_option("kg")
    press(page, "Start job")
    first = recorded(yard, 1)
    job = first["job"]
    assert [job[key] for key in ("parcel_id", "field_area_ha", "operator", "product")] == ["P-7", None, None, None]
    assert [list(one.values()) for one in job["products"]] == [
        ["Example 360", "EX-1", 1, "L"],
        ["Salt", "S-2", 0.5, "kg"],
    ]

    expect(page.locator("#drive")).to_be_visible()
    press(page, "Job")
    expect(page.locator("#job-end")).to_be_visible()
    fill(page, field="North")
    press(page, "Save correction")
    assert recorded(yard, 2) == first | {"job": job | {"field": "North"}}
    expect(page.locator("#job-correct")).to_be_disabled()
    press(page, "End job")
    page.click("#yes")
    expect(page.get_by_label("Parcel")).to_have_value("")
    expect(page.get_by_label("Authorisation no.")).to_have_value("EX-1")
    assert page.locator("#job-form input:not(:visible)").count() == 0
    press(page, "Copy last mix")
    expect(page.get_by_label("Authorisation no.").last).to_have_value("S-2")


def test_a_job_that_is_started_while_armed_asks_before_it_forgets_the_crop(page, yard):
    yard.post("/api/arm")
    visit(page, yard.page.url, "Job")
    fill(page, field="North")
    press(page, "Start job")
    expect(page.locator("#question")).to_contain_text("forget the crop")
    assert NewField() not in yard.asked
    press(page, "Start anyway")
    yard.wait(lambda: NewField() in yard.asked)


def test_a_question_left_open_on_one_phone_does_not_end_the_job_begun_on_another(new_phone, yard):
    yard.post("/api/job/start", {"field": "North"})
    left, other = (visit(new_phone(), yard.page.url, "Job") for _ in range(2))
    press(left, "End job")
    left.route("**/api/view*", lambda route: route.abort())  # in a pocket, it hears of nothing
    press(other, "End job")
    other.click("#yes")
    expect(other.locator("#job-start")).to_be_visible()
    fill(other, field="South")
    press(other, "Start job")
    recorded(yard, 3)
    left.evaluate("document.getElementById('yes').click()")
    expect(left.get_by_role("alert")).to_have_text("That job has been ended already.")
    assert yard.view()["job"]["field"] == "South"


def test_a_routine_that_would_be_refused_asks_nothing(page, yard):
    yard.ask(DeviceState(0, "encoder", "No such line"))
    visit(page, yard.page.url, "Service")
    expect(page.locator("#routine-news")).to_contain_text("encoder cannot be read")
    press(page, "Prime")
    expect(page.get_by_role("alert")).to_contain_text("cannot start")
    expect(page.locator("#question")).to_be_hidden()


def test_a_unit_s_nozzle_test_that_loses_pressure_for_a_moment_says_so(page, open_yard, monkeypatch):
    monkeypatch.setattr("weedctl.control.firing.routines.ALIVE_NS", 60e9)
    yard = open_yard(BOOM, "nozzles.count=4")
    visit(page, yard.page.url, "Service")
    page.locator("#service .unit").nth(2).click()
    press(page, "Only unit 3")
    press(page, "Nozzle test")
    press(page, "Start nozzle test")
    yard.wait(lambda: "1" in yard.view()["lamps"][2])
    yard.has_pressure = False
    since_ns = yard.now_ns()
    yard.wait(lambda: yard.now_ns() > since_ns + 30e6)
    yard.has_pressure = True
    expect(page.locator("#routine-news")).to_contain_text("Nozzle test at unit 3: no spray pressure for part of it")
    assert [one.unit for one in yard.asked if isinstance(one, StartService)] == [2]


def test_focus_and_the_grey_board_go_blank_with_the_camera(page, yard, monkeypatch):
    monkeypatch.setattr("weedctl.control.unit.LIGHT_SHOWN_NS", 600e9)
    yard.due.append(LightRead(0, LightReading(1, 127, 0.4)))
    visit(page, yard.page.url, "Service")
    expect(page.locator("#focus, #board")).to_have_text(["40", "127"])
    yard.ask(DeviceState(0, "crop-camera", "The crop camera is unplugged."))
    expect(page.locator("#focus, #board")).to_have_text(["–", "–"])


def test_a_download_that_is_out_of_date_or_gone_says_so(page, yard):
    page.route("**/api/logs", lambda route: route.fulfill(json=[{"name": "000001", "fields": [], "utc_ms": None}]))
    page.route("**/api/report", lambda route: route.fulfill(json=["/reports/old/report.html"]))
    visit(page, yard.page.url, "Service")
    page.wait_for_selector("#logs button")
    press(page, "Make report")
    page.get_by_role("link", name="Report").click()
    expect(page.locator("#downloads")).to_have_text("That report is gone. Make it again.")
    press(page, "Make report")
    expect(page.locator("#downloads a")).to_have_count(1)
    yard.post("/api/job/start", {"field": "South"})
    expect(page.locator("#downloads")).to_contain_text("The record has changed")


@pytest.mark.parametrize(("width", "height"), [(320, 640), (390, 840), (700, 900), (900, 600), (740, 360)])
def test_every_button_holds_its_words_and_stays_on_the_screen(page, yard, width, height):
    files = "report.html record.csv products.csv as-applied.geojson as-applied-shapefile.zip as-applied-isoxml.zip"
    links = [f"/reports/new/{name}" for name in (*files.split(), "technical.html")]
    page.route("**/api/logs", lambda route: route.fulfill(json=[{"name": "000001", "fields": [], "utc_ms": None}]))
    page.route("**/api/report", lambda route: route.fulfill(json=links))
    page.set_viewport_size({"width": width, "height": height})
    visit(page, yard.page.url, "Service")
    page.wait_for_selector("#logs button")
    press(page, "Make report")
    expect(page.locator("#downloads a")).to_have_count(7)
    cut = """() => {
      for (const part of document.querySelectorAll("main [hidden]")) part.hidden = false;
      return [...document.querySelectorAll("button, a")]
        .filter((each) => each.scrollWidth > each.clientWidth || each.getBoundingClientRect().right > innerWidth)
        .map((each) => each.textContent);
    }"""
    assert page.evaluate(cut) == []
