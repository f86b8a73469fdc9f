"""A plant's own pixels, and the paper's contour mask."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.vision.kernel import kernel

BLACK_LEVEL = 12  # JPEG leaves a black background about this far from black
CONTOUR_LEVEL = 40
_OPENING, _CLOSING = np.ones((5, 5), np.uint8), np.ones((3, 3), np.uint8)


def plant_mask(photo: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """1 where ExG − ExR > 0. A grey photo has no green, so it is taken as already cut out, on black."""
    if photo.ndim == 2:
        return (photo > BLACK_LEVEL).view(np.uint8)
    mask = np.empty(photo.shape[:2], np.uint8)
    _greener(photo.ravel(), mask.ravel())
    return mask


def contour_mask(grey: NDArray[np.uint8], thickness_px: int) -> NDArray[np.uint8]:
    """1 on every outline, holes included, of a cut-out plant once it has been opened and closed."""
    # With a black rim, a tight cut-out gives what the same plant would in the middle of a large picture.
    rim = len(_OPENING)
    smooth = cv2.copyMakeBorder(grey, rim, rim, rim, rim, cv2.BORDER_CONSTANT)
    smooth = cv2.morphologyEx(cv2.morphologyEx(smooth, cv2.MORPH_OPEN, _OPENING), cv2.MORPH_CLOSE, _CLOSING)
    contours, _ = cv2.findContours((smooth > CONTOUR_LEVEL).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    mask = np.zeros(smooth.shape, np.uint8)
    cv2.drawContours(mask, contours, -1, (1,), thickness_px)
    return mask[rim:-rim, rim:-rim]


@kernel
def _greener(bgr: NDArray[np.uint8], mask: NDArray[np.uint8]) -> None:
    """(2G − R − B) − (1.4R − G), times five. Dividing by R + G + B would not change its sign."""
    for pixel in range(len(mask)):
        mask[pixel] = 15 * bgr[3 * pixel + 1] > 12 * bgr[3 * pixel + 2] + 5 * bgr[3 * pixel]
