"""The row camera's geometry. It loads neither numba nor OpenCV, so any process may draw with it."""

import math

import numpy as np
from numpy.typing import NDArray

from weedctl.config.cameras import RowCamera
from weedctl.vision.crop_lens import swelling


def to_picture_px(
    camera: RowCamera, x_mm: NDArray[np.float64], y_mm: NDArray[np.float64], z_mm: float = 0.0
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The column and row, from the picture's corner, that show a point of the crop frame. NaN behind the camera."""
    pitch, yaw, roll = map(math.radians, (camera.pitch_deg, camera.yaw_deg, camera.roll_deg))
    dx_mm, dy_mm, drop_mm = x_mm - camera.right_mm, y_mm - camera.ahead_mm, camera.height_mm - z_mm
    across = dx_mm * math.cos(yaw) - dy_mm * math.sin(yaw)
    ahead = dx_mm * math.sin(yaw) + dy_mm * math.cos(yaw)
    below = drop_mm * math.cos(pitch) - ahead * math.sin(pitch)
    depth = drop_mm * math.sin(pitch) + ahead * math.cos(pitch)
    depth = np.where(depth > 1, depth, np.nan)
    px_per_mm = camera.focal_length_px / depth * swelling(camera.distortion, across, below, depth)
    return (
        camera.width_px / 2 + px_per_mm * (across * math.cos(roll) + below * math.sin(roll)),
        camera.height_px / 2 + px_per_mm * (below * math.cos(roll) - across * math.sin(roll)),
    )
