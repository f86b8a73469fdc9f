"""Perception as the timing process holds it."""

import signal

from weedctl.config.settings import Settings
from weedctl.daemon.child import Child
from weedctl.daemon.messages import FromPerception, Percept, PerceptionSetup
from weedctl.daemon.ring import Stored
from weedctl.events import Camera, SetSensitivity
from weedctl.side import PerceptionStarted

STARTING = "Picture processing is starting."
STOPPED = "Picture processing stopped, and is being started again."


class Perceiver:
    def __init__(self, settings: Settings, rings: dict[Camera, int]) -> None:
        self.child = Child("perception_process", FromPerception, rings.values())
        self.problem: str | None = STARTING
        self._settings_json, self._rings = settings.model_dump_json(), rings
        self._spare_cache = settings.daemon.state_folder / "numba"
        self._sensitivity: SetSensitivity | None = None
        self._died_warming = False

    def send(self, percept: Percept) -> None:
        if isinstance(percept, SetSensitivity):
            self._sensitivity = percept
        channel = self.child.channel
        if self.problem is None and channel and not (channel.unsent_bytes and isinstance(percept, Stored)):
            channel.send(percept)

    def receive(self) -> list[FromPerception]:
        messages: list[FromPerception] | None = self.child.receive()
        if messages is None:
            self._died_warming, self.problem = self.problem is not None, STOPPED
        elif messages and isinstance(messages[0], PerceptionStarted):
            self.problem = None
            if self._sensitivity:
                self.send(self._sensitivity)
        return messages or []

    def keep_up(self, host_ns: int) -> None:
        """A power cut can damage numba's cache, and then warming fails, in ways that include a crash."""
        child = self.child
        if child.is_due(host_ns):
            doubt_cache = self._died_warming and child.exit_status not in (-signal.SIGKILL, -signal.SIGTERM)
            is_our_own = "NUMBA_CACHE_DIR" in child.environment
            if doubt_cache and not is_our_own:
                child.environment["NUMBA_CACHE_DIR"] = str(self._spare_cache)
            child.start(PerceptionSetup(self._settings_json, self._rings, doubt_cache and is_our_own))
