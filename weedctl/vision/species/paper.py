"""The paper's features: raw counts of LBP codes, over the whole plant and along its contours."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.vision.species.lbp import lbp_codes, lbp_histograms
from weedctl.vision.species.segment import contour_mask

FLAT_BINS = (8, 26, 52)  # code P of each operator, which all empty ground has


def paper_features(photo: NDArray[np.uint8], mask: NDArray[np.uint8], thickness_px: int) -> NDArray[np.float32]:
    """Two rows of 51 counts: FLBPbCM, then FLBP."""
    grey = np.asarray((photo if photo.ndim == 2 else cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)) * mask, np.uint8)
    zones = contour_mask(grey, thickness_px) | (2 * (1 - mask))
    elsewhere, contour = np.delete(lbp_histograms(lbp_codes(grey), zones, 2), FLAT_BINS, axis=1)
    return np.array([contour, contour + elsewhere], np.float32)
