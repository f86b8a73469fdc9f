"""The simulated person who commissions the rig: they drive, lay sheets and read a ruler or a jug."""

import cmath
import math
import mmap
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter

import numpy as np

from hil.devices.droplets import Splash
from hil.world.light import WEATHERS
from hil.world.scenarios import RATE_M_S2, SMOOTH, Route, World
from hil.world.vehicle import NS_PER_S, Floats, SpeedProfile, Vehicle
from hil.yard.floor import GRID, Floor, Laid, scattered
from weedctl.commission.calibration import target
from weedctl.commission.calibration.stops import roll_mm
from weedctl.config.boom import units_of
from weedctl.config.loading.calibration import BAR_OFFSET
from weedctl.config.loading.load import load_settings
from weedctl.config.schema.settings import Settings
from weedctl.control.firing.routines import MARK_EVERY_MM

YARD_MM = 2_000_000
MOST_KNOTS = 4096
PRINT_SCALE = 0.97  # as "fit to page" leaves it
RUN_UP_MM = 5000
AS_BUILT = (
    "wheel.edge_mm=1.037",
    "crop_camera.height_mm=1024",
    "crop_camera.focal_length_px=1371",
    "crop_camera.distortion=-0.08",
    "crop_camera.twist_deg=1.6",
    "crop_camera.tilt_ahead_deg=1.2",
    "crop_camera.tilt_right_deg=-0.8",
    "row_camera.height_mm=1045",
    "row_camera.focal_length_px=497",
    "row_camera.distortion=-0.06",
    "row_camera.pitch_deg=47.5",
    "row_camera.yaw_deg=-2",
    "row_camera.roll_deg=1.3",
    "row_camera.ahead_mm=60",
    "row_camera.right_mm=-35",
    "nozzles.behind_camera_mm=823",
    "nozzles.right_of_camera_mm=7",
    "nozzles.flow_l_min=0.074",
    "valves.open_delay_ms=6",
    "valves.close_delay_ms=4.5",
)
"""How the practice rig differs from the reference rig that its config describes."""
IN_PROPORTION = ("edge_mm", "height_mm", "focal_length_px", "flow_l_min")
EITHER_WAY = ("_deg", "_camera_mm", "flow_l_min")
BOOM_OFFSET_MM = 12


def as_built(settings: Settings, truths: Sequence[str] = ()) -> Settings:
    """A rig that is as far from `settings` as `AS_BUILT` is from the reference rig, with `truths` over that."""
    departures = []
    for unit in units_of(settings):
        sign = -1 if unit.index % 2 else 1  # so that one unit's calibration does not suit the next
        for key, _, text in (override.partition("=") for override in AS_BUILT):
            is_own = bool(settings.units) and not key.startswith(("wheel", "row_camera"))
            own, reference = attrgetter(key)(unit.settings if is_own else settings), attrgetter(key)(Settings())
            way = sign if is_own and key.endswith(EITHER_WAY) else 1
            departure = own * (float(text) / reference - 1) if key.endswith(IN_PROPORTION) else float(text) - reference
            departures.append(f"{f'units.{unit.index + 1}.' * is_own}{key}={own + way * departure:.6f}")
            if is_own and key == BAR_OFFSET:  # the bars stay end to end
                departures.append(f"units.{unit.index + 1}.right_mm={unit.right_mm - way * departure + BOOM_OFFSET_MM}")
    return load_settings(None, [*departures, *truths], settings, as_built=True)


class SharedMotion(SpeedProfile):
    """A drive that is written as it goes, in memory that forked processes share."""

    def __init__(self) -> None:
        super().__init__(0.0)
        self._shared = np.frombuffer(mmap.mmap(-1, 3 * MOST_KNOTS * 8)).reshape(3, -1)
        self.share()

    @property
    def end_s(self) -> float:
        return max(self._knots[-1][0], float(self._shared[0, -1]))

    def share(self) -> None:
        """The last knot fills the rest. It goes in back to front, so that a reader always finds times in order."""
        knots = np.array(self._knots[-MOST_KNOTS:]).T
        self._shared[:, knots.shape[1] :] = knots[:, -1:]
        for index in reversed(range(knots.shape[1])):
            self._shared[:, index] = knots[:, index]

    def _columns(self) -> Floats:
        return self._shared


class Technician:
    """Give `see` every splash of the rig that is built on `world`. They work at one `unit` at a time."""

    def __init__(self, truth: Settings, seed: int) -> None:
        self.floor, self.motion = Floor(seed), SharedMotion()
        vehicle = Vehicle(SpeedProfile(0).shunt(YARD_MM, 1, 1), SMOOTH, self.floor, seed)
        vehicle.motion = self.motion
        route = Route(self.motion, ((0, YARD_MM),))
        self.world = World(truth, self.floor, WEATHERS["overcast"](seed), route, vehicle, (), seed)  # type: ignore[arg-type]
        self.units = units_of(truth)
        self.unit = self.units[0]
        self._random = np.random.default_rng([seed, 11])
        self._splashes: deque[tuple[int, Splash]] = deque(maxlen=1000)
        self._caught_ul = 0.0

    def see(self, splash: Splash, unit: int = 0) -> None:
        self._splashes.append((unit, splash))
        self._caught_ul += splash.volume_ul

    def drive(self, rig_ns: int, distance_mm: float, speed_m_s: float) -> int:
        """Returns when it will have stopped. The encoder has worked out this second already, so it waits that out."""
        self.motion.hold(rig_ns // NS_PER_S + 1.1 - self.motion.end_s).shunt(distance_mm, speed_m_s, RATE_M_S2)
        self.motion.share()
        return math.ceil(self.motion.end_s * NS_PER_S)

    def lay_camera_sheets(self) -> None:
        truth = self.unit.settings
        pitch = complex(truth.crop_camera.across_px * truth.crop_camera.soil_mm_per_px / 3, roll_mm(truth))
        self.floor.lay(scattered(self._ahead(pitch.imag), pitch, PRINT_SCALE, self.world.seed))

    def lay_nozzle_sheet(self) -> None:
        # Anywhere between two dots, or a pass that left no whole dot on the grid would do so again and again.
        reach_mm = np.array([25, MARK_EVERY_MM / 2])
        middle = self._ahead(RUN_UP_MM) + complex(*self._random.uniform(-reach_mm, reach_mm))
        self.floor.lay([Laid(GRID, middle, PRINT_SCALE * cmath.exp(1j * self._random.normal(0, 0.04)))])
        self._splashes.clear()

    def read_mark(self) -> tuple[int, int, int] | None:
        """Its rear end, front end and middle, to the nearest mm of the sheet's scales."""
        half_jet = 0.5j * self.unit.settings.nozzles.jet_along_mm
        for sheet in (sheet for sheet in self.floor.laid if sheet.page == GRID):
            for _, splash in self._splashes:
                ends = complex(splash.x0_mm, splash.y0_mm) - half_jet, complex(splash.x1_mm, splash.y1_mm) + half_jet
                rear, front = ((end - sheet.middle) / sheet.turn - target.GRID_ORIGIN for end in ends)
                if rear.imag >= 0 and front.imag <= target.GRID_MM[1] and 0 <= rear.real <= target.GRID_MM[0]:
                    return round(rear.imag), round(front.imag), round((rear + front).real / 2)
        return None

    def read_order(self) -> str:
        """What they saw of the nozzles that have opened since they last said."""
        first_mm = {(unit, splash.nozzle): splash.x0_mm for unit, splash in self._splashes}
        self._splashes.clear()
        directions = {after > before for before, after in pairwise(first_mm.values())}
        how = (
            "out of turn" if len(directions) > 1 else f"in turn, from the {'right' if False in directions else 'left'}"
        )
        parts = [
            f", under unit {unit.index + 1} in part {part}"
            for unit in self.units
            for part, nozzles in enumerate(unit.board_nozzles, 1)
            if self.world.truth.units and any((unit.index, nozzle) in first_mm for nozzle in nozzles)
        ]
        return f"{len(first_mm)} nozzles opened {how}{''.join(parts)}." if first_mm else "No nozzle opened."

    def empty_jug(self) -> float:
        """The ml that the nozzles have given since it was last emptied."""
        caught_ul, self._caught_ul = self._caught_ul, 0.0
        return caught_ul / 1000

    def _ahead(self, distance_mm: float) -> complex:
        x_mm, y_mm = self.world.vehicle.carried(np.array([self.motion.end_mm + distance_mm]), self.unit.right_mm, 0.0)
        return complex(x_mm[0], y_mm[0])
