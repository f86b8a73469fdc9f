"""A whole run on the virtual clock: world, rig, host and score, wired together."""

from typing import Any

from hil.host import Host
from hil.operator import Operator
from hil.rig import LANDING_EVERY_NS, Rig
from hil.scenarios import RUN_DOWN_S
from hil.score.scorer import GroundScore, Scorer
from hil.vehicle import NS_PER_S
from hil.world import World
from weedctl.config.settings import Settings

RUN_DOWN_NS = round(RUN_DOWN_S * NS_PER_S)


class Simulation:
    """Add observers and sources to `host`, and watchers to `rig`, before `run`. The operator is the first source."""

    def __init__(self, world: World, settings: Settings, ground_score: GroundScore, rearm: bool = False) -> None:
        self.world = world
        self.rig = Rig(world)
        self.host = Host(settings, self.rig)
        self.scorer = Scorer(world, settings, ground_score)
        self.rig.splash_watchers.append(self.scorer.splash)
        self.host.observers.append(self.scorer.observe)
        self.host.mourners.append(self.scorer.unfinished)
        self.host.sources.append(Operator(self.rig.faults, rearm))

    def run(self) -> dict[str, Any]:
        while self.host.host_ns < self.world.end_ns - RUN_DOWN_NS:
            self.host.tick()
        return self.finish()

    def finish(self) -> dict[str, Any]:
        """End here. The board plays out what it was sent, and the ground is scored."""
        self.host.kill()
        for waited_ns in range(0, RUN_DOWN_NS + 1, LANDING_EVERY_NS):
            self.rig.advance(self.host.host_ns + waited_ns)
        return self.scorer.finish() | {"faults": [strike.figures() for strike in self.rig.faults.strikes]}
