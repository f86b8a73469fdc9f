"""What the daemon's processes say to each other. Each child is first sent its `Setup`."""

import msgspec

from weedctl import events
from weedctl.daemon.ring import Stored
from weedctl.devices.camera_plan import CameraPlan
from weedctl.events import Camera, Message
from weedctl.side import Note, PerceptionStarted, Request, Stream
from weedctl.status import Status


class CameraSetup(Message, frozen=True):
    plan: CameraPlan
    ring: int


class Fire(Message, frozen=True):
    trigger: events.Trigger
    edge_ns: int | None  # None: fire it by software


class CameraOpen(Message, frozen=True):
    """It waits for one trigger."""


class CameraFailed(Message, frozen=True):
    problem: str


ToCamera = CameraSetup | Fire | events.Exposure
FromCamera = CameraOpen | CameraFailed | Stored


class PerceptionSetup(Message, frozen=True):
    settings_json: str
    rings: dict[Camera, int]
    empty_cache: bool


Percept = Stored | events.SetSensitivity | events.NewField


class Perceived(Message, frozen=True):
    event: Percept
    commands: list[events.PerceptionCommand]


ToPerception = PerceptionSetup | Percept
FromPerception = PerceptionStarted | Perceived


class SideSetup(Message, frozen=True):
    settings_json: str
    rings: dict[Camera, int]
    notes: list[Note]


Told = events.ControllerEvent | events.ControllerCommand | Percept | events.PerceptionCommand | PerceptionStarted | Note


class Entry(msgspec.Struct, frozen=True, array_like=True):
    stream: Stream
    number: int  # counts from 0 in each stream
    host_ns: int
    message: Told


class Batch(Message, frozen=True):
    host_ns: int
    entries: list[Entry]
    status: Status | None


class Watching(Message, frozen=True):
    """Somebody looks at the pictures, so they should keep coming at the full rate."""


ToSide = SideSetup | Batch
FromSide = Request | Watching


class CheckSetup(Message, frozen=True):
    config: str | None
    overrides: tuple[str, ...]


class Checked(Message, frozen=True):
    settings_json: str | None
    problem: str | None
