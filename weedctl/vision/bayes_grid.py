"""The grid work of the paper's method: features, the row's histogram and the Bayes rule, on cells of 100 mm²."""

import math

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.kernel import kernel
from weedctl.vision.view import CELL_PX, PIXEL_MM

GRID_PX = 2 * CELL_PX
GRID_MM = GRID_PX * PIXEL_MM
EXCESS_GREEN_LIMIT = 10  # on 2G − R − B
FEATURES = ("red", "green", "excess_green", "red_blue", "edges_mm")


@kernel
def measure_cells(
    bgr: NDArray[np.uint8], edges: NDArray[np.uint8]
) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.int64]]:
    """For each cell: its `FEATURES`, whether it is vegetation on average, and how many of its pixels are."""
    rows, columns = bgr.shape[0] // GRID_PX, bgr.shape[1] // GRID_PX
    features = np.empty((rows, columns, len(FEATURES)), np.float64)
    is_plant = np.empty((rows, columns), np.bool_)
    green_pixels = np.empty((rows, columns), np.int64)
    area = GRID_PX * GRID_PX
    for row in range(rows):
        for column in range(columns):
            blue = green = red = edge = count = 0
            for y in range(row * GRID_PX, (row + 1) * GRID_PX):
                for x in range(column * GRID_PX, (column + 1) * GRID_PX):
                    b, g, r = np.int64(bgr[y, x, 0]), np.int64(bgr[y, x, 1]), np.int64(bgr[y, x, 2])
                    blue, green, red = blue + b, green + g, red + r  # type: ignore[assignment]
                    edge += edges[y, x] > 0
                    count += 1 if 2 * g - r - b > EXCESS_GREEN_LIMIT else 0
            features[row, column, 0] = red / area
            features[row, column, 1] = green / area
            features[row, column, 2] = (2 * green - red - blue) / area / math.sqrt(6)
            features[row, column, 3] = (red - blue) / area / math.sqrt(2)
            features[row, column, 4] = edge * PIXEL_MM
            is_plant[row, column] = 2 * green - red - blue > EXCESS_GREEN_LIMIT * area
            green_pixels[row, column] = count
    return features, is_plant, green_pixels


@kernel
def row_histogram(green_pixels: NDArray[np.int64], across_mm: NDArray[np.float64], reach: int) -> NDArray[np.int64]:
    """Green pixels summed along the row, in bins a cell wide. Bin `reach` is centred on the row."""
    histogram = np.zeros(2 * reach + 1, np.int64)
    for row in range(green_pixels.shape[0]):
        for column in range(green_pixels.shape[1]):
            index = reach + math.floor(across_mm[row, column] / GRID_MM + 0.5)
            if 0 <= index < len(histogram):
                histogram[index] += green_pixels[row, column]
    return histogram


@kernel
def decision_values(
    samples: NDArray[np.float64], mean: NDArray[np.float64], inverse: NDArray[np.float64], constant: float
) -> NDArray[np.float64]:
    """The paper's Eq. 4 for one class. `constant` is ln P − ½ ln |C|, and `inverse` is C⁻¹."""
    values = np.empty(len(samples), np.float64)
    for index in range(len(samples)):
        distance = 0.0
        for i in range(len(mean)):
            for j in range(len(mean)):
                distance += (samples[index, i] - mean[i]) * inverse[i, j] * (samples[index, j] - mean[j])
        values[index] = constant - distance / 2
    return values
