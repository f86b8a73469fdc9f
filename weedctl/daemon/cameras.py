"""A camera as the timing process holds it."""

from typing import Literal

from weedctl.daemon.child import Child
from weedctl.daemon.messages import CameraFailed, CameraOpen, CameraSetup, Fire, FromCamera
from weedctl.daemon.ring import Stored, new_ring
from weedctl.devices.camera_plan import CameraPlan
from weedctl.events import DeviceState, Exposure, Trigger

GLANCE_EVERY_NS = 900_000_000  # with no other need for a picture, one still shows that the camera is there


class CameraLink:
    def __init__(self, plan: CameraPlan) -> None:
        self.plan = plan
        self.ring = new_ring(plan.shape)
        self.child = Child("camera_process", FromCamera, [self.ring], plan.camera)
        self.latest: Stored | None = None
        self._state: Literal["away", "open", "tried", "in use"] = "away"
        self._problem: str | None = "is starting"
        self._trial_problem: str | None = None  # stays on show through the next trial, so that it can be read
        self._told: str | None = None
        self._exposure: Exposure | None = None
        self._fired_ns = 0

    def wants(self, trigger: Trigger, host_ns: int, is_resting: bool) -> bool:
        """Until a first frame ties the camera's count to ours, only one trigger may be under way."""
        is_needed = not trigger.metering or (self.plan.camera == "crop" and not is_resting)
        # At rest, nothing but an open page has a use for the row camera, and it ends the rest.
        is_due = host_ns - self._fired_ns > GLANCE_EVERY_NS * (2 if is_resting and self.plan.camera == "row" else 1)
        return (is_needed or is_due) and self._state in ("open", "in use")

    def fire(self, trigger: Trigger, edge_ns: int | None, host_ns: int) -> None:
        self.child.send(Fire(trigger, edge_ns))
        self._fired_ns = host_ns
        if self._state == "open":
            self._state = "tried"

    def expose(self, exposure: Exposure) -> None:
        self._exposure = exposure
        if self._state != "away":
            self.child.send(exposure)

    def receive(self) -> list[Stored]:
        messages, frames = self.child.receive(), []
        if messages is None:
            self._lose(self._problem or "stopped, and is being started again")
        for message in messages or ():
            if isinstance(message, CameraFailed):
                self._trial_problem = message.problem if self._state == "tried" else None
                self._lose(message.problem)
            elif isinstance(message, CameraOpen):
                self._problem = self._trial_problem or "waits for its first picture"
                self._state = "open"
                if self._exposure:
                    self.child.send(self._exposure)
            else:
                self._state, self._problem, self.latest = "in use", None, message
                frames.append(message)
        return frames

    def keep_up(self, host_ns: int) -> list[DeviceState]:
        """Call it each tick."""
        if self.child.is_due(host_ns):
            self.child.start(CameraSetup(self.plan, self.ring))
        if self._problem == self._told:
            return []
        self._told, name = self._problem, self.plan.camera
        sentence = self._problem and f"The {name} camera {self._problem}."
        return [DeviceState(host_ns, "crop-camera" if name == "crop" else "row-camera", sentence)]

    def _lose(self, problem: str) -> None:
        self._state, self._problem, self.latest = "away", problem, None
