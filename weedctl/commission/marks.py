"""One pass of `calibrate nozzles`: the rig prints a dotted line in water, and drives over a sheet that it can see."""

from collections import deque
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.commission.camera_fit import on_floor
from weedctl.commission.finding import find_markers, upright_grey
from weedctl.commission.routines import run_routine
from weedctl.commission.sheets import GRID_MARKERS
from weedctl.config.settings import Settings
from weedctl.daemon.channel import Channel
from weedctl.daemon.client import Client, connect
from weedctl.daemon.messages import Batch
from weedctl.daemon.requests import Follow
from weedctl.daemon.ring import Stored
from weedctl.errors import RunError
from weedctl.events import BoardReport, EncoderEdges, Frame, QueueValves, StartService

LONGEST_PASS_S = 60
FIT_NS = 60_000_000
LOOK_EVERY_MM = 150  # so a pass has 100 frames at most


class MarkerSeen(NamedTuple):
    exposed_ns: int
    on_sheet: complex
    in_frame: complex


class Pass:
    """Give it all that the daemon does during the pass."""

    def __init__(self, settings: Settings) -> None:
        self.nozzle = marking_nozzle(settings)
        self.drives_ns: list[tuple[int, int]] = []
        self.markers: list[MarkerSeen] = []
        self.states_dropped = 0
        self._settings = settings
        self._edges_ns: list[int] = []
        self._steps: list[int] = []

    def observe(self, message: object) -> None:
        match message:
            case EncoderEdges():
                self._edges_ns += message.edges_ns
                self._steps += message.steps
            case BoardReport():
                self.states_dropped += message.states_dropped
            case QueueValves():
                for state in message.states:
                    goes_on = self.drives_ns and self.drives_ns[-1][1] == state.start_ns
                    self.drives_ns.append((self.drives_ns.pop()[0] if goes_on else state.start_ns, state.end_ns))
            case Frame(camera="crop"):
                camera = self._settings.crop_camera
                for number, corners in find_markers(upright_grey(message, camera.turn_deg)).items():
                    if number in GRID_MARKERS:
                        middle = complex(on_floor(camera, corners).mean())
                        self.markers.append(MarkerSeen(message.exposed_ns, GRID_MARKERS[number], middle))

    def wheel(self, times_ns: list[int]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Its travel in mm and its speed in mm/ms at each time. NaN where it stood."""
        edges_ns, travel_mm = np.array(self._edges_ns, np.int64), np.cumsum(self._steps) * self._settings.wheel.edge_mm
        fits = np.full((len(times_ns), 3), np.nan)
        for fit, host_ns in zip(fits, times_ns, strict=True):
            near = np.abs(edges_ns - host_ns) < FIT_NS
            if len(set(edges_ns[near])) > 3:
                fit[:] = np.polyfit((edges_ns[near] - host_ns) / 1e6, travel_mm[near], 2)
        return fits[:, 2], fits[:, 1]


def marking_nozzle(settings: Settings) -> int:
    """The one nearest the camera's line, counted from 0."""
    return min(range(settings.nozzles.count), key=lambda nozzle: abs(settings.nozzles.x_mm(nozzle)))


def drive_pass(daemon: Client, settings: Settings) -> Pass:
    """Returns once the rig has moved off and stopped again."""
    watched, waiting = Pass(settings), deque[Frame]()
    connection, rings = connect(settings.daemon.socket)
    with closing(Channel(connection, Batch)) as journal:
        journal.send(Follow())
        looked_mm = daemon.status().odo_mm

        def watch() -> None:
            nonlocal looked_mm
            journal.wait(0 if waiting else 0.05)
            try:
                messages = [entry.message for batch in journal.receive() for entry in batch.entries]
            except ConnectionError as error:
                raise RunError(f"the daemon stopped answering: {error}.") from error
            for message in messages:
                if not isinstance(message, Stored):
                    watched.observe(message)
                elif message.frame.camera == "crop" and message.frame.trigger.odo_mm > looked_mm + LOOK_EVERY_MM:
                    looked_mm = message.frame.trigger.odo_mm
                    # Copied at once: the daemon keeps only the last second, and a Pi may search slower than that.
                    waiting.extend(filter(None, [rings["crop"].load(message)]))
            if waiting:
                watched.observe(waiting.popleft())

        run_routine(daemon, StartService(0, "marks", 1 << watched.nozzle, LONGEST_PASS_S), watch)
        for _ in range(4):  # the journal runs a little behind
            watch()
    for frame in waiting:
        watched.observe(frame)
    return watched
