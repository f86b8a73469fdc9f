"""How like the other plants in view each segment is.

The memory is slow to follow a change of crop, and has one shape for all the weeds. But a volunteer stands alone and the
known crop goes on beyond it, while the first plant of a new crop is followed by more of its kind.
"""

import math

import numpy as np

from weedctl.vision.classifiers.adaptive.appearance import Samples
from weedctl.vision.classifiers.adaptive.features import LIGHT
from weedctl.vision.classifiers.adaptive.neighbours import OUTLINE
from weedctl.vision.classifiers.adaptive.position import CUT_MM, ON_LINE_MM
from weedctl.vision.classifiers.adaptive.segments import Segments
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import Flags, Float32s

PEERS = 16  # segments that stand for the row, and as many for the ground between the rows
OWN_MM, OWN_BLOB_MM = 60.0, 150.0  # a peer this near may be the segment's own plant, and says nothing
UNLIKE = 6.0  # the squared distance in spreads at which likeness is a sixteenth
FEW_SAMPLES, USUAL_LIKENESS = 0.05, 6e-4  # what is assumed where there are no peers

_NAMES = ("like_row", "like_row_ahead", "like_between", "row_ahead", "looks_ahead")
_FIRST = 1 + len(LIGHT)


def peers(segments: Segments, samples: Samples, in_row: Float32s, by_looks: Float32s) -> dict[str, Float32s]:
    """The inputs for the network. `in_row` is each segment's chance of being crop by its position."""
    weights = np.array([in_row, 1 - in_row]) ** 2 * samples.weights
    return dict(zip(_NAMES, _compare(segments, samples.terms[1, _FIRST:], weights, by_looks), strict=True))


@fast_kernel
def is_followed(segments: Segments, off_mm: Float32s, is_crop: Flags, front_mm: float) -> Flags:
    """Whether one of the segments that `is_crop` stands ahead of each, in its own row.

    A plant that the end of the picture cuts does not count, since a piece of a large plant looks like a small one.
    """
    blob, x_mm, y_mm, count = segments.blob, segments.x_mm, segments.y_mm, len(off_mm)
    is_cut, followed = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for i in range(count):
        is_cut[blob[i]] |= y_mm[i] + OUTLINE * math.sqrt(segments.moments_mm2[i, 1]) > front_mm - CUT_MM
    for peer in range(count):
        if is_crop[peer] and not is_cut[blob[peer]]:
            line_mm, behind_mm = x_mm[peer] - off_mm[peer], y_mm[peer] - np.float32(OWN_MM)
            for i in range(count):
                followed[i] |= (y_mm[i] < behind_mm) & (abs(x_mm[i] - off_mm[i] - line_mm) < np.float32(ON_LINE_MM))
    return followed


@fast_kernel
def _compare(segments: Segments, terms: Float32s, weights: Float32s, by_looks: Float32s) -> Float32s:
    f32, blob, x_mm, y_mm, count = np.float32, segments.blob, segments.x_mm, segments.y_mm, len(by_looks)
    # Likeness and weight, summed over the row, the row ahead and the ground between; then looks ahead.
    sums, unlike = np.zeros((7, count), np.float32), np.empty(count, np.float32)
    for kind in range(2):
        step, running = weights[kind].sum() / PEERS + 1e-9, 0.0
        for peer in range(count):  # drawn evenly by weight
            before, running = running, running + weights[kind, peer] / step
            weight = f32(step * (int(running + 0.5) - int(before + 0.5)))
            if weight == 0:
                continue
            unlike[:] = UNLIKE
            for k in range(len(terms)):
                term = terms[k, peer]
                for i in range(count):
                    unlike[i] += (terms[k, i] - term) ** 2
            x, y, its_blob, looks, into = x_mm[peer], y_mm[peer], blob[peer], by_looks[peer], 4 * kind
            for i in range(count):
                own_mm2 = f32(OWN_BLOB_MM**2) if blob[i] == its_blob else f32(OWN_MM**2)
                counted = weight * f32((x_mm[i] - x) ** 2 + (y_mm[i] - y) ** 2 > own_mm2)
                likeness, ahead = (f32(UNLIKE) / unlike[i]) ** 4, counted * f32(y > y_mm[i]) * f32(1 - kind)
                sums[into, i] += counted * likeness
                sums[into + 1, i] += counted
                sums[2, i] += ahead * likeness
                sums[3, i] += ahead
                sums[6, i] += ahead * looks
    for i in range(count):
        ahead = sums[3, i]
        for k in range(3):
            sums[k, i] = math.log((sums[2 * k, i] + FEW_SAMPLES * USUAL_LIKENESS) / (sums[2 * k + 1, i] + FEW_SAMPLES))
        sums[3, i] = math.log(ahead + FEW_SAMPLES)
        sums[4, i] = sums[6, i] / (ahead + 1)
    return sums[: len(_NAMES)]
