"""The yard's commands, typed one a line, while a real daemon runs the rig."""

import os
import select
import signal
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter

import click

from hil.devices.faults import Fault, Injection
from hil.realtime.rig import TestRig
from hil.yard.technician import AS_BUILT, PRINT_SCALE, YARD_MM, Technician
from weedctl.commission.calibration.saving import merged, save
from weedctl.commission.calibration.target import BAR_MM
from weedctl.commission.dialogue import Amount
from weedctl.config.loading.calibration import read_calibration

ORDERS = """\
  drive METRES [M_S]  drive ahead and stop; 1 m/s unless told
  tape                measure the printed bar, the lens's height and the way back to the nozzles
  watch               say in which order the nozzles opened since the last `watch`
  sheets              lay the camera sheets
  sheet               lay a dry nozzle sheet 5 m ahead
  mark                read the mark on it
  jug                 read the jug, and empty it
  block NOZZLE        block that nozzle for ten minutes; a flow meter finds it
  unit N              on a boom, go to that unit; the orders above and `truth` concern it
  places              tape each unit's leftmost nozzle from the boom's middle
  share               do what `calibrate share` does for several computers
  truth               show how the rig is really built
  stop, start         stop or start the daemon
  quit"""
DISTANCE, SPEED = Amount("m", 0.01, 200), Amount("m/s", 0.1, 5)
SETTLED_NS = 300_000_000


class Console:
    """Each command is answered once it has been carried out."""

    def __init__(self, test_rig: TestRig, technician: Technician) -> None:
        self._test_rig, self._technician = test_rig, technician
        for index, rig in enumerate(test_rig.rigs):
            rig.splash_watchers.append(partial(technician.see, unit=index))

    def serve(self, descriptor: int, answer: Callable[[str], None]) -> None:
        for line in self._lines(descriptor):
            words = line.lower().split()
            if words == ["quit"]:
                return
            if words:
                try:
                    answer(self._obey(words))
                except click.BadParameter as error:
                    answer(error.message)

    def _lines(self, descriptor: int) -> Iterator[str]:
        typed = b""
        while True:
            self._test_rig.run_until(lambda: select.select([descriptor], [], [], 0)[0], float("inf"))
            more = os.read(descriptor, 4096)
            *lines, typed = (typed + (more or b"\n")).split(b"\n")
            yield from (line.decode(errors="replace") for line in lines)
            if not more:
                return

    def _obey(self, words: list[str]) -> str:
        test_rig, technician, truth = self._test_rig, self._technician, self._technician.unit.settings
        match words:
            case ["drive", metres, *speed] if len(speed) < 2:
                return self._drive(DISTANCE.convert(metres, None, None), SPEED.convert([*speed, 1][0], None, None))
            case ["tape"]:
                return (
                    f"The bar is {round(2 * BAR_MM * PRINT_SCALE) / 2:g} mm long, the lens is "
                    f"{round(truth.crop_camera.height_mm / 5) * 5} mm high, and the nozzles are about "
                    f"{round(truth.nozzles.behind_camera_mm / 50) * 50} mm behind it."
                )
            case ["watch"]:
                self._settle(test_rig.rig_ns)
                return technician.read_order()
            case ["sheets"]:
                technician.lay_camera_sheets()
                return "The camera sheets lie ahead."
            case ["sheet"]:
                technician.lay_nozzle_sheet()
                return "A dry nozzle sheet lies 5 m ahead."
            case ["mark"]:
                mark = technician.read_mark()
                return (
                    "Rear end {}, front end {}, across {}.".format(*mark) if mark else "No whole mark is on the grid."
                )
            case ["jug"]:
                self._settle(test_rig.rig_ns)
                return f"The jug held {technician.empty_jug():.1f} ml, and is empty now."
            case ["block", number] if number.isdecimal() and 1 <= (nozzle := int(number)) <= truth.nozzles.count:
                blockage = Injection(Fault("nozzle-blocked", 0), test_rig.rig_ns, 0.0, nozzle_bit=1 << nozzle - 1)
                test_rig.rigs[technician.unit.index].faults.injections.append(blockage)
                return f"Nozzle {nozzle} is blocked."
            case ["unit", number] if number.isdecimal() and 1 <= int(number) <= len(technician.units):
                technician.unit = technician.units[int(number) - 1]
                return f"You are at unit {int(number)}."
            case ["places"]:
                return ", ".join(f"{unit.right_mm + unit.settings.nozzles.x_mm(0):.0f}" for unit in technician.units)
            case ["share"]:
                return self._share()
            case ["truth"]:
                keys = (override.partition("=")[0] for override in AS_BUILT)
                fitted = (key for key in keys if truth.row_camera.enabled or not key.startswith("row_camera"))
                return "\n".join(f"{key}: {attrgetter(key)(truth):g}" for key in fitted)
            case ["stop"]:
                for computer in test_rig.computers:
                    computer.stop()
                return "The daemon is stopped."
            case ["start"]:
                for computer in test_rig.computers:
                    computer.start()
                test_rig.run_until(lambda: test_rig.is_ready)
                return "The daemon is running."
        return f"The orders are:\n{ORDERS}"

    def _share(self) -> str:
        """With no ssh, and the configs are left alone, as each names its own computer's socket."""
        configs = {computer.number: computer.config for computer in self._test_rig.computers}
        theirs = {number: read_calibration(config) for number, config in configs.items()}
        calibration = merged(theirs.pop(1), theirs, self._test_rig.settings)
        for computer in self._test_rig.computers:
            save(computer.config, calibration)
            if computer.process:
                computer.process.send_signal(signal.SIGHUP)
        return "Every computer has the same calibration."

    def _drive(self, distance_m: float, speed_m_s: float) -> str:
        test_rig, technician = self._test_rig, self._technician
        if technician.motion.end_mm + 1000 * distance_m > YARD_MM:
            return "The yard ends here."
        self._settle(technician.drive(test_rig.rig_ns, 1000 * distance_m, speed_m_s))
        return f"Stopped after {distance_m:g} m."

    def _settle(self, rig_ns: int) -> None:
        """Until the last drops of that moment have landed."""
        self._test_rig.run_until(lambda: self._test_rig.rig_ns > rig_ns + SETTLED_NS, float("inf"))
