"""Tilled soil: clods, crumbs, stones and straw."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from hil.ground import LEVEL_SUN, Scene
from hil.light import SHADOW_PER_HEIGHT
from hil.texture import Texture, shrunk

TEXEL_MM = 1.0
_SHAPE = (1792, 1280)  # one repeat is larger than two overlapping crop frames together
_LOAM_BGR = (0.115, 0.165, 0.225)


@cache
def soil(shrink: int) -> Texture:
    """All fields share one texture, which is slow to make. Each lays it at its own offset and tints it."""
    return Texture.of(shrunk(_tilth(), shrink), _SHAPE[1] * TEXEL_MM, _SHAPE[0] * TEXEL_MM)


@cache
def _tilth() -> Scene:
    rng = np.random.default_rng(0)
    # Clods are the peaks of rough noise, in three sizes; the largest stands where they meet.
    n2, n4, n8, n16, n32 = (_noise(rng, size_px) for size_px in (2, 4, 8, 16, 32))
    cloddy = 0.3 * _noise(rng, 128)
    clods = 9.0 * np.sqrt(np.maximum(n32 + 0.3 * n8 + 0.12 * n4 + cloddy - 1.0, 0))
    lumps = 5.0 * np.sqrt(np.maximum(n16 + 0.3 * n4 + cloddy - 0.6, 0))
    crumbs = 2.4 * np.sqrt(np.maximum(n8 + 0.3 * n2 - 0.3, 0))
    height_mm = np.maximum(np.maximum(clods, lumps), crumbs) + 0.4 * n4 + 0.15 * n2
    around_mm = cv2.blur(np.pad(height_mm, 5, "wrap"), (11, 11))[5:-5, 5:-5]
    open_sky = np.clip(1 + 0.3 * (height_mm - around_mm), 0.1, 1.15)
    tone = 0.68 + 0.3 * open_sky + 0.006 * height_mm + 0.03 * n2 + 0.025 * _noise(rng, 64)
    rust = 0.006 * _noise(rng, 16) + 0.006 * _noise(rng, 256)
    slope = sum(
        towards * (np.roll(height_mm, -1, axis) - np.roll(height_mm, 1, axis)) / 2
        for axis, towards in ((1, -SHADOW_PER_HEIGHT[0]), (0, SHADOW_PER_HEIGHT[1]))
    )
    sun = LEVEL_SUN * np.clip(1.05 - 1.1 * slope, 0, 1.35) * np.minimum(0.3 + 0.8 * open_sky, 1)
    planes = [255 * colour**0.5 * tone * (1 + (channel - 1) * rust) for channel, colour in enumerate(_LOAM_BGR)]
    scene = np.asarray(cv2.merge([cv2.convertScaleAbs(plane) for plane in (*planes, sun)]), np.uint8)
    _litter(scene, rng)
    return scene


def _noise(rng: np.random.Generator, size_px: int) -> NDArray[np.float32]:
    """Smooth noise of about unit spread that repeats with the texture."""
    knots = np.pad(rng.standard_normal((_SHAPE[0] // size_px, _SHAPE[1] // size_px), np.float32), 2, "wrap")
    smooth = cv2.resize(knots, None, fx=size_px, fy=size_px, interpolation=cv2.INTER_CUBIC)
    # Each size starts somewhere else, or their grids would line up and show.
    inner = smooth[2 * size_px : -2 * size_px, 2 * size_px : -2 * size_px]
    return np.asarray(np.roll(inner, tuple(rng.integers(size_px, size=2)), (0, 1)), np.float32)


def _litter(scene: Scene, rng: np.random.Generator) -> None:
    stones, straw = (260, (3, 14), (3, 9), (128, 136, 144)), (90, (15, 60), (1, 3), (120, 148, 172))
    for count, length_mm, width_mm, bgr in (stones, straw):
        for _ in range(count):
            centre = rng.uniform(30, _SHAPE[1] - 30), rng.uniform(30, _SHAPE[0] - 30)
            box = centre, (rng.uniform(*length_mm), rng.uniform(*width_mm)), rng.uniform(0, 180)
            cv2.ellipse(scene, box, (*(rng.uniform(0.75, 1.1) * np.array(bgr)), LEVEL_SUN), -1, cv2.LINE_AA)
