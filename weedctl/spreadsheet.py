"""CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@")


class SheetWriter:
    """Give numbers as numbers: any string is taken for text. `None` leaves a cell blank."""

    def __init__(self, output: TextIO) -> None:
        self._writer = csv.writer(output, lineterminator="\n")

    def write(self, cells: Iterable[str | float | None]) -> None:
        self._writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)


def as_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running text as a formula. Control characters become spaces."""
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    return f"'{shown}" if shown.lstrip().startswith(FORMULA_STARTS) else shown
