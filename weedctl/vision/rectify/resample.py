"""Bilinear sampling, by a fixed map or on a square grid. Both are at least twice as quick as OpenCV's."""

from functools import partial
from typing import Any

import cv2
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from weedctl.vision.kernel import fast_kernel, pointer_into, read_only

SHARE_BITS, GRID_SHARE_BITS = 7, 8  # the fixed point of `Remap` and of `Rescale`
WHOLE, GRID_WHOLE = 1 << SHARE_BITS, 1 << GRID_SHARE_BITS
GROUP = 4  # pixels that `Rescale` blends at once


class Remap:
    def __init__(self, columns: NDArray[np.float64], rows: NDArray[np.float64], source_shape: tuple[int, int]) -> None:
        """For each pixel of the result, where it lies in the source, counted from the first pixel's centre."""
        height, width = self._source_shape = source_shape
        (left, right), (top, down) = _split(columns, width, WHOLE), _split(rows, height, WHOLE)
        self._index = np.ascontiguousarray(top * width + left, np.uint32)
        self._right, self._down = right.astype(np.uint8, order="C"), down.astype(np.uint8, order="C")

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


@fast_kernel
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


@fast_kernel
def _blend(a: np.uint32, b: np.uint32, share: np.uint32) -> np.uint32:
    """Part of the way from a to b, in all four bytes, two at a time."""
    u32 = np.uint32
    mask, half, rest = u32(0x00FF00FF), u32(0x00010001 * WHOLE // 2), u32(u32(WHOLE) - share)
    even = u32((a & mask) * rest + (b & mask) * share + half)
    odd = u32((a >> u32(8) & mask) * rest + (b >> u32(8) & mask) * share + half)
    return u32(even >> u32(SHARE_BITS) & mask | (odd >> u32(SHARE_BITS) & mask) << u32(8))


class Rescale:
    def __init__(self, columns: NDArray[np.float64], rows: NDArray[np.float64], source_shape: tuple[int, int]) -> None:
        """For each column and row of the result, where it lies in the source, counted from the first pixel's centre."""
        height, width = self._source_shape = source_shape
        self._tops, self._down = _split(rows, height, GRID_WHOLE)
        self._width = len(columns)
        self._lefts, right = _split(np.pad(columns, (0, -len(columns) % GROUP)), width, GRID_WHOLE)
        self._right = right.repeat(4)

    def apply(self, picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """The result has the first three of the picture's channels."""
        height, width, depth = picture.shape
        if (height, width) != self._source_shape or depth not in (3, 4):
            raise ValueError(f"a grid for {self._source_shape} cannot sample a picture of {picture.shape}")
        # Whole words are read and written, so both buffers have room to spare at the end.
        size = len(self._tops) * self._width * 3
        line, result = np.empty(width * depth + 8, np.uint8), np.empty(size + 8 * GROUP, np.uint8)
        source, lefts = read_only(picture).reshape(height, -1), self._lefts * depth
        _sample_grid(source, depth, self._tops, self._down, lefts, self._right, self._width, line, result)
        return result[:size].reshape(-1, self._width, 3)


def _split(places: NDArray[np.float64], size: int, whole: int) -> tuple[NDArray[np.uint32], NDArray[np.uint16]]:
    """The first of the two pixels that each place lies between, and the second's share of `whole`."""
    places = np.clip(places, 0, size - 1)
    first = np.minimum(places.astype(np.uint32), size - 2)
    return first, np.rint((places - first) * whole).astype(np.uint16)


@fast_kernel
def _sample_grid(
    source: NDArray[np.uint8],
    depth: int,
    tops: NDArray[np.uint32],
    down: NDArray[np.uint16],
    lefts: NDArray[np.uint32],
    right: NDArray[np.uint16],
    width: int,
    line: NDArray[np.uint8],
    result: NDArray[np.uint8],
) -> None:
    """Two rows are blended into `line`, and then its pixels in pairs. The sums fit 16 bits, even where terms wrap."""
    u16 = np.uint16
    for y in range(len(tops)):
        upper, lower, share = source[tops[y]], source[tops[y] + 1], down[y]
        for x in range(len(upper)):
            total = u16(upper[x]) * u16(GRID_WHOLE) + u16(u16(lower[x]) - u16(upper[x])) * share + u16(GRID_WHOLE // 2)
            line[x] = u16(total) >> u16(GRID_SHARE_BITS)
        for group in range(len(lefts) // GROUP):
            x = GROUP * group
            if depth == 3:
                _blend_across(line, 3, lefts, right, x, result, 3 * (y * width + x))
            else:
                _blend_across(line, 4, lefts, right, x, result, 3 * (y * width + x))


def _spell_out_blend(_: Any, line: Any, depth: Any, lefts: Any, right: Any, x: Any, result: Any, place: Any) -> Any:
    """Writes the `GROUP` pixels from column `x` to `result` at `place`, and four stray bytes after them.

    The compiler cannot vectorise a fetch from uneven places, which was half of the work. So this spells it out in
    LLVM's portable vectors, which become AVX or NEON.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = partial(pointer_into, context, builder, signature, arguments)

        def pick(vector: Any, places: list[int]) -> Any:
            """The bytes at these places. One past the end gives 0."""
            mask = ir.VectorType(i32, len(places))(places)
            return builder.shuffle_vector(builder.bitcast(vector, octets), octets(None), mask)

        i32, i64, column = ir.IntType(32), ir.IntType(64), arguments[4]
        octets, levels = ir.VectorType(ir.IntType(8), 8 * GROUP), ir.VectorType(ir.IntType(16), 4 * GROUP)
        pairs = ir.VectorType(i64, GROUP)(None)  # each word holds a pixel and its right-hand neighbour
        for pixel in range(GROUP):
            left = builder.zext(builder.load(pointer(2, builder.add(column, i64(pixel)), i32)), i64)
            pairs = builder.insert_element(pairs, builder.load(pointer(0, left, i64), align=1), i32(pixel))
        firsts = [8 * pixel + channel for pixel in range(GROUP) for channel in range(4)]
        near, far = (
            builder.bitcast(pick(pairs, [byte for first in firsts for byte in (first + step, 8 * GROUP)]), levels)
            for step in (0, depth.literal_value)
        )
        shares = builder.load(pointer(3, builder.mul(column, i64(4)), levels), align=2)
        total = builder.add(builder.mul(near, levels(GRID_WHOLE)), builder.mul(builder.sub(far, near), shares))
        high_bytes = [8 * pixel + 2 * channel + 1 for pixel in range(GROUP) for channel in range(3)]
        blended = pick(builder.add(total, levels(GRID_WHOLE // 2)), high_bytes + [8 * GROUP - 1] * GROUP)
        builder.store(blended, pointer(5, arguments[6], blended.type), align=1)

    return types.void(line, depth, lefts, right, x, result, place), emit


_blend_across: Any = intrinsic(prefer_literal=True)(_spell_out_blend)
