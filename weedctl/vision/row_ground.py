"""The row camera's picture, laid flat on the ground."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.config.cameras import RowCamera
from weedctl.events import PixelFormat
from weedctl.vision.colour import RED_SITE, develop_bayer, develop_linear
from weedctl.vision.row_lens import to_picture_px

BINS_A_ROW = 50  # across one row spacing, so that the search is the same for any crop
ROWS_ACROSS = 5
STEP_MM = 12.5  # along travel
SLICE_STEPS = 4  # a slice of ground is short enough for a slanting row not to blur in it
FURTHEST_MM = 3000.0  # beyond this, bends and slopes of the field outweigh what more plants would add
FOCAL_PX = 250  # pictures are reduced to about this, which makes a pixel about as large as a sample


class RowGround:
    """A grid in the crop frame, `ROWS_ACROSS` row spacings wide and centred where the camera's axis meets the ground.

    Its first row is the nearest.
    """

    def __init__(self, camera: RowCamera, row_spacing_mm: float, leaf_mm: float) -> None:
        bins = BINS_A_ROW * ROWS_ACROSS
        self.bin_mm = row_spacing_mm / BINS_A_ROW
        reach_mm = camera.height_mm / math.tan(math.radians(camera.pitch_deg))
        self.middle_mm = camera.right_mm + reach_mm * math.sin(math.radians(camera.yaw_deg))
        x_mm = self.middle_mm + (np.arange(bins) - (bins - 1) / 2) * self.bin_mm
        y_mm = camera.ahead_mm + np.arange(0, FURTHEST_MM * max(1, camera.height_mm / 1000), STEP_MM)
        column, row = to_picture_px(camera, *np.meshgrid(x_mm, y_mm), leaf_mm)
        shown = (column > 1) & (column < camera.width_px - 1) & (row > 1) & (row < camera.height_px - 1)
        in_view = np.flatnonzero(shown.any(axis=1))
        first, last = (in_view[0], in_view[-1]) if len(in_view) >= SLICE_STEPS else (0, len(y_mm) - 1)
        used = slice(first, first + (last + 1 - first) // SLICE_STEPS * SLICE_STEPS)
        self.slices_mm = y_mm[used].reshape(-1, SLICE_STEPS).mean(axis=1)
        reduction = max(2, round(camera.focal_length_px / FOCAL_PX))
        self._size = (max(camera.width_px // reduction, 8), max(camera.height_px // reduction, 8))
        shares = np.dstack([column / camera.width_px, row / camera.height_px])
        inside = np.clip(shares * self._size - 0.5, 0, np.subtract(self._size, 1))
        self._columns, self._rows = (np.where(shown, inside[..., axis], -2)[used].astype(np.float32) for axis in (0, 1))

    def lay(self, pixels: NDArray[np.uint8], pixel_format: PixelFormat) -> NDArray[np.uint8]:
        """sRGB in B, G, R order and a spare byte; black where the camera does not see."""
        if pixel_format in RED_SITE:
            pixels = develop_bayer(pixels, pixel_format, (1.0, 1.0, 1.0))
        small = np.asarray(cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA), np.uint8)
        if pixel_format in ("RGB8", "BGR8"):
            small = develop_linear(small, pixel_format, (1.0, 1.0, 1.0))
        padded = small if small.shape[2] == 4 else cv2.cvtColor(small, cv2.COLOR_BGR2BGRA)
        return np.asarray(cv2.remap(padded, self._columns, self._rows, cv2.INTER_LINEAR), np.uint8)
