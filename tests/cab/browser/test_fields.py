import re

from playwright.sync_api import expect

from tests.cab.browser.conftest import fill, press, visit
from tests.fields.samples import FIELD, feature, geojson
from weedctl.messages.events import Arm

CUT_CHOICES = """selects => selects.flatMap(select => {
    const copy = select.parentElement.appendChild(select.cloneNode(true));
    copy.style = "width: max-content; position: absolute";
    return copy.offsetWidth > select.offsetWidth ? [select.textContent] : [];
})"""


def add(page, data):
    page.set_input_files("#field-files", {"name": "field.geojson", "mimeType": "application/json", "buffer": data})


def test_a_picked_boundary_that_is_not_in_force_stops_the_page_from_arming_and_alarms_if_another_arms(page, yard):
    visit(page, yard.page.url, "Job")
    add(page, geojson(feature(FIELD, name="North"))["field.geojson"])
    expect(page.locator("#field-news")).to_have_text("Added 1 field.")
    press(page, "Drive")
    for button in ("Arm", "Dry run"):
        press(page, button)
        expect(page.get_by_role("alert")).to_contain_text("The boundary North is not in force.")
    assert not any(isinstance(request, Arm) for request in yard.asked)
    yard.post("/api/arm")
    expect(page.locator("#alarms")).to_contain_text("The boundary North is not in force.")
    press(page, "Disarm")
    expect(page.locator("#arm")).to_be_enabled()
    press(page, "Job")
    press(page, "Start job")
    expect(page.locator("#job-end")).not_to_have_attribute("hidden", "")
    press(page, "Arm")
    expect(page.locator("#arm")).to_have_text("Armed")
    expect(page.locator("#alarms")).to_be_empty()


def test_a_refused_file_is_forgotten_with_the_next_job(page, yard):
    visit(page, yard.page.url, "Job")
    add(page, b"{")
    expect(page.locator("#field-news")).to_contain_text("not JSON")
    fill(page, field="North")
    press(page, "Start job")
    expect(page.locator("#field-news")).to_be_empty()


def test_a_dry_run_at_rest_promises_no_spray(page, yard):
    visit(page, yard.page.url)
    press(page, "Dry run")
    expect(page.locator("#message")).to_contain_text("Standing still")
    expect(page.locator("#message")).not_to_contain_text(re.compile("spray"))


def test_each_choice_of_the_job_form_is_shown_whole_on_a_phone(page, yard):
    visit(page, yard.page.url, "Job")
    assert page.locator("#job select").evaluate_all(CUT_CHOICES) == []
