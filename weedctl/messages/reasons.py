"""Every reason for leaving ground dry: its stored code, the operator's words, its effects and its lamp code."""

from enum import Flag, StrEnum, auto
from typing import Self


class Effect(Flag):
    NONE = 0
    ALARMS = auto()  # the other reasons are part of ordinary driving
    SHUTS_MASTER = auto()
    PARTLY_TREATS = auto()  # part of the bar's width is kept dry, and weeds in the rest are sprayed
    ENDS_MARKS = auto()  # the one routine that goes on while the rig rolls


class Reason(StrEnum):
    words: str
    effects: Effect
    lamp_flashes: int  # 0 where it has no code of its own

    def __new__(cls, code: str, words: str, effects: Effect = Effect.NONE, lamp_flashes: int = 0) -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.words, reason.effects, reason.lamp_flashes = code, words, effects, lamp_flashes
        return reason

    # Causes of being disarmed.
    DISARMED = "disarmed", "Not armed. Arm it to spray."
    RESTARTED = "restarted", "Just started. Arm it to spray."
    UNSAFE_METHOD = (
        "unsafe-method",
        "This method damages the crop. Choose adaptive, or set vision.accept_crop_damage.",
        Effect.ALARMS,
    )
    UNMEASURED = (
        "unmeasured",
        "Not calibrated, so only dry runs are allowed. Run `weedctl calibrate`, or `weedctl calibrate accept`.",
    )
    FALLOW_UNCONFIRMED = (
        "fallow-unconfirmed",
        "Fallow kills crop too. Confirm it on the page, with `weedctl arm --fallow` or by a second long press.",
        Effect.NONE,
        7,
    )
    DRILLED_ROW = (
        "drilled-row",
        "Fallow has stopped at a drilled row. If it is a crop, end the job. If it is to die, arm and confirm that.",
        Effect.ALARMS,
        7,
    )
    BOARD_RESET = "board-reset", "The valve board restarted. Check its power, then arm again.", Effect.ALARMS, 2
    NO_PRESSURE = "no-pressure", "No spray pressure. Check the tank and the pump, then arm again.", Effect.ALARMS, 5
    VALVE_STUCK = (
        "valve-stuck",
        "Liquid flows with every nozzle shut, so the master valve was shut. Find the stuck valve or the leak.",
        Effect.ALARMS,
        5,
    )
    NO_FLOW = (
        "no-flow",
        "The flow meter counts no liquid. Check the filter and the meter, then arm again.",
        Effect.ALARMS,
        5,
    )

    # Conditions that hold spraying for as long as they last. The first that is present is the one shown.
    NO_LEAD = (
        "no-lead",
        "The lead computer does not answer. Check it, and the network cable.",
        Effect.ALARMS | Effect.SHUTS_MASTER,
    )
    NO_BOARD = (
        "no-board",
        "The valve board does not answer. Check its USB cable.",
        Effect.ALARMS | Effect.SHUTS_MASTER,
        2,
    )
    NO_ENCODER = (
        "no-encoder",
        "The wheel encoder cannot be read. Check its wiring.",
        Effect.ALARMS | Effect.SHUTS_MASTER | Effect.ENDS_MARKS,
        4,
    )
    LIFTED = "lifted", "The rig is lifted. Lower it to go on.", Effect.SHUTS_MASTER | Effect.ENDS_MARKS
    WHEEL_DISAGREES = (
        "wheel-disagrees",
        "The wheel and the camera disagree about the distance. Check the wheel and its encoder.",
        Effect.ALARMS | Effect.SHUTS_MASTER,
        4,
    )
    REVERSING = "reversing", "Reversing. Drive forward to go on.", Effect.SHUTS_MASTER | Effect.ENDS_MARKS
    STANDING = "standing", "Standing still. Drive forward to start.", Effect.SHUTS_MASTER
    DRY_RUN = "dry-run", "Dry run: weeds are shown, not sprayed.", Effect.SHUTS_MASTER
    NO_FIX = (
        "no-fix",
        "No satellite fix, so the field boundary cannot be kept. Check the antenna.",
        Effect.ALARMS | Effect.SHUTS_MASTER,
    )
    OUTSIDE_BOUNDARY = "outside-boundary", "Outside the field boundary, or in a no-spray zone.", Effect.SHUTS_MASTER
    HEIGHT_UNKNOWN = (
        "height-unknown",
        "The camera's height cannot be told from wheel slip. Set the rig to its height, and check the wheel.",
        Effect.ALARMS,
    )
    MEASURING_HEIGHT = "measuring-height", "Measuring the camera's height. Drive on for a few metres."
    NO_GUIDANCE = (
        "no-guidance",
        "AgOpenGPS is silent. Check the network, and that it has a field open.",
        Effect.ALARMS | Effect.SHUTS_MASTER,
    )
    SECTIONS_OFF = "sections-off", "AgOpenGPS has switched the sections off."
    TOO_FAST = "too-fast", "Too fast. Slow down."
    RETRACING = "retracing", "This ground was passed already."
    CHECKING_FLOW = "checking-flow", "More liquid flows than it should. Checking the valves for a moment."

    # Other states of the controller.
    PRESSURISING = "pressurising", "Waiting for spray pressure."
    SERVICE = "service", "A nozzle service routine is running."
    HEIGHT_UNSURE = (
        "height-unsure",
        "Unsure of the camera's height, so it keeps further from the crop. Check the rig's height.",
    )
    NO_COMPUTER = "no-computer", "Its units are dry. Check its power and its network cable.", Effect.ALARMS
    COMPUTER_DIFFERS = "computer-differs", "Its units are dry. Give it the lead's version and config.", Effect.ALARMS
    NO_CAMERA = "no-camera", "A camera does not answer. Check its cable.", Effect.ALARMS, 3
    SECTION_OFF = "section-off", "AgOpenGPS has switched part of the bar off.", Effect.PARTLY_TREATS
    COVERED = "covered", "This ground was sprayed already. To spray it again, start a new job.", Effect.PARTLY_TREATS
    COVERAGE_UNKNOWN = "coverage-unknown", "Looking up whether this ground was sprayed already."
    AT_BOUNDARY = "at-boundary", "Part of the bar is outside the field boundary.", Effect.PARTLY_TREATS

    # What was wrong with one frame's ground.
    NO_FRAME = "no-frame", "No picture of this ground. If it lasts, check the crop camera.", Effect.ALARMS, 3
    LATE = "late", "Pictures are ready too late. Slow down."
    TAUGHT = "taught", "This ground was judged before it was taught the crop, so it is left dry."
    TOO_DARK = "too-dark", "The picture is too dark. Check the lens and the light.", Effect.ALARMS
    TOO_BRIGHT = "too-bright", "The picture is too bright. Check for glare on the lens.", Effect.ALARMS
    BLURRED = (
        "blurred",
        "The picture is too blurred to spray by. Wipe the crop camera's lens, and check its focus.",
        Effect.ALARMS,
    )
    SOFT_PICTURE = (
        "soft-picture",
        "The picture is blurred, so the row is kept dry. Wipe the crop camera's lens, and check its focus.",
        Effect.ALARMS | Effect.PARTLY_TREATS,
    )
    NO_ROW = "no-row", "The crop row cannot be found. Steer onto the row."
    SECOND_ROW = (
        "second-row",
        "A second line of plants runs beside the row. For twin rows or beds, set crop.row_offsets_mm.",
    )
    CROSSING_ROW = (
        "crossing-row",
        "Another row seems to cross this one. Plants that look like the crop are kept dry.",
        Effect.PARTLY_TREATS,
    )
    MAYBE_ROW = "maybe-row", "Plants stand in line here, as if drilled, so fallow leaves them dry."
    BARE_SOIL = "bare-soil", "Bare soil: no crop row to follow."
    SOLID_COVER = "solid-cover", "The ground is all green, so the crop row cannot be told apart."
    LEARNING = "learning", "Learning the crop. The row is kept dry for now.", Effect.PARTLY_TREATS
    NO_WEEDS = "no-weeds", "Too few weeds to learn from, so the row is kept dry.", Effect.PARTLY_TREATS
    WRONG_PLANT = (
        "wrong-plant",
        "It may have learned the wrong plant, so the row is kept dry. Look at the crop behind you.",
        Effect.ALARMS | Effect.PARTLY_TREATS,
    )


def reasons_that(effect: Effect) -> frozenset[Reason]:
    """Keep the set: testing a flag is too slow for every tick."""
    return frozenset(reason for reason in Reason if effect in reason.effects)


_SPRAYED, _ALARMING = reasons_that(Effect.PARTLY_TREATS) | {None}, reasons_that(Effect.ALARMS)


def words_for(reason: Reason | None) -> str:
    return reason.words if reason else "Spraying."


def is_sprayed(untreated: Reason | None) -> bool:
    """Whether weeds are sprayed on all or part of the bar's width, on ground that is recorded with this reason."""
    return untreated in _SPRAYED


def alarms(reason: Reason | None) -> bool:
    return reason in _ALARMING
