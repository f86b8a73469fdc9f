"""A shot as it is drawn."""

from typing import NamedTuple


class Mark(NamedTuple):
    """In the frame of the picture that it is drawn on."""

    x_mm: float
    start_mm: float
    end_mm: float
