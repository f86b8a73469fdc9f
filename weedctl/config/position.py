"""Settings of the satellite receiver and the field boundary."""

from pathlib import Path

from pydantic import Field

from weedctl.config.section import Section


class Position(Section):
    """An optional NMEA 0183 receiver. Without one, maps are in metres along the pass."""

    port: str | None = None
    """The receiver's serial port."""
    rate_baud: int = Field(9600, ge=1200, le=1_000_000)
    """The port's speed."""
    latency_ms: float = Field(50, ge=0, le=1000)
    """How old a fix is when its sentence has arrived."""
    antenna_ahead_mm: float = Field(0, ge=-15_000, le=15_000)
    """How far the antenna is ahead of the crop camera's centre."""
    antenna_right_mm: float = Field(0, ge=-15_000, le=15_000)
    """How far the antenna is to the right of the crop camera's centre."""
    boundary: Path | None = None
    """A GeoJSON file of the field, with holes for no-spray zones. With one set, no fix means dry."""
    boundary_margin_mm: float = Field(500, ge=0, le=50_000)
    """Ground kept dry inside the boundary. Make it at least the receiver's error."""
