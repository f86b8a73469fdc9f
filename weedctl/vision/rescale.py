"""Bilinear sampling on a grid that lies square to the picture. It is twice as quick as OpenCV's."""

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.kernel import kernel, read_only

SHARE_BITS = 8
WHOLE = 1 << SHARE_BITS

Aliased = tuple[NDArray[np.uint8], NDArray[np.uint32]]
"""The same memory as bytes, and as overlapping words."""


class Rescale:
    def __init__(self, columns: NDArray[np.float64], rows: NDArray[np.float64], source_shape: tuple[int, int]) -> None:
        """For each column and row of the result, where it lies in the source, counted from the first pixel's centre."""
        height, width = self._source_shape = source_shape
        self._tops, self._down = _split(rows, height)
        self._lefts, right = _split(columns, width)
        self._right = right.repeat(3)

    def apply(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The result has the first three of the picture's channels."""
        height, width, depth = picture.shape
        if (height, width) != self._source_shape or depth < 3:
            raise ValueError(f"a grid for {self._source_shape} cannot sample a picture of {picture.shape}")
        result = np.empty((len(self._tops), len(self._right)), np.uint8)
        line, sides = np.zeros(width * depth + 1, np.uint8), np.empty((2, len(self._right) + 1), np.uint8)
        # A pixel is moved as one word, whose fourth byte the next pixel writes over.
        line_words = np.ndarray((len(line) - 3,), np.uint32, line, strides=(1,))
        side_words = np.ndarray((2, len(self._lefts)), np.uint32, sides, strides=(sides.shape[1], 3))
        source, places = read_only(picture).reshape(height, -1), np.array([self._lefts, self._lefts + 1]) * depth
        _sample(source, self._tops, self._down, places, self._right, (line, line_words), (sides, side_words), result)
        return result.reshape(len(result), -1, 3)


def _split(places: NDArray[np.float64], size: int) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
    """The first of the two pixels that each place lies between, and the second's share."""
    places = np.clip(places, 0, size - 1)
    first = np.minimum(places.astype(np.uint32), size - 2)
    return first, np.rint((places - first) * WHOLE).astype(np.uint16)


@kernel
def _sample(
    source: NDArray[np.uint8],
    tops: NDArray[np.uint32],
    down: NDArray[np.uint16],
    places: NDArray[np.uint32],
    right: NDArray[np.uint16],
    line: Aliased,
    sides: Aliased,
    result: NDArray[np.uint8],
) -> None:
    """Both blends run over flat bytes, so they vectorise. Only the fetch between them goes pixel by pixel."""
    (line_bytes, line_words), (side_bytes, side_words) = line, sides
    lefts, rights = side_bytes[0], side_bytes[1]
    for y in range(len(tops)):
        upper, lower, share, out = source[tops[y]], source[tops[y] + 1], down[y], result[y]
        for x in range(len(upper)):
            line_bytes[x] = _blend(upper[x], lower[x], share)
        for side in range(2):  # in turn: stores that alternate between two lines take twice as long
            at, words = places[side], side_words[side]
            for x in range(len(at)):
                words[x] = line_words[at[x]]
        for x in range(len(out)):
            out[x] = _blend(lefts[x], rights[x], right[x])


@kernel
def _blend(a: np.uint8, b: np.uint8, share: np.uint16) -> np.uint8:
    """Part of the way from a to b. The sum fits 16 bits, even where its terms wrap."""
    u16 = np.uint16
    return np.uint8(u16(u16(a) * u16(WHOLE) + u16(u16(b) - u16(a)) * share + u16(WHOLE // 2)) >> u16(SHARE_BITS))
