"""Small JPEGs of the cameras' frames."""

import math

import cv2

from weedctl.events import Frame
from weedctl.vision.drawing import develop

LONGEST_PX = 280
JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 55, cv2.IMWRITE_JPEG_OPTIMIZE, 1)

cv2.setNumThreads(1)


def preview(frame: Frame, turn_deg: int) -> bytes:
    small = develop(frame, turn_deg, math.ceil(max(frame.pixels.shape[:2]) / LONGEST_PX))
    return cv2.imencode(".jpg", small, JPEG_OPTIONS)[1].tobytes()
