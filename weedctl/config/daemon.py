"""Settings that only `weedctl run` and its clients need."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from weedctl.config.installed import DEFAULT_SOCKET
from weedctl.config.section import Section


class CameraDevice(Section):
    """Which camera it is, and how it is fired."""

    serial_number: str | None = Field(None, min_length=1)
    """As printed on it. Until it is set, the status lists the cameras that are found."""
    trigger: Literal["line", "software"] = "line"
    """`line` fires it from a GPIO line. `software` needs no wire, and places shots less well."""
    trigger_input: str = Field("Line1", min_length=1)
    """The camera's own name for the input that the trigger wire goes to."""
    gain_raw_step_db: float | None = Field(None, gt=0, le=6)
    """For an older camera with only `GainRaw`: one step of it, from the manual. Without it the gain stays lowest."""


class Cameras(Section):
    """The GenICam cameras."""

    producer: Path | None = None
    """The camera maker's GenTL producer, a `.cti` file."""
    crop: CameraDevice = CameraDevice()
    row: CameraDevice = CameraDevice()

    @model_validator(mode="after")
    def _check_two_cameras(self) -> Self:
        if self.crop.serial_number is not None and self.crop.serial_number == self.row.serial_number:
            raise ValueError("crop and row have the same serial_number: give each its own camera")
        return self


class Daemon(Section):
    """Where the daemon keeps its files."""

    socket: Path = DEFAULT_SOCKET
    """The socket for `status`, `arm` and `disarm`. Only the daemon's user and group can open it."""
    state_folder: Path = Path("/var/lib/weedctl")
    """The folder for all that it writes."""
