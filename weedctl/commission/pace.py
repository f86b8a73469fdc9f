"""How long this computer takes over a trigger's pictures."""

import time

import cv2
import numpy as np

from weedctl.config.settings import Settings
from weedctl.events import Frame, Trigger
from weedctl.species.loading import build_perception
from weedctl.vision.rehearsal import sketch_ground, sketch_rows

FRAMES, UNTIMED = 50, 10


def perception_ms(settings: Settings) -> float:
    """Processor time that nine frames in ten stay within, on a sketched row of plants."""
    camera, every_mm = settings.crop_camera, settings.wheel.trigger_every_mm
    perception = build_perception(settings)
    perception.warm()
    ground = cv2.resize(sketch_ground(), (camera.across_px, camera.along_px))
    levels = cv2.LUT(ground, (255 * (np.arange(256) / 255) ** 2.2).astype(np.uint8))
    rows, times_ms = sketch_rows(settings), []
    for index in range(FRAMES):
        driven = np.roll(levels, round(index * every_mm / camera.soil_mm_per_px), axis=0)
        sensed = np.rot90(driven, camera.turn_deg // 90)
        mosaic = np.array(sensed[..., 1], np.uint8, order="C")
        mosaic[::2, ::2], mosaic[1::2, 1::2] = sensed[::2, ::2, 2], sensed[1::2, 1::2, 0]
        trigger, start_s = Trigger(index, False, index * every_mm, 1.0), time.thread_time()
        perception.handle(Frame("row", trigger, index * 10**8, "BayerRG8", rows))
        perception.handle(Frame("crop", trigger, index * 10**8, "BayerRG8", mosaic))
        times_ms.append(1000 * (time.thread_time() - start_s))
    return float(np.percentile(times_ms[UNTIMED:], 90))
