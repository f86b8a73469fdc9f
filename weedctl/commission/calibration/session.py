"""One run of a `calibrate` command: the units that it concerns, the daemon, and the saving of its result."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import click

from weedctl.commission.calibration import saving
from weedctl.commission.dialogue import confirm, say
from weedctl.commission.running import await_devices, bring_up_to_date, is_running, running_computer
from weedctl.config.boom import BoomUnit, chosen_units, computer_count, local_units, units_of
from weedctl.config.loading.calibration import (
    NEEDED,
    Calibration,
    calibration_path,
    section_number,
    units_with,
    value_of,
)
from weedctl.config.loading.load import load_settings
from weedctl.config.loading.measured import serial_numbers, unit_words, unmeasured_steps, unmeasured_units, values_of
from weedctl.config.loading.reader import read_file
from weedctl.config.schema.settings import Settings
from weedctl.daemon.client import Client
from weedctl.errors import RunError
from weedctl.messages.events import Disarm
from weedctl.runtime.lease import LEASE_NS

FREE_TO_CHANGE = {"dose", "speed"}  # no measurement rests on these


@dataclass
class Session:
    config: Path
    overrides: tuple[str, ...]
    number: int | None  # of the one unit that was asked for
    yes: bool
    installed_computer: int

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, self.overrides)

    def local_units(self, is_quiet: bool = False) -> list[int]:
        """Their indexes, since each result changes the settings. Pictures do not leave their own computer."""
        computer = running_computer(self.settings) or self.installed_computer
        own = local_units(self.settings, self.number, computer)
        if (others := [unit for unit in chosen_units(self.settings, self.number) if unit not in own]) and not is_quiet:
            say(f"This computer has {unit_words(own)}. For {unit_words(others)}, run this on the others.")
        return [unit.index for unit in own]

    def neighbours(self, unit: BoomUnit) -> list[BoomUnit]:
        return [each for each in units_of(self.settings) if each.computer == unit.computer and each.index != unit.index]

    @contextmanager
    def rig(self, step: str, index: int, *devices: str) -> Iterator[tuple[BoomUnit, Client]]:
        """Disarmed, with these devices working and the settings of the file."""
        settings = self.settings
        saving.check_writable(self.config)
        bring_up_to_date(self.config, settings)
        with Client(settings.daemon.socket) as daemon:
            if (status := daemon.status()).armed or status.state == "service":
                daemon.ask(Disarm(0))
                time.sleep(LEASE_NS / 1e9)  # it comes back from the lead, and would end a routine begun meanwhile
            await_devices(daemon, devices, index)
            if settings.units and step not in ("order", "wheel"):
                say(f"Unit {index + 1}, counted from the left.")
            yield units_with("camera", settings)[index], daemon

    def save(self, step: str, by_unit: Mapping[int, Mapping[str, float]]) -> None:
        for index, measured in by_unit.items():
            unit = units_with(step, self.settings)[index]
            for key, value in measured.items():
                click.echo(f"{self._naming(step, unit)}{key}: {value:.5g} (was {_in_force(key, unit):.5g})")
        calibration = self._with_steps(step, by_unit)
        confirm("Save?", self.yes)
        saving.save(self.config, calibration)
        click.echo(f"Saved in {click.format_filename(calibration_path(self.config))}.")
        self.hand_over()

    def accept(self) -> None:
        chosen = {unit.index for unit in chosen_units(self.settings, self.number)}
        left = {
            step: own
            for step, units in unmeasured_units(self.config, self.settings).items()
            if (own := [unit for unit in units if unit.index in chosen or step == "wheel"])
        }
        if left:
            saving.check_writable(self.config)
            lines = []
            for step, unit in ((step, unit) for step, units in left.items() for unit in units):
                shown = {key: f"{_in_force(key, unit):g}" for key in values_of(NEEDED[step], unit)}
                shown |= serial_numbers(step, unit)
                lines += [f"{self._naming(step, unit)}{key}: {value}" for key, value in shown.items()]
            click.echo("\n".join(dict.fromkeys(lines)))
            if "order" in left:
                click.echo("Nozzle 1 is the leftmost, looking forward, and the others follow in turn.")
            confirm("A wrong value sprays the crop, and no sensor can tell. Is the rig built exactly so?", self.yes)
            for step, units in left.items():
                saving.accept(self.config, self.settings, [step], [unit.index for unit in units])
            click.echo(f"Accepted: {', '.join(left)}.")
        self.hand_over()

    def forget(self, step: str) -> bool:
        """It must work on a config that the calibration contradicts."""
        units = chosen_units(read_file(self.config, Settings), self.number)
        return saving.forget(self.config, step, [unit.index for unit in units])

    def hand_over(self, is_shared: bool = False) -> None:
        """Has a running daemon take the calibration file, and says what is left to do."""
        settings = self.settings = load_settings(self.config, self.overrides)
        if is_running(settings):
            bring_up_to_date(self.config, settings)
            say("The daemon has taken it.")
        if left := unmeasured_steps(self.config, settings):
            say(f"Still to calibrate before it may spray: {', '.join(left)}.")
        if computer_count(settings) > 1 and not is_shared:
            say("The other computers do not have this yet. Run `weedctl calibrate share` on the lead.")
        elif not left:
            say("The rig may spray, once armed.")

    def _with_steps(self, step: str, by_unit: Mapping[int, Mapping[str, float]]) -> Calibration:
        """At a terminal the dose or the speeds may be changed meanwhile, so that an hour's passes are not lost."""
        measured_under = self.settings.model_dump(exclude=FREE_TO_CHANGE)
        while True:
            try:
                return saving.with_steps(self.config, self.overrides, step, by_unit)
            except saving.DoseError as error:
                if self.yes or not sys.stdin.isatty():
                    raise
                say(f"So far {error}")
                confirm(f"To keep this measurement, change `dose` or `speed` in {self.config} now. Try again?", False)
            if load_settings(self.config, self.overrides).model_dump(exclude=FREE_TO_CHANGE) != measured_under:
                raise RunError("nothing was saved, since more than `dose` and `speed` has changed. Repeat the step.")

    def _naming(self, step: str, unit: BoomUnit) -> str:
        return f"Unit {number}: " if (number := section_number(step, unit, self.settings)) else ""


def _in_force(key: str, unit: BoomUnit) -> float:
    """Where the nozzles' height is given, the flight follows from that and not from its own key."""
    return unit.settings.flight_ms if key == "valves.flight_ms" else value_of(key, unit)
