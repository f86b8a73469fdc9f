"""The segments of one view, with all that can be known of them before the row or the field's memory is asked."""

from typing import NamedTuple

import numpy as np

from weedctl.vision.classifiers.adaptive.features import AGAINST_SOIL, APPEARANCE, FEATURES, describe
from weedctl.vision.classifiers.adaptive.model import Model, chance
from weedctl.vision.classifiers.adaptive.neighbours import Neighbours, blob_total, find_neighbours, pool, total
from weedctl.vision.classifiers.adaptive.segments import Segments, find_segments
from weedctl.vision.view import CELL_MM, Float32s, GroundView, Vegetation

_FOR_LEAF = {name: FEATURES.index(name) for name in (*AGAINST_SOIL, "excess_green", "leaf_width", "leaf_area")}
LEAST_LEAF = 0.02  # no segment weighs less than this share of its area, so that every mean is defined


class Measured(NamedTuple):
    """All that is kept of a view's pixels."""

    segments: Segments
    features: Float32s
    left_mm: float
    right_mm: float
    front_mm: float  # y where the picture ends
    seen_mm: float  # the length of ground in view
    fresh_mm: float


class Leaves(NamedTuple):
    measured: Measured
    neighbours: Neighbours
    leaf_odds: Float32s  # that a segment is plant, and not clod, stone or straw
    leaf_mm2: Float32s  # its area, times the chance of that
    cluster_mm2: Float32s  # the leaf of its blob that is near it
    blob_mm2: Float32s
    blown_share: Float32s  # of its pixels, which have lost their colour
    appearance: Float32s  # its own and its cluster's, a row for each segment, in units of the model's spreads


def measure(view: GroundView, vegetation: Vegetation) -> Measured:
    segments = find_segments(view, vegetation)
    seen_mm = np.count_nonzero(view.seen) / view.seen.shape[1] * CELL_MM
    front_mm = view.front_mm - CELL_MM * int(view.seen[:, view.seen.shape[1] // 2].argmax())
    features = describe(view, vegetation, segments)
    return Measured(segments, features, view.left_mm, view.right_mm, front_mm, seen_mm, view.fresh_mm)


def find_leaves(measured: Measured, model: Model) -> Leaves:
    segments, features = measured.segments, measured.features
    neighbours = find_neighbours(segments)
    around_mm2, around = pool(neighbours.close, segments.area_mm2, features)
    inputs = {name: features[:, column] for name, column in _FOR_LEAF.items()}
    inputs |= {f"cluster_{name}": around[:, column] for name, column in _FOR_LEAF.items()}
    inputs["cluster_area"] = np.log(around_mm2)
    leaf_odds = model.odds("leaf", inputs, len(features))
    leaf_mm2 = segments.area_mm2 * np.maximum(chance(leaf_odds), LEAST_LEAF)
    cluster_mm2 = leaf_mm2 + total(neighbours.clustered, leaf_mm2)
    appearance = np.array([features, around])[..., : len(APPEARANCE)] / model.spreads
    return Leaves(
        measured,
        neighbours,
        leaf_odds,
        leaf_mm2,
        cluster_mm2,
        blob_total(segments.blob, leaf_mm2),
        features[:, FEATURES.index("blown_share")],
        appearance,
    )
