"""The parts that the side process runs."""

from weedctl.config.settings import Settings
from weedctl.daemon.log import Log
from weedctl.side import Ask, Part


def open_parts(settings: Settings, ask: Ask) -> list[Part]:
    parts: list[Part] = [Log()]
    return parts
