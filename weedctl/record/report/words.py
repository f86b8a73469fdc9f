"""Reasons and amounts as a grower would say them, after the event."""

from collections.abc import Iterable

from weedctl.messages.reasons import Reason
from weedctl.record.report.strips import NOT_RECORDED

WHY_DRY = {
    NOT_RECORDED: "Not recorded, as after a power cut",
    Reason.DISARMED: "Not armed",
    Reason.RESTARTED: "Not armed since it was switched on",
    Reason.UNSAFE_METHOD: "Set to a method that damages the crop",
    Reason.UNMEASURED: "Not calibrated",
    Reason.BOARD_RESET: "The valve board restarted",
    Reason.NO_PRESSURE: "No spray pressure",
    Reason.VALVE_STUCK: "A valve stuck open, or a leak",
    Reason.NO_FLOW: "No liquid flowed",
    Reason.NO_LEAD: "Cut off from the lead computer",
    Reason.NO_BOARD: "The valve board did not answer",
    Reason.NO_ENCODER: "The wheel sensor failed",
    Reason.LIFTED: "Lifted",
    Reason.WHEEL_DISAGREES: "The wheel slipped or stuck",
    Reason.REVERSING: "Reversing",
    Reason.STANDING: "Stopping or moving off",
    Reason.DRY_RUN: "A dry run",
    Reason.NO_FIX: "No satellite fix",
    Reason.OUTSIDE_BOUNDARY: "At or beyond the field's edge, or in a no-spray zone",
    Reason.HEIGHT_UNKNOWN: "The camera's height was not known",
    Reason.MEASURING_HEIGHT: "Measuring the camera's height",
    Reason.NO_GUIDANCE: "AgOpenGPS was silent",
    Reason.SECTIONS_OFF: "Switched off by AgOpenGPS",
    Reason.TOO_FAST: "Driving too fast",
    Reason.CHECKING_FLOW: "Checking the valves",
    Reason.PRESSURISING: "Waiting for spray pressure",
    Reason.SERVICE: "Servicing the nozzles",
    Reason.NO_CAMERA: "The camera did not answer",
    Reason.SECTION_OFF: "Part of the bar switched off by AgOpenGPS",
    Reason.COVERAGE_UNKNOWN: "Looking up what was sprayed already",
    Reason.AT_BOUNDARY: "Part of the bar over the field's edge",
    Reason.NO_FRAME: "No picture from the camera",
    Reason.LATE: "The computer fell behind",
    Reason.TOO_DARK: "Too dark, or a dirty lens",
    Reason.TOO_BRIGHT: "Glare",
    Reason.NO_ROW: "The crop row was not found",
    Reason.SECOND_ROW: "A second line of plants beside the row",
    Reason.CROSSING_ROW: "Crop-like plants kept dry where rows cross",
    Reason.BARE_SOIL: "Bare soil, with no row to follow",
    Reason.SOLID_COVER: "Too green to find the row",
    Reason.LEARNING: "Row kept dry while learning the crop",
    Reason.NO_WEEDS: "Row kept dry: too few weeds to learn from",
    Reason.WRONG_PLANT: "Row kept dry: unsure which plant is the crop",
}


def why_dry(reason: str) -> str:
    return WHY_DRY.get(reason) or next(known.words for known in Reason if known == reason).partition(".")[0]


def area(m2: float) -> str:
    return f"{m2 / 10_000:.2f} ha" if m2 >= 1000 else f"{m2:.{0 if m2 >= 100 else 1 if m2 >= 10 else 2}f} m²"


def amount(value: float, unit: str = "L") -> str:
    """In L or kg, or thousandths of them."""
    small = {"L": "mL", "kg": "g"}[unit]
    return f"{value:.2f} {unit}" if value >= 1 else f"{float(f'{value * 1000:.3g}'):g} {small}"


def numbers(values: Iterable[int]) -> str:
    *most, last = map(str, sorted(values))
    return f"{', '.join(most)} and {last}" if most else last
