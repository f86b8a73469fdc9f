"""Bilinear sampling by a fixed map. It is several times quicker than OpenCV's, whose map may change with each call."""

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.vision.kernel import kernel

SHARE_BITS = 7
WHOLE = 1 << SHARE_BITS


class Remap:
    def __init__(self, columns: NDArray[np.float64], rows: NDArray[np.float64], source_shape: tuple[int, int]) -> None:
        """For each pixel of the result, where it lies in the source, counted from the first pixel's centre."""
        height, width = self._source_shape = source_shape
        columns, rows = np.clip(columns, 0, width - 1), np.clip(rows, 0, height - 1)
        left, top = np.minimum(columns.astype(np.uint32), width - 2), np.minimum(rows.astype(np.uint32), height - 2)
        self._index = np.ascontiguousarray(top * width + left, np.uint32)
        self._right = np.rint((columns - left) * WHOLE).astype(np.uint8, order="C")
        self._down = np.rint((rows - top) * WHOLE).astype(np.uint8, order="C")

    def apply(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The result has the first three of the picture's channels."""
        if picture.shape[:2] != self._source_shape or picture.shape[2] not in (3, 4):
            raise ValueError(f"a map of {self._source_shape} cannot sample a picture of {picture.shape}")
        source = np.ascontiguousarray(picture if picture.shape[2] == 4 else cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA))
        # A pixel and its right-hand neighbour as one word, so that each is fetched with one load.
        pairs = np.ndarray((source.size // 4 - 1,), "<u8", source, strides=(4,))
        words = np.empty(self._index.shape, "<u4")
        _sample(pairs, self._source_shape[1], self._index, self._right, self._down, words)
        return np.asarray(cv2.cvtColor(words.view(np.uint8).reshape(*words.shape, 4), cv2.COLOR_BGRA2BGR), np.uint8)


@kernel
def _sample(
    pairs: NDArray[np.uint64],
    width: int,
    index: NDArray[np.uint32],
    right: NDArray[np.uint8],
    down: NDArray[np.uint8],
    result: NDArray[np.uint32],
) -> None:
    """The fetch has a loop to itself, so that the blend vectorises."""
    u32, u64 = np.uint32, np.uint64
    count, below = index.shape[1], pairs[width:]
    tops, bottoms = np.empty(count, u64), np.empty(count, u64)
    top, bottom = tops.view(u32), bottoms.view(u32)
    for row in range(len(index)):
        at, rights, downs, line = index[row], right[row], down[row], result[row]
        for x in range(count):
            tops[x], bottoms[x] = pairs[at[x]], below[at[x]]
        for x in range(count):
            upper = _blend(top[2 * x], top[2 * x + 1], u32(rights[x]))
            lower = _blend(bottom[2 * x], bottom[2 * x + 1], u32(rights[x]))
            line[x] = _blend(upper, lower, u32(downs[x]))


@kernel
def _blend(a: np.uint32, b: np.uint32, share: np.uint32) -> np.uint32:
    """Part of the way from a to b, in all four bytes, two at a time."""
    u32 = np.uint32
    mask, half, rest = u32(0x00FF00FF), u32(0x00010001 * WHOLE // 2), u32(u32(WHOLE) - share)
    even = u32((a & mask) * rest + (b & mask) * share + half)
    odd = u32((a >> u32(8) & mask) * rest + (b >> u32(8) & mask) * share + half)
    return u32(even >> u32(SHARE_BITS) & mask | (odd >> u32(SHARE_BITS) & mask) << u32(8))
