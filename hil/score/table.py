"""A run's figures as a short table for people."""

from collections.abc import Iterator
from typing import Any

SHARES = {
    "weeds_hit": "Weeds hit",
    "in_row_weeds_hit": "  in the row",
    "crop_hit": "Crop hit",
    "crop_touched": "Crop touched",
    "plants_right": "Plants classed right",
}
CALLS = ("crop", "weed", "neither")


def table(figures: dict[str, Any]) -> str:
    lines = [
        "Simulated: {scenario}, {length_m:g} m at {speed_m_s:g} m/s, method {method}, seed {seed}".format(**figures)
    ]
    if confusion := figures.get("confusion"):
        lines += ["", f"{'Classed as':<22}" + "".join(f"{call:>9}" for call in CALLS)]
        for kind, label in (("crop", "  Crop plants"), ("weed", "  Weeds")):
            lines.append(f"{label:<22}" + "".join(f"{confusion[f'{kind}_as_{call}']:>9}" for call in CALLS))
    return "\n".join([*lines, "", *(f"{label:<22}{value}" for label, value in _rows(figures))])


def _rows(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, label in SHARES.items():
        if figures[f"{name}_pct"] is not None:
            yield label, "{:.1f}% ({} of {})".format(figures[f"{name}_pct"], *figures["counts"][name])
    yield "Ground wetted", "{ground_wetted_pct:.1f}%".format(**figures)
    yield "Shots", "{shots_fired} fired of {shots_planned} planned, {late_shots} late".format(**figures)
    if figures["placement_p99_mm"] is not None:
        yield (
            "Placement, 99% within",
            "{placement_p99_mm:.1f} mm along, {across_p99_mm:.1f} mm across".format(**figures),
        )
        yield "Dose", f"{figures['dose_l_ha']:.0f} L/ha on the shots, {1000 * figures['litres']:.1f} mL in all"
    if figures["unplanned_pulses"] or figures["sprayed_twice_mm2"]:
        yield "Astray", "{unplanned_pulses} pulses off plan, {sprayed_twice_mm2} mm² sprayed twice".format(**figures)
    if dry := [f"{metres:g} m {reason}" for reason, metres in figures["untreated_m"].items() if metres >= 0.05]:
        yield "Left dry", ", ".join(dry)
    for fault in figures["faults"]:
        yield fault["name"], _fault(fault)


def _fault(fault: dict[str, Any]) -> str:
    if fault["struck_m"] is None:
        return "never struck: no valve opened"
    closed_ms, resumed_s = fault["valves_closed_ms"], fault["resumed_s"]
    closed = "valves still in use as it ended" if closed_ms is None else f"valves shut after {closed_ms:.0f} ms"
    resumed = "did not resume by itself" if resumed_s is None else f"spraying {resumed_s:.1f} s after it ended"
    return f"at {fault['struck_m']:g} m: {closed}, {resumed}"
