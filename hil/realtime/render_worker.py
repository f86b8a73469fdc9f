"""Draws the cameras' pictures in a process of its own, so that neither the board nor the wheel waits for one."""

import heapq
import multiprocessing
import os
import select
import signal
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.devices.faults import Fault
from hil.devices.rig import Rig
from hil.realtime.camera import VirtualCamera
from hil.realtime.model import CameraModel
from hil.world.scenarios import World
from weedctl.devices.cameras.plan import CameraPlan
from weedctl.errors import RunError
from weedctl.messages.perception import Camera, Trigger
from weedctl.vision.kernel import tune_process

WIRED_INPUT = "Line1"
READY_WITHIN_S = 300  # the first start compiles the kernels
NICENESS = 2  # behind the daemon's own pixel work


def serial_number(camera: Camera, unit: int = 0) -> str:
    """None is a part of another, since a Pi camera is found by a part of its name."""
    return f"SIM-{f'{unit + 1}-' if unit else ''}{camera.upper()}"


class TriggerPulse(NamedTuple):
    camera: Camera
    host_ns: int


class Conditions(NamedTuple):
    origin_ns: int | None  # the host's time when the rig's clock began; that clock stays at 0 until then
    faults: dict[str, Fault]
    unplugged: frozenset[Camera]


class _FrameInTransit(NamedTuple):
    due_ns: int
    camera: Camera
    frame_id: int
    opened_ns: int
    pixels: NDArray[np.uint8]


class RenderWorker:
    """For one unit's cameras."""

    def __init__(self, world: World, plans: list[CameraPlan], folder: Path) -> None:
        tune_process()  # not after the fork: the child would wait for OpenCV's threads, which it does not inherit
        context = multiprocessing.get_context("fork")  # the world cannot be pickled
        self._pipe, child_end = context.Pipe()
        self._process = context.Process(target=self._draw, args=(world, plans, folder, child_end), daemon=True)
        self._process.start()
        child_end.close()
        with suppress(EOFError):
            if self._pipe.poll(READY_WITHIN_S):
                self._pipe.recv()
                return
        self.close()
        raise RunError("the simulated cameras did not start.")

    def send(self, message: TriggerPulse | Conditions) -> None:
        self._pipe.send(message)

    def exposures_ns(self) -> list[int]:
        """The middle of each of the crop camera's exposures so far, on the rig's clock."""
        self._pipe.send(None)
        times_ns: list[int] = self._pipe.recv()
        return times_ns

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()

    def _draw(self, world: World, plans: list[CameraPlan], folder: Path, pipe: Connection) -> None:
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.nice(NICENESS)
        _Cameras(world, plans, folder).serve(pipe)


class _Cameras:
    def __init__(self, world: World, plans: list[CameraPlan], folder: Path) -> None:
        self._rigs: dict[Camera, Rig] = {}
        self._cameras: dict[Camera, VirtualCamera] = {}
        self._conditions = Conditions(None, {}, frozenset())
        self._in_transit: list[_FrameInTransit] = []
        self._exposures_ns: list[int] = []
        for plan in plans:
            name, rig = plan.camera, Rig(world)
            rig.cameras = {name: rig.cameras[name]}  # so that each is fired alone
            rig.expose(Trigger(0, False, 0.0, 0.0), rig.cameras, 0)  # loads the kernels
            self._rigs[name] = rig
            self._cameras[name] = VirtualCamera(folder, plan.serial_number or "", CameraModel(plan.shape))
            self._cameras[name].plug()

    def serve(self, pipe: Connection) -> None:
        pipe.send(None)
        while True:
            wait_s = max(self._in_transit[0].due_ns - time.monotonic_ns(), 0) / 1e9 if self._in_transit else None
            cables = [end.fileno() for camera in self._cameras.values() for end in camera.sockets]
            select.select([pipe.fileno(), *cables], (), (), wait_s)
            pulses = [
                TriggerPulse(name, ns) for name, camera in self._cameras.items() for ns in camera.software_triggers()
            ]
            while pipe.poll():
                try:
                    message = pipe.recv()
                except EOFError:
                    return
                if isinstance(message, Conditions):
                    self._apply(message)
                elif message is None:
                    pipe.send(self._exposures_ns)
                elif self._cameras[message.camera].is_triggered_by(WIRED_INPUT):
                    pulses.append(message)
            for pulse in sorted(pulses, key=lambda pulse: (pulse.host_ns // 10_000_000, pulse.camera != "row")):
                self._expose(pulse)
                self._deliver()
            self._deliver()

    def _apply(self, conditions: Conditions) -> None:
        self._conditions = conditions
        for name, camera in self._cameras.items():
            self._rigs[name].faults.active = conditions.faults
            if name in conditions.unplugged:
                camera.unplug()
            else:
                camera.plug()

    def _expose(self, pulse: TriggerPulse) -> None:
        name, origin_ns = pulse.camera, self._conditions.origin_ns
        rig, camera = self._rigs[name], self._cameras[name]
        rig_ns = 0 if origin_ns is None else max(pulse.host_ns - origin_ns, 0)
        frame_id = camera.count_exposure()
        rig.cameras[name].set_exposure(camera.exposure(name))
        for frame, arrival_ns in rig.expose(Trigger(frame_id, False, 0.0, 0.0), rig.cameras, rig_ns):
            due_ns = pulse.host_ns + arrival_ns - rig_ns
            heapq.heappush(self._in_transit, _FrameInTransit(due_ns, name, frame_id, pulse.host_ns, frame.pixels))
            if name == "crop":
                self._exposures_ns.append(frame.exposed_ns)

    def _deliver(self) -> None:
        while self._in_transit and self._in_transit[0].due_ns <= time.monotonic_ns():
            frame = heapq.heappop(self._in_transit)
            self._cameras[frame.camera].send(frame.frame_id, frame.opened_ns, frame.pixels)
