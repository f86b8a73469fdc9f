"""Which segments lie near each other, and means over them.

The pooling is soft, so a weed that touches a crop plant makes a cluster of its own with no border to be drawn.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.classifiers.adaptive.segments import Segments
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import CELL_MM, Float32s

CLUSTER_MM = 70.0  # a segment is pooled with those of its blob that are this near
CLOSE_MM = 45.0  # its looks with fewer, or a weed would take on those of the crop that it touches
WIDEST_GAP_MM = 45.0
OUTLINE = 2.0  # a segment's edge, in standard deviations of its shape, so a long leaf reaches furthest lengthways
THIN, LEAST_ALIGNED = 0.5, 0.4
MOST_PAIRS = 80  # a segment, on average
BARELY = 0.1
UNLIKE_ODDS = 4.0  # segments whose log odds differ by this count a quarter for each other


class Links(NamedTuple):
    """Pairs of segments, each pair once, and how strongly each is joined."""

    pairs: NDArray[np.int32]
    strengths: Float32s


class Neighbours(NamedTuple):
    touching: Links  # by the length of their border, in mm
    clustered: Links  # in one blob, by nearness from 0 to 1
    close: Links  # the same, within `CLOSE_MM`
    apart: Links  # in different blobs, by nearness. Thin or pale stalks do not show, so a plant's leaves may lie apart.
    aligned: Links  # by how much the two point at each other, as the pieces of a thin leaf do


def find_neighbours(segments: Segments) -> Neighbours:
    pairs = _near_pairs(segments.x_mm, segments.y_mm, segments.peak_row)
    strengths = _strengths(pairs, segments.x_mm, segments.y_mm, segments.moments_mm2, segments.blob)
    return Neighbours(Links(segments.pairs, segments.contact_mm), *(Links(*_linked(pairs, own)) for own in strengths))


@fast_kernel
def _near_pairs(x_mm: Float32s, y_mm: Float32s, peak_row: NDArray[np.int32]) -> NDArray[np.int32]:
    count, found, last = len(x_mm), np.uint64(0), 0
    pairs = np.empty(((MOST_PAIRS + 1) * count, 2), np.int32)
    for i in range(count):
        while last < count and (peak_row[last] - peak_row[i]) * CELL_MM <= CLUSTER_MM:
            last += 1
        x, y = x_mm[i], y_mm[i]
        for j in range(np.uint64(i + 1), np.uint64(last)):  # no branch, as most of them are far to the side
            pairs[found, 0], pairs[found, 1] = i, j
            found += np.uint64((x_mm[j] - x) ** 2 + (y_mm[j] - y) ** 2 < np.float32(CLUSTER_MM**2))
        if found >= MOST_PAIRS * count:
            break
    return pairs[:found]


@fast_kernel
def _strengths(
    pairs: NDArray[np.int32], x_mm: Float32s, y_mm: Float32s, moments: Float32s, blob: NDArray[np.int32]
) -> Float32s:
    """The root of each pair's strength, with a row for each of `Neighbours` after the first."""
    f32, roots = np.float32, np.empty((4, len(pairs)), np.float32)
    for pair in range(len(pairs)):
        i, j = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        dx, dy, is_joined = x_mm[j] - x_mm[i], y_mm[j] - y_mm[i], blob[i] == blob[j]
        apart_mm2 = dx * dx + dy * dy + f32(1e-3)
        gap_mm, lengthways, are_thin = f32(math.sqrt(apart_mm2)), f32(1), True
        for k in (i, j):
            xx, yy, xy = moments[k, 0], moments[k, 1], moments[k, 2]
            towards = (xx * dx * dx + yy * dy * dy + f32(2) * xy * dx * dy) / apart_mm2
            gap_mm, lengthways = gap_mm - f32(OUTLINE) * math.sqrt(abs(towards)), lengthways * towards / (xx + yy)
            are_thin &= (xx - yy) ** 2 + f32(4) * xy * xy > (f32(THIN) * (xx + yy)) ** 2
        gap = max(float(gap_mm), 0.0) / WIDEST_GAP_MM
        roots[0, pair] = (1 - apart_mm2 / CLUSTER_MM**2) * is_joined
        roots[1, pair] = (1 - apart_mm2 / CLOSE_MM**2) * is_joined
        roots[2, pair] = (1 - gap) * (not is_joined)
        roots[3, pair] = (1 - gap / 4) * lengthways * ((lengthways > LEAST_ALIGNED) & (are_thin | (not is_joined)))
    return roots


@fast_kernel
def _linked(pairs: NDArray[np.int32], roots: Float32s) -> tuple[NDArray[np.int32], Float32s]:
    kept, strengths, found = np.empty(pairs.shape, np.int32), np.empty(len(pairs), np.float32), np.uint64(0)
    for pair in range(len(pairs)):
        kept[found, 0], kept[found, 1], strengths[found] = pairs[pair, 0], pairs[pair, 1], roots[pair] ** 2
        found += np.uint64(roots[pair] > 0)
    return kept[:found], strengths[:found]


@fast_kernel
def pool(links: Links, weights: Float32s, values: Float32s) -> tuple[Float32s, Float32s]:
    """The weight of each segment with its neighbours, and their weighted mean of each column of `values`."""
    count, columns = values.shape
    totals, sums = weights.copy(), np.empty_like(values)
    for segment in range(count):
        for k in range(columns):
            sums[segment, k] = weights[segment] * values[segment, k]
    for pair in range(len(links.pairs)):
        i, j = np.uint32(links.pairs[pair, 0]), np.uint32(links.pairs[pair, 1])
        to_i, to_j = links.strengths[pair] * weights[j], links.strengths[pair] * weights[i]
        totals[i] += to_i
        totals[j] += to_j
        for k in range(columns):
            sums[i, k] += to_i * values[j, k]
            sums[j, k] += to_j * values[i, k]
    for segment in range(count):
        for k in range(columns):
            sums[segment, k] /= totals[segment]
    return totals, sums


@fast_kernel
def total(links: Links, values: Float32s) -> Float32s:
    """For each segment, the sum of its neighbours' values, each times the strength of its link."""
    sums = np.zeros_like(values)
    for pair in range(len(links.pairs)):
        i, j = np.uint32(links.pairs[pair, 0]), np.uint32(links.pairs[pair, 1])
        sums[i] += links.strengths[pair] * values[j]
        sums[j] += links.strengths[pair] * values[i]
    return sums


@fast_kernel
def greatest(links: Links, values: Float32s) -> Float32s:
    """For each segment, the greatest value among it and its neighbours, but for those that are barely linked."""
    best = values.copy()
    for pair in range(len(links.pairs)):
        i, j = np.uint32(links.pairs[pair, 0]), np.uint32(links.pairs[pair, 1])
        if links.strengths[pair] > BARELY:
            best[i], best[j] = max(best[i], values[j]), max(best[j], values[i])
    return best


@fast_kernel
def mean_among_alike(links: Links, weights: Float32s, odds: Float32s) -> Float32s:
    """The weighted mean of each segment's log odds and its neighbours'. One that thinks otherwise counts for less."""
    totals, sums = weights.copy(), weights * odds
    for pair in range(len(links.pairs)):
        i, j = np.uint32(links.pairs[pair, 0]), np.uint32(links.pairs[pair, 1])
        strength = links.strengths[pair] / (np.float32(1) + ((odds[i] - odds[j]) / np.float32(UNLIKE_ODDS)) ** 2) ** 2
        totals[i], sums[i] = totals[i] + strength * weights[j], sums[i] + strength * weights[j] * odds[j]
        totals[j], sums[j] = totals[j] + strength * weights[i], sums[j] + strength * weights[i] * odds[i]
    return sums / totals


@fast_kernel
def blob_total(blob: NDArray[np.int32], values: Float32s) -> Float32s:
    """For each segment, the sum over its blob. A blob's number is that of its first segment."""
    sums = np.zeros_like(values)
    for i in range(len(blob)):
        sums[blob[i]] += values[i]
    for i in range(len(blob)):
        sums[i] = sums[blob[i]]
    return sums


@fast_kernel
def blob_least(blob: NDArray[np.int32], values: Float32s) -> Float32s:
    least = values.copy()
    for i in range(len(blob)):
        least[blob[i]] = min(least[blob[i]], values[i])
    for i in range(len(blob)):
        least[i] = least[blob[i]]
    return least
