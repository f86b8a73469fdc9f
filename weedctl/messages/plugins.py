"""Plugins, which run beside the control path, and the messages that only they and the host loop exchange."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from weedctl.messages import events
from weedctl.messages.base import Message, UnitMessage
from weedctl.messages.commands import QueueValves, SpraySoFar
from weedctl.messages.perception import Exposure, Frame, LightReading, NewField, Recall, SetSensitivity, Specimen
from weedctl.messages.status import Status

Stream = Literal["control", "perception"]
AnyMessage = TypeVar("AnyMessage", bound=Message)
JOB, FALLOW = "job", "fallow"
"""The topic of a job's note, and the one of its details that the host loop acts on."""
FIELD = "field"
"""The topic of the note that gives a job's outline."""
TAUGHT = "taught"
"""The topic of the note that lists the plants which the operator has called crop."""


class Note(Message, frozen=True, tag="Note"):
    """For the record and the page, such as a job's details. Every plugin observes it. The core does not."""

    topic: str
    details: dict[str, Any]


class Problem(Message, frozen=True, tag="Problem"):
    """Shown in the status under `source`, as a whole sentence, until it is sent again as None. Spraying goes on."""

    source: str
    problem: str | None
    is_alarm: bool = False  # then its first sentence says what is wrong, and the rest what to do


class Silence(Message, frozen=True, tag="Silence"):
    """Quiets these alarms, on every phone and the buzzer, until each has ended."""

    ids: tuple[str, ...]


class Missed(Message, frozen=True, tag="Missed"):
    """This many messages of a stream are lost at this point."""

    stream: Stream
    count: int


class PerceptionStarted(UnitMessage, frozen=True, tag="PerceptionStarted"):
    """A new `Perception` takes the events from here on."""


Request = (
    events.Arm
    | events.Disarm
    | events.SetDryRun
    | events.StartService
    | events.ServiceAlive
    | events.Fix
    | events.SetBoundary
    | events.SetCovered
    | events.SetSections
    | SetSensitivity
    | NewField
    | Recall
    | Note
    | Problem
    | Silence
)

Submit = Callable[[Request], None]
"""Any thread may call it, and it does not wait. It fills in `host_ns`, so pass 0."""


RECORDER_ONLY = events.EVERY_TICK | {
    events.BoardReport,
    events.GroundClassified,
    events.LightRead,
    Exposure,
    LightReading,
    QueueValves,
    SpraySoFar,
}
"""These are most of the journal, and the daemon gives them to no other plugin."""


class Plugin(Protocol):
    """The recorder or the cab page. One thread calls every plugin, so one that waits holds up the others."""

    def observe(self, host_ns: int, message: Message) -> None:
        """Each event as it was delivered, then the commands that it brought. See `RECORDER_ONLY`."""

    def wants_pixels(self, frame: Frame) -> bool:
        """Asked before `observe`. A frame that nobody wanted, or that is gone by now, may come with no pixels."""

    def show(self, host_ns: int, status: Status) -> None:
        """Five times a second (half that while the daemon rests), and soon after a request."""

    def close(self) -> None: ...


def taught_note(specimens: dict[str, Specimen]) -> Note:
    """Each by the name of its photo. It replaces the note before."""
    return Note(TAUGHT, {"crop": msgspec.to_builtins(specimens)})


def taught_specimens(note: Note) -> dict[str, Specimen]:
    return msgspec.convert(note.details.get("crop"), dict[str, Specimen])


def stamped(request: AnyMessage, host_ns: int) -> AnyMessage:
    return msgspec.structs.replace(request, host_ns=host_ns) if hasattr(request, "host_ns") else request
