"""The parts that the side process runs."""

from weedctl.cab.part import CabPage
from weedctl.config.settings import Settings
from weedctl.daemon.log import Log
from weedctl.daemon.position import Positioning
from weedctl.record.keeper import Keeper
from weedctl.side import Ask, Part


def open_parts(settings: Settings, ask: Ask) -> list[Part]:
    parts: list[Part] = [Log(), Keeper(settings, ask), Positioning(settings.position, ask)]
    return [*parts, CabPage(settings, ask)] if settings.cab.enabled else parts
