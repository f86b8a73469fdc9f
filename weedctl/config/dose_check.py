"""Whether a rig keeps its dose at every speed in its range, and which change of a setting would."""

import math
from collections.abc import Callable, Iterator
from operator import attrgetter

from pydantic import ValidationError

from weedctl.config.cadence import DoseWindow
from weedctl.config.schema.settings import Settings

# A rig sprays on down to 0.8 of its lowest speed, and is held from 0.95 of the speed at which its dose gives out.
SLOWEST, FASTEST = 0.8, 1.07
SPEED_STEP = 1.03
HEADROOM = 1.03  # on the least dose, for the speeds between those that are tried
DOWN, UP = -1, 1
FIXES = (
    ("nozzles.flow_l_min", DOWN),
    ("nozzles.flow_l_min", UP),
    ("speed.max_m_s", DOWN),
    ("speed.min_m_s", UP),
    ("valves.shortest_pulse_ms", DOWN),
    ("valves.close_delay_ms", DOWN),
    ("valves.open_delay_ms", DOWN),
    ("dose.max_l_ha", UP),
    ("dose.min_l_ha", DOWN),
)


def dose_problem(settings: Settings) -> str | None:
    fault = _first_fault(settings)
    if fault is None:
        return None
    fixes = [
        f"{'raise' if way == UP else 'lower'} {key} to {attrgetter(key)(fixed):g}"
        for key, way in FIXES
        if (fixed := _nearest_working(settings, key, way, _covers_a_pulse if key == "dose.max_l_ha" else _works))
    ]
    if not any("flow_l_min" in fix for fix in fixes) and (fixed := _flow_and_speed(settings)):
        fixes.append(
            f"set both nozzles.flow_l_min: {fixed.nozzles.flow_l_min:g} and speed.max_m_s: {fixed.speed.max_m_s:g}"
        )
    if not fixes:
        return f"{fault} No flow or speed would do. Move the dose's limits further apart, or fit quicker valves."
    return f"{fault} Any one of these would do: {'; '.join(fixes)}."


def _first_fault(settings: Settings) -> str | None:
    window, dose = DoseWindow(settings), settings.dose
    for speed_m_s in _speeds_m_s(SLOWEST * settings.speed.min_m_s, FASTEST * settings.speed.max_m_s):
        cadence = window.cadence(speed_m_s)
        near = f"near {min(max(speed_m_s, settings.speed.min_m_s), settings.speed.max_m_s):.2g} m/s"
        if cadence.overdoses:
            return (
                f"{near} the valves' shortest pulse, of {window.shortest_flow_ms:.3g} ms, puts "
                f"{dose.max_l_ha * cadence.peak_duty / cadence.most_duty:.0f} l/ha on the ground, more than "
                f"dose.max_l_ha ({dose.max_l_ha:g})."
            )
        if cadence._replace(least_duty=HEADROOM * cadence.least_duty).underdoses:
            cause = "even an open nozzle gives" if cadence.stays_open else "pulses that keep under dose.max_l_ha give"
            return f"{near} {cause} too little for a shot to reach dose.min_l_ha ({dose.min_l_ha:g})."
    return None


def _speeds_m_s(slowest: float, fastest: float) -> Iterator[float]:
    """The ends first, as most rigs fail there. The others are the same for any range, so a narrower one never fails."""
    yield from (slowest, fastest)
    first, last = (math.ceil(math.log(speed, SPEED_STEP)) for speed in (slowest, fastest))
    yield from (SPEED_STEP**step for step in range(first, last))


def _works(settings: Settings) -> bool:
    speed, dose = settings.speed, settings.dose
    return speed.min_m_s < speed.max_m_s and dose.min_l_ha < dose.max_l_ha and _first_fault(settings) is None


def _covers_a_pulse(settings: Settings) -> bool:
    """A lone pulse may pass the highest dose a little, but a limit that is advised should be no less than it gives."""
    cadence = DoseWindow(settings).cadence(SLOWEST * settings.speed.min_m_s)
    return cadence.peak_duty <= cadence.most_duty and _works(settings)


def _nearest_working(
    settings: Settings, key: str, way: int, works: Callable[[Settings], bool] = _works
) -> Settings | None:
    """Moves one setting a twentieth at a time, in round figures, for as far as its range allows."""
    for step in range(1, 120):
        try:
            changed = _with(settings, key, float(f"{attrgetter(key)(settings) * 1.05 ** (way * step):.2g}"))
        except ValidationError:
            return None
        if works(changed):
            return changed
    return None


def _flow_and_speed(settings: Settings) -> Settings | None:
    """A flow that suits the lowest speed, with the top speed that it can serve."""
    slow_m_s = min(max(1.05 * settings.speed.min_m_s, 0.1), settings.speed.max_m_s)
    for way in (DOWN, UP):
        rig = _nearest_working(
            settings, "nozzles.flow_l_min", way, lambda rig: _works(_with(rig, "speed.max_m_s", slow_m_s))
        )
        if rig and (fixed := _nearest_working(rig, "speed.max_m_s", DOWN)):
            return fixed
    return None


def _with(settings: Settings, key: str, value: float) -> Settings:
    """Raises `ValidationError` for a value out of range."""
    name, field = key.split(".")
    section = getattr(settings, name)
    return settings.model_copy(update={name: section.model_validate(dict(section) | {field: value})})
