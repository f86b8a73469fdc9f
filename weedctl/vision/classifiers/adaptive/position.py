"""Where each segment lies: against the row's line, against how far this crop reaches, and in the drill's pattern."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.messages.perception import Row
from weedctl.vision.classifiers.adaptive.leaves import Leaves
from weedctl.vision.classifiers.adaptive.memory import ACROSS_BINS, ALONG_BINS, BIN_MM, FieldMemory
from weedctl.vision.classifiers.adaptive.model import Inputs
from weedctl.vision.classifiers.adaptive.neighbours import (
    OUTLINE,
    Links,
    Neighbours,
    blob_least,
    blob_total,
    pool,
    total,
)
from weedctl.vision.classifiers.adaptive.segments import Segments
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.rows.lines import off_row_mm
from weedctl.vision.view import CELL_MM, Float32s, Float64s

LEAST_COVER = 1e-3  # of the ground; less is as good as none
REACH_SHARE = 0.15  # the crop ends where its cover falls to this share of that on the line
NEAR_MM = 15.0  # distances are given as log(1 + distance / this)
APART_MM2 = 50.0  # and the leaf that lies by a segment as log(1 + area / this)
EDGE_MM, CUT_MM = 60.0, 8.0  # the side of the view is near, and cuts a leaf
LONGEST_REACH, CLEAR_REACHES = 1.4, 0.5  # times the usual; a blob that comes no nearer the line is clear of the row
BETWEEN_SHARE, BETWEEN_REACHES = 0.6, 1.3  # between the rows lies beyond this share of the way out, and these reaches
OFTEN_SEEN = 0.3  # the way out ends where ground is seen less often than this, against the line
ON_LINE_MM = 40.0
LONGEST_PLANT_MM = 70.0  # the standard deviation along the row beyond which a blob is a run of plants


_LOGS = (
    "area",
    "off_row",
    "off_row_by_reach",
    "blob_area",
    "blob_off_row",
    "blob_width",
    "blob_length",
    "blob_gap",
    "blob_overreach",
    "leaf_apart",
    "row_leaf_apart",
)
_NAMES = (*_LOGS, "elongation", "crosswise", "border", "to_edge", "blob_to_edge", "row_outside")
# The first three are logarithms.
_OF_CLUSTERS = ("cluster_area", "cluster_off_row", "cluster_width", "cluster_outwards", "cluster_along")


class Profile(NamedTuple):
    """The ground seen so far, by distance from the line. Each bin has a window, and the last is between the rows."""

    windows: NDArray[np.int32]  # its first bin, and the one after its last
    window_mm2: Float64s
    fresh_share: float  # of this view


class Position:
    """One view's segments against its row. Making one adds the view's fresh ground to the memory's row profile."""

    def __init__(self, leaves: Leaves, row: Row, spacing_mm: float, memory: FieldMemory) -> None:
        self._leaves, self._memory = leaves, memory
        measured = leaves.measured
        segments = measured.segments
        self.off_mm = off_row_mm(row, spacing_mm, segments.x_mm, segments.y_mm)
        self.is_fresh = np.abs(segments.y_mm) <= measured.fresh_mm
        columns_mm = np.arange(measured.left_mm + CELL_MM / 2, measured.right_mm, CELL_MM, dtype=np.float32)
        columns_off_mm = off_row_mm(row, spacing_mm, columns_mm, 0 * columns_mm)
        lengths_mm = float(measured.seen_mm), 2.0 * measured.fresh_mm
        self.bins, log_cover, self.reach_mm, self.profile = _profile(
            self.off_mm, leaves.leaf_mm2, columns_off_mm, *lengths_mm, memory.across
        )
        x_mm = segments.x_mm
        places = np.array([x_mm, x_mm * x_mm + segments.moments_mm2[:, 0], segments.y_mm]).T.copy()
        self._line_mm = x_mm - self.off_mm  # offsets cannot be averaged: midway between two rows they change sign
        areas, sides_mm = (leaves.leaf_mm2, leaves.blob_mm2), (float(measured.left_mm), float(measured.right_mm))
        table, self.blob_off_mm, self.reaches_in, self._blob_y_mm, self._is_plant = _locate(
            segments, leaves.neighbours, *areas, self.off_mm, self.reach_mm, *sides_mm
        )
        np.log(table[: len(_LOGS)], out=table[: len(_LOGS)])
        of_clusters = _of_clusters(leaves.neighbours.clustered, leaves.leaf_mm2, places, self._line_mm)
        np.log(of_clusters[:3], out=of_clusters[:3])
        self.weed_cover = math.exp(log_cover[-1])
        self.row_leaf_mm = 2 * self.reach_mm * math.exp(log_cover[0])  # about the mm² of leaf on each mm of row
        self.log_blob_mm2, cover_here = table[_NAMES.index("blob_area")], log_cover[self.bins]
        self.is_clear = table[_NAMES.index("blob_gap")] > math.log1p(CLEAR_REACHES * self.reach_mm / NEAR_MM)
        self.inputs: Inputs = {
            **dict(zip(_NAMES, table, strict=True)),
            **dict(zip(_OF_CLUSTERS, of_clusters, strict=True)),
            "leaf_odds": leaves.leaf_odds,
            "cover_here": cover_here - log_cover[0],
            "cover_over_weeds": cover_here - log_cover[-1],
            "weed_cover": log_cover[-1],
            "reach": math.log(self.reach_mm),
            "row_seen": math.log1p(memory.across[1].sum() / (len(columns_mm) * CELL_MM * 1000)),
            "row_doubt": math.sqrt(max(1 - row.confidence, 0)),
        }

    def in_pattern(self, crop_chance: Float32s) -> Inputs:
        """Whether a plant stands as far from the others on its line as plants usually do. It learns that too."""
        leaves, along = self._leaves, self._memory.along
        blob, y_mm = leaves.measured.segments.blob, self._blob_y_mm
        crop_mm2 = blob_total(blob, crop_chance * leaves.leaf_mm2)
        weights = crop_mm2 / (leaves.blob_mm2 + 0.1 * self.reach_mm**2) * self._is_plant
        fit, crowding = _pattern(blob, self._line_mm, y_mm, weights, leaves.measured.fresh_mm, along)
        return {"in_pattern": fit, "crowding": crowding}


@fast_kernel
def _locate(
    segments: Segments,
    neighbours: Neighbours,
    leaf_mm2: Float32s,
    blob_mm2: Float32s,
    off_mm: Float32s,
    reach_mm: float,
    left_mm: float,
    right_mm: float,
) -> tuple[Float32s, Float32s, NDArray[np.bool_], Float32s, NDArray[np.bool_]]:
    """A row for each of `_NAMES`; then of each blob its offset, whether it reaches in, its y and whether it is a
    single plant on the line.
    """
    blob, x_mm, y_mm, count = segments.blob, segments.x_mm, segments.y_mm, len(off_mm)
    middle_mm, half_view_mm = (left_mm + right_mm) / 2, (right_mm - left_mm) / 2
    sums = np.zeros((count, 4))
    inner_mm, outer_mm, to_edge_mm, in_row_mm2, ones = np.ones((5, count), np.float32)
    for i in range(count):
        xx, yy, x, y = segments.moments_mm2[i, 0], segments.moments_mm2[i, 1], np.float64(x_mm[i]), np.float64(y_mm[i])
        for k, term in enumerate((x, y, x * x + xx, y * y + yy)):
            sums[blob[i], k] += term * leaf_mm2[i] / blob_mm2[i]
        half_mm, away_mm = OUTLINE * math.sqrt(xx), abs(off_mm[i])
        inner_mm[i], outer_mm[i] = max(away_mm - half_mm, 0), -away_mm - half_mm
        to_edge_mm[i] = min(half_view_mm - abs(x - middle_mm) - half_mm, EDGE_MM)
        in_row_mm2[i] = leaf_mm2[i] * math.exp(-away_mm / reach_mm)
    gap_mm, furthest_mm, blob_to_edge_mm = (
        blob_least(blob, inner_mm),
        blob_least(blob, outer_mm),
        blob_least(blob, to_edge_mm),
    )
    apart_mm2, row_apart_mm2 = total(neighbours.apart, leaf_mm2), total(neighbours.apart, in_row_mm2)
    border_mm = total(neighbours.touching, ones)
    table, blob_off_mm, blob_y_mm = np.empty((len(_NAMES), count), np.float32), np.empty_like(ones), np.empty_like(ones)
    reaches_in, is_plant = np.empty(count, np.bool_), np.empty(count, np.bool_)
    for i in range(count):
        (xx, yy, xy), (x, y, x_mm2, y_mm2), out = segments.moments_mm2[i], sums[blob[i]], table[:, i]
        line_mm, length_mm = x_mm[i] - off_mm[i], math.sqrt(max(y_mm2 - y * y, 1))
        outside_mm = min(max(abs(line_mm - middle_mm) - half_view_mm, -EDGE_MM), 0)
        blob_off_mm[i], blob_y_mm[i] = x - line_mm, y
        out[0], out[1], out[2] = segments.area_mm2[i], 1 + abs(off_mm[i]) / NEAR_MM, 1 + abs(off_mm[i]) / reach_mm
        out[3], out[4] = blob_mm2[i], 1 + abs(x - line_mm) / NEAR_MM
        out[5], out[6] = math.sqrt(max(x_mm2 - x * x, 1)), length_mm
        out[7], out[8] = 1 + gap_mm[i] / NEAR_MM, 1 - furthest_mm[i] / reach_mm
        out[9], out[10] = 1 + apart_mm2[i] / APART_MM2, 1 + row_apart_mm2[i] / APART_MM2
        out[11], out[12] = math.sqrt((xx - yy) ** 2 + 4 * xy * xy) / (xx + yy), xx / (xx + yy)
        out[13] = border_mm[i] / math.sqrt(segments.area_mm2[i])
        out[14], out[15], out[16] = to_edge_mm[i], blob_to_edge_mm[i], outside_mm
        # Leaves may reach in from a row just outside the view, where their roots cannot be seen.
        reaches_in[i] = outside_mm > -CUT_MM and blob_to_edge_mm[i] < CUT_MM and gap_mm[i] < LONGEST_REACH * reach_mm
        is_plant[i] = abs(x - line_mm) < ON_LINE_MM and length_mm < LONGEST_PLANT_MM
    return table, blob_off_mm, reaches_in, blob_y_mm, is_plant


@fast_kernel
def _of_clusters(links: Links, leaf_mm2: Float32s, places: Float32s, line_mm: Float32s) -> Float32s:
    area_mm2, means = pool(links, leaf_mm2, places)
    table = np.empty((len(_OF_CLUSTERS), len(line_mm)), np.float32)
    for i in range(len(line_mm)):
        x_mm, out = means[i, 0], table[:, i]
        away_mm = abs(x_mm - line_mm[i])
        out[0], out[1], out[2] = area_mm2[i], 1 + away_mm / NEAR_MM, math.sqrt(abs(means[i, 1] - x_mm * x_mm) + 1)
        out[3], out[4] = away_mm - abs(places[i, 0] - line_mm[i]), abs(means[i, 2] - places[i, 2])
    return table


@fast_kernel
def _profile(
    off_mm: Float32s, leaf_mm2: Float32s, columns_off_mm: Float32s, seen_mm: float, new_mm: float, across: Float64s
) -> tuple[NDArray[np.int32], Float32s, float, Profile]:
    """Each segment's bin; the log of each bin's cover, never rising away from the line; and the crop's reach."""
    bins, fresh_share = np.empty(len(off_mm), np.int32), min(new_mm / max(seen_mm, 1), 1.0)
    running = np.zeros((2, ACROSS_BINS + 1))  # of leaf and of ground
    for i in range(len(off_mm)):
        bins[i] = min(abs(off_mm[i]) / BIN_MM, ACROSS_BINS - 1)
        running[0, bins[i] + 1] += leaf_mm2[i]
    for column_mm in columns_off_mm:
        running[1, min(int(abs(column_mm) / BIN_MM) + 1, ACROSS_BINS)] += CELL_MM * seen_mm
    outermost, most_mm2 = 0, 0.0
    for index in range(ACROSS_BINS):
        ground_mm2 = across[1, index] + running[1, index + 1]
        most_mm2 = max(most_mm2, ground_mm2)
        outermost = index if ground_mm2 > OFTEN_SEEN * most_mm2 else outermost
        for kind in range(2):
            in_view = running[kind, index + 1]
            running[kind, index + 1] += across[kind, index] + running[kind, index]
            across[kind, index] += fresh_share * in_view
    windows, window_mm2 = np.empty((ACROSS_BINS + 1, 2), np.int32), np.empty(ACROSS_BINS + 1)
    cover, least = np.empty(ACROSS_BINS, np.float32), 1.0
    for index in range(ACROSS_BINS):
        # The window widens outwards, where plants are scarcer.
        first, last = max(index - 1 - index // 4, 0), min(index + 2 + index // 4, ACROSS_BINS)
        windows[index, 0], windows[index, 1], window_mm2[index] = first, last, running[1, last] - running[1, first] + 1
        if running[1, index + 1] > running[1, index]:
            least = min(least, (running[0, last] - running[0, first]) / window_mm2[index])
        cover[index] = least
    reach_mm, on_line = BIN_MM, cover[0]
    for index in range(ACROSS_BINS):
        reach_mm += BIN_MM * min(max(cover[index] - least, 0) / (on_line - least + 1e-6) / (2 * REACH_SHARE), 1)
        cover[index] = math.log(cover[index] + LEAST_COVER)
    first = max(int(min(max(BETWEEN_SHARE * outermost, BETWEEN_REACHES * reach_mm / BIN_MM) + 1, outermost - 3)), 0)
    windows[-1, 0], windows[-1, 1], window_mm2[-1] = first, ACROSS_BINS, running[1, -1] - running[1, first] + 1
    return bins, cover, reach_mm, Profile(windows, window_mm2, fresh_share)


@fast_kernel
def _pattern(
    blob: NDArray[np.int32], line_mm: Float32s, y_mm: Float32s, weights: Float32s, fresh_mm: float, along: Float64s
) -> tuple[Float32s, Float32s]:
    usual, mean = np.empty(ALONG_BINS), along.mean()
    for index in range(ALONG_BINS):
        usual[index] = math.log((along[max(index - 1, 0) : index + 2].mean() + 0.2 * mean + 0.2) / (1.2 * mean + 0.2))
    plants = np.nonzero((blob == np.arange(len(blob))) & (weights > 0.1))[0]
    fit, crowding = np.zeros(len(blob), np.float32), np.zeros(len(blob), np.float32)
    for i in range(len(blob)):
        if blob[i] != i:
            fit[i], crowding[i] = fit[blob[i]], crowding[blob[i]]
            continue
        for j in plants:
            index = int(abs(y_mm[j] - y_mm[i]) / BIN_MM)
            if j != i and index < ALONG_BINS and abs(line_mm[j] - line_mm[i]) < ON_LINE_MM:
                fit[i] += weights[j] * usual[index]
                crowding[i] = max(crowding[i], -weights[j] * usual[index])
                if abs(y_mm[i]) <= fresh_mm:
                    along[index] += weights[i] * weights[j]
    return fit, crowding
