"""Draws what was decided over a picture of the ground, for people."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl import palette
from weedctl.events import Cell

TINTS = {Cell.CROP: palette.CROP, Cell.WEED: palette.WEED, Cell.DOUBT: palette.DOUBT}
TINT_SHARE = 0.55
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_overlay(
    bgr: NDArray[np.uint8], cells: NDArray[np.uint8], spray: NDArray[np.uint8], note: str = ""
) -> NDArray[np.uint8]:
    """`cells` (`Cell` values) and `spray` (non-zero where wet) have one value for each pixel of `bgr`."""
    colours = np.zeros((256, 1, 3), np.uint8)
    for cell, colour in TINTS.items():
        colours[cell] = colour.bgr
    tinted = cv2.addWeighted(bgr, 1 - TINT_SHARE, cv2.applyColorMap(cells, colours), TINT_SHARE, 0)
    is_plant = (cells != Cell.SOIL) & (cells != Cell.UNSEEN)
    picture = np.asarray(cv2.copyTo(tinted, is_plant.astype(np.uint8), bgr.copy()), np.uint8)
    size = bgr.shape[1] / 500
    outlines, _ = cv2.findContours(spray, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, outlines, -1, (0, 0, 0), round(size) + 2)  # a dark rim, to show on pale soil
    cv2.drawContours(picture, outlines, -1, palette.SPRAY.bgr, max(1, round(size)))
    if note:
        picture[: round(22 * size)] //= 4
        cv2.putText(picture, note, (round(6 * size), round(15 * size)), FONT, 0.4 * size, (255,) * 3, 1, cv2.LINE_AA)
    return picture
