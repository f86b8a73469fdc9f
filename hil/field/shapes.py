"""Pictures of single leaves, which the renderer scales, turns and colours."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

COLUMNS, ROWS = 192, 144
STEM_TEXEL, LENGTH_TEXELS = 8, 176
"""A leaf runs along the middle row, from this column and for this many."""
EDGE_STEPS = 8
"""A texel's first byte is 128 on the leaf's edge, and this much more for each texel further in."""
VARIANTS = 4
_FINE = 3  # outlines are drawn this much finer than they are kept


@dataclass(frozen=True)
class Form:
    """A kind of leaf. Sizes are shares of its length."""

    stalk: float
    width: float
    widest_at: float = 0.45  # along the blade
    teeth: int = 0  # on each side
    tooth_depth: float = 0.0  # as a share of the width
    leaflet_pairs: int = 0
    veins: int = 4  # on each side
    vein_contrast: float = 1.0  # positive for pale veins, negative for sunken ones
    wrinkles: float = 1.0


FORMS = {
    "spoon": Form(stalk=0.25, width=0.46, teeth=3, tooth_depth=0.06, wrinkles=0.6),
    "strap": Form(stalk=0.12, width=0.34, widest_at=0.55, veins=0, vein_contrast=0.3, wrinkles=0.3),
    "compound": Form(stalk=0.54, width=0.34, leaflet_pairs=2, veins=4, vein_contrast=-1.0, wrinkles=1.8),
    "toothed": Form(stalk=0.2, width=0.55, widest_at=0.33, teeth=4, tooth_depth=0.3, vein_contrast=0.4, wrinkles=1.4),
    "blade": Form(stalk=0.02, width=0.14, widest_at=0.3, veins=0, vein_contrast=0.3, wrinkles=0.5),
    "entire": Form(stalk=0.2, width=0.54, widest_at=0.55),
    "lobed": Form(stalk=0.2, width=0.66, widest_at=0.55, teeth=5, tooth_depth=0.5),
}


def first_shape(form: str) -> int:
    return VARIANTS * list(FORMS).index(form)


@cache
def shapes() -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Every variant of every form, and how many texels each reaches from its middle row.

    A texel holds distance inside the edge, brightness (128 is plain), paleness, and sideways slope (128 is flat).
    """
    rng = np.random.default_rng(0)
    texels = np.stack([_leaf(form, rng) for form in FORMS.values() for _ in range(VARIANTS)])
    off_middle = np.abs(np.arange(ROWS) + 0.5 - ROWS / 2)
    return texels, ((texels[..., 0] >= 128).any(axis=2) * off_middle).max(axis=1) + 1


def _leaf(form: Form, rng: np.random.Generator) -> NDArray[np.uint8]:
    inside, veins = np.zeros((2, ROWS * _FINE, COLUMNS * _FINE), np.uint8)
    fold = np.full_like(inside, 128)
    bend = rng.uniform(-0.12, 0.12)

    def fine(points: NDArray[np.complex128]) -> list[NDArray[np.int32]]:
        """Points are complex: along the leaf, and across it."""
        x, y = points.real, points.imag + bend * points.real * (1 - points.real)
        texel = np.column_stack([STEM_TEXEL + LENGTH_TEXELS * x, ROWS / 2 + LENGTH_TEXELS * y])
        return [(texel * _FINE).astype(np.int32)]

    blades = [(complex(form.stalk), complex(1 - form.stalk))]
    for pair in range(form.leaflet_pairs):
        for side in (-1, 1):
            heading = np.exp(1j * side * rng.uniform(0.95, 1.25))
            blades.append((complex(form.stalk - 0.03 - 0.24 * pair), (0.35 - 0.09 * pair) * heading))
    for layer in (inside, veins):
        cv2.polylines(layer, fine(np.linspace(0, form.stalk + 0.05, 8).astype(np.complex128)), False, 255, 6 * _FINE)
    for base, axis in blades:
        along = np.linspace(0, 1, 120)
        outline = np.sin(np.pi * along ** (np.log(0.5) / np.log(form.widest_at))).clip(0) ** 0.7
        half_width = outline * form.width / (1 - form.stalk) / 2
        for side in (-1, 1):
            notch = np.abs((along * form.teeth + rng.random()) % 1 * 2 - 1) ** 1.5
            edge = along + 1j * side * half_width * rng.uniform(0.92, 1.05) * (1 - form.tooth_depth * notch)
            half = fine(base + axis * np.concatenate([edge, along[::-8]]))
            cv2.fillPoly(inside, half, 255)
            cv2.fillPoly(fold, half, 128 + side * int(rng.integers(20, 60)))
            for start in (np.arange(form.veins) + rng.uniform(0.2, 0.8)) / (form.veins + 1):
                vein = np.array([start, edge[min(119, int(120 * start) + 22)]])
                cv2.polylines(veins, fine(base + axis * vein), False, 150, 2 * _FINE)
        cv2.polylines(veins, fine(base + axis * along[:110]), False, 255, 3 * _FINE)

    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3) - cv2.distanceTransform(~inside, cv2.DIST_L2, 3)
    edge_texels, vein, slope = (
        cv2.resize(plane, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA).astype(np.float32)
        for plane in (depth / _FINE, veins, fold)
    )
    blotch, wrinkle, ripple = (
        cv2.resize(rng.standard_normal((ROWS // size, COLUMNS // size)), (COLUMNS, ROWS), interpolation=cv2.INTER_CUBIC)
        for size in (36, 8, 10)
    )
    towards_tip = np.linspace(-1, 1, COLUMNS)
    brightness = 128 + 4 * blotch + 4 * form.wrinkles * wrinkle + 0.09 * (slope - 128) + 7 * towards_tip
    brightness += min(form.vein_contrast, 0) * 0.11 * vein
    paleness = max(form.vein_contrast, 0) * 0.11 * vein
    planes = 128 + EDGE_STEPS * edge_texels, brightness, paleness, slope + 16 * form.wrinkles * ripple
    texels = np.asarray(np.clip(np.dstack(planes).round(), 0, 255), np.uint8)
    texels[[0, -1], :, 0] = texels[:, [0, -1], 0] = 0  # whatever lies beyond the picture reads its border
    return texels
