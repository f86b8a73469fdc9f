"""Writes the calibration file. The config itself is never written."""

import os
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import yaml

from weedctl.config.boom import computer_count
from weedctl.config.loading.calibration import (
    NEEDED,
    STEPS,
    Acceptance,
    Calibration,
    CalibrationStep,
    Steps,
    calibration_path,
    read_calibration,
    section_number,
    units_with,
    value_of,
)
from weedctl.config.loading.load import load_settings
from weedctl.config.loading.measured import basis, serial_numbers, values_of
from weedctl.config.loading.reader import read_file
from weedctl.config.schema.settings import Settings
from weedctl.errors import InputError, RunError
from weedctl.files import put_file

HEADING = "# Written by `weedctl calibrate`. Each `measured` value replaces that of the config beside this file.\n"


class DoseError(RunError):
    """The measurement is sound, but a rig that is so built cannot keep the config's dose."""


def check_writable(config: Path) -> None:
    """Call it before measuring, so that no measurement is wasted."""
    path = calibration_path(config)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"this user may not write {path}. Run the command with sudo.")


def with_step(config: Path, overrides: Sequence[str], name: str, measured: Mapping[str, float]) -> Calibration:
    """For the wheel, or a rig of one unit."""
    return with_steps(config, overrides, name, {0: measured})


def with_steps(
    config: Path, overrides: Sequence[str], name: str, by_unit: Mapping[int, Mapping[str, float]]
) -> Calibration:
    """The file's calibration with these units' step renewed. Raises `RunError` if the rig could not work with it."""
    written, boom, calibration = read_file(config, Settings), load_settings(config, overrides), read_calibration(config)
    for index, measured in by_unit.items():
        unit, as_written = units_with(name, boom)[index], units_with(name, written)[index]
        step = CalibrationStep(
            date=time.strftime("%Y-%m-%d"),
            measured={key: float(f"{value:.6g}") for key, value in measured.items()},
            config={key: value_of(key, as_written) for key in (*measured, *STEPS[name].assumed)},
            rested_on=basis(name, calibration, unit, boom),
            serial_numbers=serial_numbers(name, unit),
        )
        calibration = _changed(calibration, section_number(name, unit, boom), name, step, None, boom)
    refusal = "nothing was saved, since the rig cannot work with what was measured."
    try:
        load_settings(config, overrides, calibration=calibration, as_built=True)
    except InputError as error:
        raise RunError(f"{refusal} {error}") from None
    try:
        load_settings(config, overrides, calibration=calibration)
    except InputError as error:
        advice = "A flow changes only with the pressure or the tips, and a delay only with the valves."
        raise DoseError(f"{refusal} {error} {advice}") from None
    return calibration


def accept(config: Path, boom: Settings, names: Iterable[str], indexes: Collection[int] | None = None) -> None:
    """Saves that these steps are right as the settings have them, for all units or some."""
    calibration, date = read_calibration(config), time.strftime("%Y-%m-%d")
    for name in names:
        for unit in units_with(name, boom):
            if indexes is None or unit.index in indexes:
                values, devices = values_of(NEEDED[name], unit), serial_numbers(name, unit)
                number = section_number(name, unit, boom)
                step = getattr(calibration.section(number), name, None)
                acceptance = Acceptance(date=date, values=values, serial_numbers=devices)
                calibration = _changed(calibration, number, name, step, acceptance, boom)
    save(config, calibration)


def forget(config: Path, name: str, indexes: Collection[int] | None = None) -> bool:
    """Whether there was anything to forget."""
    written, calibration = read_file(config, Settings), read_calibration(config)
    units = [unit for unit in units_with(name, written) if indexes is None or unit.index in indexes or name == "wheel"]
    numbers = [section_number(name, unit, written) for unit in units]
    if held := [number for number in numbers if any(_record(calibration.section(number), name))]:
        check_writable(config)
        for number in held:
            calibration = _changed(calibration, number, name, None, None, written)
        save(config, calibration)
    return bool(held)


def merged(lead: Calibration, followers: Mapping[int, Calibration], boom: Settings) -> Calibration:
    """Each step from the computer that has changed it most often, and among equals from the unit's own."""
    calibration, copies = lead, {1: lead, **followers}
    for name in {**STEPS, **NEEDED}:
        for unit in units_with(name, boom):
            number = section_number(name, unit, boom)
            home = 1 if name in ("wheel", "place") else unit.computer
            sections = {computer: copy.section(number) for computer, copy in copies.items()}
            count, _, computer = max((each.changes.get(name, 0), at == home, at) for at, each in sections.items())
            calibration = _replaced(calibration, number, name, *_record(sections[computer], name), count)
    return calibration


def save(config: Path, calibration: Calibration) -> None:
    put_file(calibration_path(config), as_text(calibration))


def as_text(calibration: Calibration) -> str:
    values = {"version": calibration.version} | calibration.model_dump(exclude_defaults=True)
    return HEADING + yaml.safe_dump(values, sort_keys=False)


def _record(steps: Steps, name: str) -> tuple[CalibrationStep | None, Acceptance | None]:
    return getattr(steps, name, None), steps.accepted.get(name)


def _changed(
    calibration: Calibration,
    number: int | None,
    name: str,
    step: CalibrationStep | None,
    acceptance: Acceptance | None,
    boom: Settings,
) -> Calibration:
    count = calibration.section(number).changes.get(name, 0) + 1 if computer_count(boom) > 1 else 0
    return _replaced(calibration, number, name, step, acceptance, count)


def _replaced(
    calibration: Calibration,
    number: int | None,
    name: str,
    step: CalibrationStep | None,
    acceptance: Acceptance | None,
    count: int,
) -> Calibration:
    before = calibration.section(number)
    update: dict[str, object] = {name: step} if name in STEPS else {}
    update["accepted"] = {key: value for key, value in (before.accepted | {name: acceptance}).items() if value}
    update["changes"] = {key: value for key, value in (before.changes | {name: count}).items() if value}
    if number is not None:
        update = {"units": dict(sorted((calibration.units | {number: before.model_copy(update=update)}).items()))}
    return calibration.model_copy(update=update)
