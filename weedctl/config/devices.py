"""Settings that say where the real devices are."""

from weedctl.config.section import Section


class Board(Section):
    """The valve board."""

    port: str = "/dev/weedctl-board"
    """Its serial port."""
