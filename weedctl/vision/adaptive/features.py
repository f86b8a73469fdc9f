"""What each part looks like: its colour, its texture and the shape of its outline.

Pixels count by their excess green, which mutes the soil that shows in a leaf's edge. Size is left out: a late crop
seedling is as small as any weed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.adaptive.parts import Parts
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import CELL_PX, GroundView, Vegetation

FEATURES = (
    "green_over_red",
    "green_over_blue",
    "brightness",
    "excess_green",
    "roughness",
    "mottling",
    "leaf_width",
    "vein_alignment",
    "outline_alignment",
)
# Soil that changes colour is as likely to be another soil as another light, so half of the change is taken out.
BY_SOIL = 0.5
SUMS = 15


def describe(view: GroundView, vegetation: Vegetation, parts: Parts) -> NDArray[np.float32]:
    """A row for each of `FEATURES` and a column for each part."""
    sums = _sum(view.bgr.ravel(), vegetation.excess, parts.cells, parts.part_of, len(parts.blob))
    return _features(sums, vegetation.soil_bgr, parts.top_row)


@fast_kernel
def _sum(
    bgr: NDArray[np.uint8], excess: NDArray[np.uint8], cells: NDArray[np.int32], part_of: NDArray[np.int32], count: int
) -> NDArray[np.float32]:
    height, width = excess.shape
    flat = excess.ravel()
    sums = np.zeros((count, SUMS), np.float32)
    for i in range(len(cells)):
        row, column = divmod(np.uint32(cells[i]), np.uint32(width // CELL_PX))
        pixels = inner = weight = blue = green = red = greenness = squares = curve = 0
        vein = vein_skew = vein_cross = rim = rim_skew = rim_cross = 0
        for y in range(max(row * CELL_PX, 1), min((row + 1) * CELL_PX, height - 1)):
            for x in range(max(column * CELL_PX, 1), min((column + 1) * CELL_PX, width - 1)):
                at = y * width + x
                e = np.int64(flat[np.uint64(at)])
                if e == 0:
                    continue
                g = np.int64(bgr[np.uint64(3 * at + 1)])
                left, right = np.int64(bgr[np.uint64(3 * at - 2)]), np.int64(bgr[np.uint64(3 * at + 4)])
                up, down = (
                    np.int64(bgr[np.uint64(3 * (at - width) + 1)]),
                    np.int64(bgr[np.uint64(3 * (at + width) + 1)]),
                )
                pixels += 1
                weight += e
                blue += e * bgr[np.uint64(3 * at)]
                green += e * g
                red += e * bgr[np.uint64(3 * at + 2)]
                greenness += e * e
                squares += e * g * g
                curve += e * abs(left + right + up + down - 4 * g)
                dx, dy = right - left, down - up
                vein, vein_skew, vein_cross = (
                    vein + e * (dx * dx + dy * dy),
                    vein_skew + e * (dx * dx - dy * dy),
                    vein_cross + e * dx * dy,
                )
                left, right = np.int64(flat[np.uint64(at - 1)]), np.int64(flat[np.uint64(at + 1)])
                up, down = np.int64(flat[np.uint64(at - width)]), np.int64(flat[np.uint64(at + width)])
                inner += min(left, right, up, down) > 0
                dx, dy = right - left, down - up
                rim, rim_skew, rim_cross = rim + dx * dx + dy * dy, rim_skew + dx * dx - dy * dy, rim_cross + dx * dy
        for k, term in enumerate(
            (
                pixels,
                inner,
                weight,
                blue,
                green,
                red,
                greenness,
                squares,
                curve,
                vein,
                vein_skew,
                vein_cross,
                rim,
                rim_skew,
                rim_cross,
            )
        ):
            sums[part_of[i], k] += term
    return sums


@fast_kernel
def _features(
    sums: NDArray[np.float32], soil_bgr: NDArray[np.float32], top_row: NDArray[np.int32]
) -> NDArray[np.float32]:
    features = np.empty((len(FEATURES), len(sums)), np.float32)
    for part in range(len(sums)):
        pixels, inner, weight, blue, green, red, greenness, squares, curve = sums[part, :9]
        vein, vein_skew, vein_cross, rim, rim_skew, rim_cross = sums[part, 9:]
        soil_blue, soil_green, soil_red = soil_bgr[top_row[part]]
        weight, blue, green, red = weight + 1e-3, blue + weight + 0.1, green + weight + 0.1, red + weight + 0.1
        out = features[:, part]
        out[0] = math.log(green / red) - BY_SOIL * math.log(soil_green / soil_red)
        out[1] = math.log(green / blue) - BY_SOIL * math.log(soil_green / soil_blue)
        out[2] = math.log(green / weight) - BY_SOIL * math.log(soil_green)
        out[3] = math.log(greenness / weight / soil_green + 0.01)
        out[4] = math.log(curve / green + 0.02)
        out[5] = math.sqrt(max(squares * weight / (green - weight) ** 2 - 1, 0))
        out[6] = inner / max(pixels, 1)
        out[7] = math.hypot(vein_skew, 2 * vein_cross) / (vein + 1)
        out[8] = math.hypot(rim_skew, 2 * rim_cross) / (rim + 1)
    return features
