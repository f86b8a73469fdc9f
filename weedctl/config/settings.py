"""All settings. The defaults are the reference rig."""

from typing import Literal

from weedctl.config.cab import Cab
from weedctl.config.cameras import CropCamera, RowCamera
from weedctl.config.daemon import Cameras, Daemon
from weedctl.config.devices import Board, Gpio
from weedctl.config.position import Position
from weedctl.config.record import Job, Record
from weedctl.config.section import Section
from weedctl.config.species import Species
from weedctl.config.sprayer import Crop, Dose, Nozzles, Speed, Timing, Valves, Wheel
from weedctl.config.vision import Vision


class Settings(Section):
    """A weedctl rig."""

    version: Literal[1] = 1
    """The format of this file."""
    crop: Crop = Crop()
    vision: Vision = Vision()
    species: Species = Species()
    speed: Speed = Speed()
    wheel: Wheel = Wheel()
    nozzles: Nozzles = Nozzles()
    valves: Valves = Valves()
    dose: Dose = Dose()
    timing: Timing = Timing()
    crop_camera: CropCamera = CropCamera()
    row_camera: RowCamera = RowCamera()
    cameras: Cameras = Cameras()
    board: Board = Board()
    gpio: Gpio = Gpio()
    position: Position = Position()
    record: Record = Record()
    job: Job = Job()
    daemon: Daemon = Daemon()
    cab: Cab = Cab()
