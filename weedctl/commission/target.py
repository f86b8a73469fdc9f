"""The target as a PDF, in lines and not pixels, so that any printer gives it its true size."""

import io
from collections.abc import Iterable
from itertools import groupby

import pydyf

from weedctl.commission.sheets import CAMERA_SHEETS, PAPER_MM, Box, Ink, Words, camera_sheet, grid_sheet

POINTS_PER_MM = 72 / 25.4
LETTER_MM = (215.9, 279.4)
GRID_SHEETS = 6  # each pass wets one


def target_pdf(letter: bool = False) -> bytes:
    pdf = pydyf.PDF()
    font = pydyf.Dictionary({"Type": "/Font", "Subtype": "/Type1", "BaseFont": "/Helvetica"})
    pdf.add_object(font)
    pdf.catalog["ViewerPreferences"] = pydyf.Dictionary({"PrintScaling": "/None", "Duplex": "/Simplex"})
    resources = pydyf.Dictionary({"Font": pydyf.Dictionary({"F": font.reference})})
    width, height = (side_mm * POINTS_PER_MM for side_mm in (LETTER_MM if letter else PAPER_MM))
    for ink in (*map(camera_sheet, range(CAMERA_SHEETS)), *(grid_sheet() for _ in range(GRID_SHEETS))):
        drawing = pydyf.Stream(compress=True)
        drawing.set_matrix(POINTS_PER_MM, 0, 0, POINTS_PER_MM, width / 2, height / 2)
        _draw(drawing, ink)
        pdf.add_object(drawing)
        page = {"Type": "/Page", "Parent": pdf.pages.reference, "MediaBox": pydyf.Array([0, 0, width, height])}
        pdf.add_page(pydyf.Dictionary({**page, "Contents": drawing.reference, "Resources": resources}))
    pdf.write(output := io.BytesIO())
    return output.getvalue()


def _draw(drawing: pydyf.Stream, ink: Iterable[Ink]) -> None:
    """Boxes of one grey are filled together, or hairlines would show between a marker's cells."""
    for grey, group in groupby(ink, lambda item: item.grey if isinstance(item, Box) else None):
        drawing.set_color_rgb(*[grey or 0] * 3)
        for item in group:
            if isinstance(item, Words):
                drawing.begin_text()
                drawing.set_font_size("F", item.size_mm)
                drawing.move_text_to(item.start.real, item.start.imag)
                drawing.show_text(pydyf.String(item.text))
                drawing.end_text()
            else:
                corner = item.middle - complex(item.width_mm, item.height_mm) / 2
                drawing.rectangle(corner.real, corner.imag, item.width_mm, item.height_mm)
        if grey is not None:
            drawing.fill()
