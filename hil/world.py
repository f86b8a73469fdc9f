"""Everything about a simulated run that is settled before it starts."""

from dataclasses import dataclass, replace
from pathlib import Path

from hil.faults import LOST_ROW_MM, Fault
from hil.field.drawn import DrawnField
from hil.field.spec import Patch
from hil.light import WEATHERS, Weather
from hil.photo_ground import PhotoGround
from hil.scenarios import Driver, Route, Scenario
from hil.vehicle import NS_PER_S, Vehicle
from weedctl.config.settings import Settings
from weedctl.errors import InputError
from weedctl.field.photos import PhotoFolder


@dataclass(frozen=True)
class World:
    """`truth` is the rig as it is built, which need not be as the product's settings describe it."""

    truth: Settings
    ground: DrawnField | PhotoGround
    weather: Weather
    route: Route
    vehicle: Vehicle
    faults: tuple[Fault, ...]
    seed: int

    @property
    def end_ns(self) -> int:
        return int(self.route.motion.end_s * NS_PER_S)


def drawn_world(
    scenario: Scenario, truth: Settings, speed_m_s: float, length_m: float, seed: int, faults: tuple[Fault, ...] = ()
) -> World:
    route = scenario.drive(Driver(truth, speed_m_s, seed), 1000 * length_m)
    patches = [Patch(*span_mm, "headland") for span_mm in route.headlands_mm]
    patches += [Patch(f.at_mm, f.at_mm + f.length * LOST_ROW_MM, "lost-row") for f in faults if f.name == "row-lost"]
    spec = replace(scenario.field, patches=(*scenario.field.patches, *patches))
    ground = DrawnField(spec, seed, truth.crop)
    vehicle = Vehicle(route.motion, scenario.ride, ground, seed, route.lifts_mm)
    return World(truth, ground, WEATHERS[scenario.weather](seed), route, vehicle, _in_reach(faults, route), seed)


def photo_overrides(folder: Path) -> list[str]:
    """The settings that a folder of photos brings with it. Photos are flat."""
    return ["crop.canopy_height_mm=0", f"crop.row_spacing_mm={PhotoFolder(folder).spec.row_spacing_mm}"]


def photo_world(
    scenario: Scenario, truth: Settings, speed_m_s: float, folder: Path, seed: int, faults: tuple[Fault, ...] = ()
) -> World:
    ground = PhotoGround(folder)
    route = scenario.drive(Driver(truth, speed_m_s, seed), ground.length_mm)
    if route.headlands_mm or any(fault.name == "row-lost" for fault in faults):
        raise InputError("photos make one unbroken row, so --field goes with neither `headland` nor `row-lost`.")
    ride = replace(scenario.ride, weave_radius_m=scenario.field.curve_radius_m)
    vehicle = Vehicle(route.motion, ride, ground, seed)
    return World(truth, ground, WEATHERS[scenario.weather](seed), route, vehicle, _in_reach(faults, route), seed)


def _in_reach(faults: tuple[Fault, ...], route: Route) -> tuple[Fault, ...]:
    end_m = route.rows_mm[-1][1] / 1000
    for fault in faults:
        if fault.at_mm / 1000 >= end_m:
            raise InputError(
                f"--fault {fault.name}@{fault.at_mm / 1000:g} would never strike: the row ends at {end_m:g} m."
            )
    return faults
