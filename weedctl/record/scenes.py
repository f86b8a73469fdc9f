"""Each frame's ground with the shots that it later got, as recorded and as replayed."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from weedctl.config.settings import Settings
from weedctl.control.course import Pose
from weedctl.events import Frame, GroundClassified, Shot, Sighting, Stretch, Trigger
from weedctl.reasons import Reason
from weedctl.record.log import Entry, NewRun, Picture
from weedctl.record.replay import Again, Recent
from weedctl.vision.mark import Mark

SETTLED_MM = 3000  # by this far past the nozzles, a frame's shots and stretches have all been told
MOST_OPEN = 200


@dataclass
class Outcome:
    sighting: Sighting
    fired: list[Mark] = field(default_factory=list)
    dropped: list[tuple[Mark, Reason]] = field(default_factory=list)

    def add(self, mark: Mark, dropped: Reason | None) -> None:
        if dropped:
            self.dropped.append((mark, dropped))
        else:
            self.fired.append(mark)


@dataclass
class Scene:
    at_m: float  # along the log, as the nozzles pass its middle
    trigger: Trigger
    pose: Pose
    picture: Frame | bytes | None
    recorded: Outcome
    replayed: Outcome
    untreated: set[Reason] = field(default_factory=set)


def scenes(batches: Iterable[list[Entry]], settings: Settings) -> Iterator[Scene]:
    """In driving order. Only the last few metres are held."""
    behind_mm, half_mm = settings.nozzles.behind_camera_mm, settings.wheel.trigger_every_mm / 2
    triggers, pictures = Recent[Trigger](), Recent[Frame | bytes](16)
    held: deque[Scene] = deque()
    start_mm = 0.0
    for batch in batches:
        for _, message in batch:
            match message:
                case NewRun():
                    yield from held
                    held.clear()
                    start_mm = message.start_mm
                case Trigger(metering=False):
                    triggers.put(message.trigger_id, message)
                case Picture(content=bytes()):
                    pictures.put(message.exposed_ns, message.content)
                case Picture(content=Frame(camera="crop", trigger=Trigger(metering=False))):
                    pictures.put(message.exposed_ns, message.content)
                case GroundClassified(sighting=sighting) if trigger := triggers.take(sighting.trigger_id):
                    at_m = (start_mm + trigger.odo_mm + behind_mm) / 1000
                    pose = _pose(held[-1], trigger, sighting) if held else Pose()
                    picture = pictures.take(sighting.exposed_ns)
                    held.append(Scene(at_m, trigger, pose, picture, Outcome(sighting), Outcome(sighting)))
                case Again(message=Sighting() as sighting):
                    for scene in held:
                        if scene.trigger.trigger_id == sighting.trigger_id:
                            scene.replayed.sighting = sighting
                case Again(message=Shot() as shot):
                    for scene, mark in _marks(held, shot):
                        scene.replayed.add(mark, shot.dropped)
                case Shot():
                    for scene, mark in _marks(held, message):
                        scene.recorded.add(mark, message.dropped)
                case Stretch(untreated=Reason() as reason):
                    for scene in held:
                        if message.start_mm - half_mm < scene.trigger.odo_mm + behind_mm < message.end_mm + half_mm:
                            scene.untreated.add(reason)
        while held and (
            len(held) > MOST_OPEN or held[-1].trigger.odo_mm - held[0].trigger.odo_mm > behind_mm + SETTLED_MM
        ):
            yield held.popleft()
    yield from held


def _pose(last: Scene, trigger: Trigger, sighting: Sighting) -> Pose:
    motion = sighting.motion
    if motion and motion.since_trigger_id == last.trigger.trigger_id:
        return last.pose.moved(motion.right_mm, motion.forward_mm, math.radians(motion.yaw_deg))
    return last.pose.moved(0.0, trigger.odo_mm - last.trigger.odo_mm, 0.0)


def _marks(held: deque[Scene], shot: Shot) -> Iterator[tuple[Scene, Mark]]:
    own = next((scene for scene in reversed(held) if scene.trigger.trigger_id == shot.trigger_id), None)
    if own is None:
        return
    place = own.pose.to_map(shot.x_mm, shot.start_mm)
    for scene in held:
        x_mm, start_mm = scene.pose.from_map(*place)
        end_mm, front_mm = start_mm + shot.end_mm - shot.start_mm, scene.recorded.sighting.front_mm
        if end_mm > -front_mm and start_mm < front_mm:
            yield scene, Mark(x_mm, start_mm, end_mm)
