"""Other settings for a replay: which of them a log can answer for."""

from collections.abc import Iterator

from pydantic import BaseModel

from weedctl.config.settings import Settings
from weedctl.errors import InputError

BUILT_INTO_THE_LOG = (
    "wheel.trigger_every_mm",
    "timing.tick_ms",
    "crop_camera.along_px",
    "crop_camera.across_px",
    "row_camera.width_px",
    "row_camera.height_px",
    "position.boundary",
)
NEED_PIXELS = (
    "vision.method",
    "vision.sensitivity",
    "species",
    "crop.row_spacing_mm",
    "crop.canopy_height_mm",
    "crop_camera",
    "row_camera",
)


def changed_keys(before: BaseModel, after: BaseModel, prefix: str = "") -> Iterator[str]:
    for name, value in before:
        other = getattr(after, name)
        if isinstance(value, BaseModel) and isinstance(other, BaseModel):
            yield from changed_keys(value, other, f"{prefix}{name}.")
        elif prefix + name == "position.boundary" and value and other and value.name == other.name:
            continue  # a desk's copy of the rig's config lies in another folder, and the log holds the boundary itself
        elif value != other:
            yield prefix + name


def check_changes(recorded: Settings, settings: Settings) -> str | None:
    """Raises `InputError` for a change that no replay can show. Returns one that only raw frames can, if any."""
    keys = list(changed_keys(recorded, settings))
    for key in keys:
        if key in BUILT_INTO_THE_LOG:
            section, name = key.split(".")
            value = getattr(getattr(recorded, section), name)
            raise InputError(
                f"{key} decided what was recorded, so a replay cannot change it. "
                f"The log has {'null' if value is None else value}."
            )
    turns_motion_on = settings.wheel.correct_by_camera and not recorded.wheel.correct_by_camera
    needing = (*NEED_PIXELS, *["wheel.correct_by_camera"] * turns_motion_on)
    return next((key for key in keys if key in needing or key.split(".")[0] in needing), None)
