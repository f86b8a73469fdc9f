"""`weedctl sim`."""

import json
import math
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import click

from weedctl.cli.options import settings_options
from weedctl.config.choices import Method
from weedctl.errors import InputError

SCENARIO_NAMES = ("clouds", "overcast", "stop-and-go", "headland", "rough", "seedlings", "canopy", "broadacre")
PICTURE_SIZES = ("crop_camera.along_px", "crop_camera.across_px", "row_camera.width_px", "row_camera.height_px")
DEFAULT_OUT = Path("sim-out")
FILE_PATH = click.Path(path_type=Path)


class Number(click.FloatRange):
    """click's range lets `nan` through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value!r} is not a valid number.", param, ctx)
        return number


@click.command(short_help="Run the whole controller on a simulated rig.")
@click.argument("name", metavar="[SCENARIO]", type=click.Choice(SCENARIO_NAMES, case_sensitive=False), required=False)
@click.option(
    "--speed", type=Number(0.05, 10), metavar="M_S", help="Cruising speed. Default: 2, or the rig's top speed."
)
@click.option("--length", type=Number(1, 100_000), metavar="M", help="Length of row. Default: 50, or 5000 with --cab.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, metavar="N", help="Default: 1.")
@click.option("--method", type=click.Choice(get_args(Method), case_sensitive=False), help="Default: vision.method.")
@click.option("--field", type=FILE_PATH, metavar="FIELD", help="Drive over this folder of photos.")
@click.option("--fault", "faults", multiple=True, metavar="NAME@METRES", help="Inject a fault. Repeatable.")
@click.option("--slip", type=Number(0, 50), metavar="PCT", help="The most that the wheel slips.")
@click.option("--bounce", type=Number(0, 50), metavar="MM", help="The most that the camera bounces.")
@click.option("--true", "truths", multiple=True, metavar="KEY.PATH=VALUE", help="Build the rig unlike its settings.")
@click.option(
    "--out", type=FILE_PATH, metavar="DIR", help=f"For pictures. Default: {DEFAULT_OUT}, or none with --json."
)
@click.option("--record", type=FILE_PATH, metavar="FILE", help="Write a log of the run, with its raw frames.")
@click.option("--no-gnss", is_flag=True, help="Leave the satellite receiver off the rig.")
@click.option("--realtime", is_flag=True, help="Run the real daemon against the rig, on the wall clock.")
@click.option("--cab", type=click.IntRange(0, 65535), metavar="PORT", help="Serve the cab page, paced to the clock.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@settings_options
def command(
    name: str | None,
    speed: float | None,
    length: float | None,
    seed: int,
    method: str | None,
    field: Path | None,
    faults: tuple[str, ...],
    slip: float | None,
    bounce: float | None,
    truths: tuple[str, ...],
    out: Path | None,
    record: Path | None,
    no_gnss: bool,
    realtime: bool,
    cab: int | None,
    as_json: bool,
    config: Path | None,
    overrides: tuple[str, ...],
) -> None:
    """Drive a simulated rig along a row, and score where its droplets land.

    SCENARIO is clouds (the default), overcast (the default with --field), stop-and-go, headland, rough, seedlings,
    canopy or broadacre.

    \b
    Faults: host-freeze, host-kill, serial-unplug, serial-noise, board-reset,
    camera-unplug, frame-drop, frame-late, lens-dark, encoder-dead,
    pressure-lost, row-lost, disk-full, fix-lost.
    """
    from hil.faults import parse_fault
    from hil.outputs import Outputs
    from hil.progress import showing_progress
    from hil.scenarios import SCENARIOS
    from hil.score.table import table
    from hil.world import drawn_world, photo_overrides, photo_world
    from weedctl.config.load import load_settings

    if field and length:
        raise InputError("--length does not go with --field: the photos give the length.")
    if cab is not None and (realtime or as_json or out or record):
        raise InputError("--cab scores nothing, so it goes with none of --realtime, --json, --out and --record.")
    name = name or ("overcast" if field else "clouds")
    scenario = SCENARIOS[name]
    changes = {key: value for key, value in (("slip_pct", slip), ("bounce_mm", bounce)) if value is not None}
    scenario = replace(scenario, ride=replace(scenario.ride, **changes))
    schedule = tuple(map(parse_fault, faults))
    given = [
        "vision.accept_crop_damage=true",  # no real crop is at stake
        *(photo_overrides(field) if field else ()),
        *(["record.pictures=full"] if record else ()),
        *overrides,
        *([f"vision.method={method}"] if method else ()),
    ]
    settings, truth = load_settings(config, given), load_settings(config, [*given, *truths])
    for key in PICTURE_SIZES:
        if attrgetter(key)(truth) != attrgetter(key)(settings):
            raise InputError(f"--true {key}: the daemon refuses a camera of another size than its settings. Use --set.")
    speed = speed or min(max(2.0, settings.speed.min_m_s), settings.speed.max_m_s)
    if field:
        world = photo_world(scenario, truth, speed, field, seed, schedule)
    else:
        world = drawn_world(scenario, truth, speed, length or (50 if cab is None else 5000), seed, schedule)
    if cab is not None:
        from hil.cab import serve_cab

        serve_cab(world, settings, cab, click.echo, has_receiver=not no_gnss)
        return
    outputs = Outputs(world, out or (None if as_json else DEFAULT_OUT))

    with showing_progress(world) as progress:
        if realtime:
            from hil.realtime.run import RealtimeRun

            scores = RealtimeRun(world, settings, outputs.score).run(progress, record, has_receiver=not no_gnss)
        else:
            from hil.gnss import Navigation
            from hil.recording import run_recorded
            from hil.simulation import Simulation

            simulation = Simulation(world, settings, outputs.score)
            navigation = Navigation(simulation.host, simulation.rig, settings, has_receiver=not no_gnss)
            simulation.host.sources += [progress, navigation]
            scores = run_recorded(simulation, settings, record)
    length_m = sum(end_mm - start_mm for start_mm, end_mm in world.route.rows_mm) / 1000
    run = {"scenario": name, "method": settings.vision.method, "speed_m_s": speed, "length_m": length_m, "seed": seed}
    figures = {"version": 1, **run, **scores}
    for photo, problem in figures.get("unusable_photos", {}).items():
        click.echo(f"weedctl: {photo} {problem}. Its ground is black.", err=True)
    pictures = outputs.finish(figures)
    click.echo(json.dumps(figures) if as_json else table(figures))
    if pictures and not as_json:
        click.echo(f"\nLook at {pictures}")
