"""The events that the Controller takes."""

from typing import Literal

import msgspec

from weedctl.messages.base import BoardMessage, Message, UnitMessage
from weedctl.messages.perception import BufferedFrame, ClassifiedFrame, Frame, LightReading
from weedctl.messages.reasons import Reason

Confirmed = Literal["fallow", "row"]
"""What the operator vouches for on arming: that every plant is to die, or that even a drilled row in view is."""


class Tick(Message, frozen=True, tag="Tick"):
    """Time has passed. It comes every `timing.tick_ms`, less often at rest, after the other events that are due."""

    host_ns: int


class EncoderEdges(Message, frozen=True, tag="EncoderEdges"):
    """Edges since the last batch, oldest first. A step is +1 or -1, or more where `lost` edges were corrected for."""

    host_ns: int
    edges_ns: tuple[int, ...]
    steps: tuple[int, ...]
    lost: int = 0


class GroundClassified(Message, frozen=True, tag="GroundClassified"):
    host_ns: int
    classified: ClassifiedFrame = msgspec.field(name="sighting")


class LightRead(Message, frozen=True, tag="LightRead"):
    host_ns: int
    reading: LightReading


class ForgetWeeds(UnitMessage, frozen=True, tag="ForgetWeeds"):
    """Perception has been taught, so nothing that it marked until now may be sprayed."""

    host_ns: int


class Arm(Message, frozen=True, tag="Arm"):
    host_ns: int
    confirmed: Confirmed | None = None  # needed in fallow


class Disarm(Message, frozen=True, tag="Disarm"):
    host_ns: int
    cause: Reason = Reason.DISARMED  # another where a fault on another computer of the boom is passed on


class Leased(Message, frozen=True, tag="Leased"):
    """On a computer that follows a lead: whether it holds the lead's lease to spray."""

    host_ns: int
    is_leased: bool


class SetDryRun(Message, frozen=True, tag="SetDryRun"):
    """In a dry run shots are planned and recorded as dropped, and no valve opens."""

    host_ns: int
    dry_run: bool


class SetFallow(Message, frozen=True, tag="SetFallow"):
    """A job in fallow begins or ends, which disarms. It is no request: the host loop makes it from the job's note."""

    host_ns: int
    is_fallow: bool


class SetUnmeasured(Message, frozen=True, tag="SetUnmeasured"):
    """The calibration steps that a real rig still lacks. With any, it can be armed only for a dry run."""

    host_ns: int
    steps: tuple[str, ...]


class ArmButton(Message, frozen=True, tag="ArmButton"):
    """The button's debounced level, at start and on each change. A press disarms, and a long one arms."""

    host_ns: int
    pressed: bool


class Lift(Message, frozen=True, tag="Lift"):
    host_ns: int
    lifted: bool


class DeviceState(UnitMessage, frozen=True, tag="DeviceState"):
    """A device went missing (`problem` says how) or is in use again (`problem` is None)."""

    host_ns: int
    device: Literal["crop-camera", "row-camera", "encoder"]
    problem: str | None


class BoardLinked(BoardMessage, frozen=True, tag="BoardLinked"):
    """The handshake is done and the clocks agree. `was_reset`: the board has restarted since it was last linked."""

    host_ns: int
    was_reset: bool
    serial: str = ""  # the board's unique id in hex, as its USB port gives it


class BoardLost(BoardMessage, frozen=True, tag="BoardLost"):
    host_ns: int
    problem: str


class BoardReport(BoardMessage, frozen=True, tag="BoardReport"):
    """The board's acknowledgement. Counts are of valve states since the report before."""

    host_ns: int
    pressure_ok: bool
    states_accepted: int
    states_dropped: int  # late, damaged or lost on the way
    flow_pulses: int = 0  # of the flow meter, also since the report before


class Fix(Message, frozen=True, tag="Fix"):
    """A valid position of the antenna, in WGS84. A receiver with no fix sends none."""

    host_ns: int
    longitude_deg: float
    latitude_deg: float
    course_deg: float | None = None  # clockwise from true north
    utc_ns: int | None = None
    error_mm: float = 0.0  # how far off it may be, by the receiver's own account
    delay_mm: float = 0.0  # the part of that error which is only doubt about how long it took to reach a follower


Ring = tuple[tuple[float, float], ...]  # longitude and latitude of each corner
Polygons = tuple[tuple[Ring, ...], ...]  # each an outer ring and then its holes


class SetBoundary(Message, frozen=True, tag="SetBoundary"):
    """Spray only inside these polygons. With none, the rig stays dry if one `is_required` or its config names one."""

    host_ns: int
    polygons: Polygons
    error_mm: float = 0.0  # how far off they may be
    is_required: bool = False


class SetCovered(Message, frozen=True, tag="SetCovered"):
    """The ground within `window`, which lies round and ahead of the bar, that this job has sprayed already."""

    host_ns: int
    window: Ring
    polygons: Polygons


class SetSections(Message, frozen=True, tag="SetSections"):
    """AgOpenGPS is there, and has these of its sections on. Bit 0 is the leftmost."""

    host_ns: int
    sections: int


Routine = Literal["test", "prime", "flush", "jug", "marks"]
Liquid = Literal["mix", "water"]


class StartService(BoardMessage, frozen=True, tag="StartService"):
    """A confirmed request to open valves at rest. `test` opens each nozzle in turn; the others hold them all open.

    `marks` alone goes on once the rig moves off: one nozzle prints a dotted line, for one short pass.
    """

    host_ns: int
    routine: Routine
    nozzles: int  # a bit a nozzle
    seconds: float = 0.0
    liquid: Liquid | None = None  # what the operator says is in the lines, for the record


class ServiceAlive(Message, frozen=True, tag="ServiceAlive"):
    """Whoever started the routine is still there. It ends without one each second, and on `Disarm`."""

    host_ns: int


StandingEvent = (
    SetDryRun
    | SetUnmeasured
    | SetFallow
    | Leased
    | ArmButton
    | Lift
    | DeviceState
    | BoardLinked
    | BoardLost
    | SetBoundary
    | SetCovered
    | SetSections
)
"""Those that hold until the next of their kind."""


class FreshStart(Message, frozen=True, tag="FreshStart"):
    """A job begins while disarmed. The controller forgets all but this, so that a replay can begin here too."""

    host_ns: int
    odo_mm: float
    front_mm: float  # the furthest that the bar has been
    disarm_cause: Reason
    trigger_ids: dict[int, int]  # each unit's latest
    standing: tuple[StandingEvent, ...]


ControllerEvent = (
    StandingEvent
    | FreshStart
    | Tick
    | EncoderEdges
    | GroundClassified
    | LightRead
    | ForgetWeeds
    | Arm
    | Disarm
    | BoardReport
    | Fix
    | StartService
    | ServiceAlive
)


EVERY_TICK = frozenset({Tick, EncoderEdges})
"""Only replay has a use for these."""


def unit_of(message: Message) -> int | None:
    """None for a message that concerns the whole vehicle."""
    match message:
        case Tick() | DeviceState(device="encoder"):
            return None
        case UnitMessage():
            return message.unit
        case GroundClassified():
            return message.classified.unit
        case LightRead():
            return message.reading.unit
        case Frame():
            return message.trigger.unit
        case BufferedFrame():
            return message.frame.trigger.unit
    return None
