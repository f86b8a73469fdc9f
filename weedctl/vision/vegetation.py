"""Leaf or soil: how much greener each pixel is than the soil round it would be."""

import cv2
import numpy as np

from weedctl.vision.view import CELL_PX, GroundView, Vegetation

RED_SHARE = 0.65


def find_vegetation(view: GroundView) -> Vegetation:
    rows, columns = view.seen.shape
    samples = view.bgr[::CELL_PX, ::CELL_PX][view.seen][::7].astype(np.float32) + 1
    soil = np.full(3, 128, np.float32)
    if len(samples):
        green = 1 - samples @ np.array([1 - RED_SHARE, 0, RED_SHARE]) / samples[:, 1]
        bare = green < min(np.quantile(green, 0.2), 0.06) + 0.06
        if bare.any():
            soil = samples[bare].mean(0)
    weights = np.array([[-(1 - RED_SHARE) * soil[1] / soil[0], 1, -RED_SHARE * soil[1] / soil[2]]])
    excess = cv2.blur(cv2.transform(view.bgr, weights), (3, 3))
    leaf = (excess > 3 + 0.05 * soil[1]) & view.seen.repeat(CELL_PX, 0).repeat(CELL_PX, 1)
    cover = cv2.resize(leaf.astype(np.uint8) * CELL_PX**2, (columns, rows), interpolation=cv2.INTER_AREA)
    return Vegetation(leaf.astype(np.uint8), cover.astype(np.uint8), np.tile(soil, (rows, 1)))
