"""What a GPIO driver must do, and how the config's one is found."""

from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import NamedTuple, Protocol

import msgspec

from weedctl.errors import InputError

DRIVER_GROUP = "weedctl.gpio_drivers"
BUILT_IN = (
    EntryPoint("gpiod", "weedctl.devices.gpio.gpiod_lines:GpiodLines", DRIVER_GROUP),
    EntryPoint("rpi-gpio", "weedctl.devices.gpio.rpi_lines:RpiLines", DRIVER_GROUP),
)


class Edge(msgspec.Struct, frozen=True, order=True, gc=False):
    number: int
    """Counts from 1 over all watched lines. A number that never comes is an edge that was lost."""
    host_ns: int
    line: int
    high: bool | None
    """The level after the edge, or None where the driver only knows that it changed."""


class Wiring(NamedTuple):
    """Inputs are pulled up, and outputs start low."""

    chip: str | None
    watched: tuple[int, ...]  # inputs whose every edge matters
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Lines(Protocol):
    """Open lines. No method waits. Each, like opening, raises OSError with words for the operator."""

    def read_edges(self) -> list[Edge]: ...

    def is_high(self, line: int) -> bool: ...

    def set_level(self, line: int, high: bool) -> None: ...

    def close(self) -> None: ...


Driver = Callable[[Wiring], Lines]


def find_driver(name: str) -> Driver:
    """Other packages add drivers through the entry-point group `weedctl.gpio_drivers`."""
    drivers = {entry.name: entry for entry in (*entry_points(group=DRIVER_GROUP), *BUILT_IN)}
    if name not in drivers:
        raise InputError(f"gpio.driver: there is no driver {name!r}. Choose from {', '.join(sorted(drivers))}.")
    driver: Driver = drivers[name].load()
    return driver
