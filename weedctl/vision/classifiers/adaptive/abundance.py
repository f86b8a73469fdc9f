"""How common leaf of some kind is where a segment lies, and how common between the rows.

Weeds grow about evenly across the field, so whatever is commoner by the row than between the rows is crop, however odd
it looks. That holds for any crop, and it is what keeps a wet or shaded leaf from being sprayed in a clean field.
"""

import math

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.classifiers.adaptive.leaves import Leaves
from weedctl.vision.classifiers.adaptive.memory import ACROSS_BINS, GRADES, FieldMemory
from weedctl.vision.classifiers.adaptive.model import Inputs
from weedctl.vision.classifiers.adaptive.position import Position, Profile
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import Float32s, Float64s

LEAST_COVER = 3e-4  # of the ground; less is as good as none
LINE_BIN = 2
# The values that the lowest and the highest grade stand for.
LOOKS_ODDS, LOG_BLOB_MM2 = (-5.0, 5.0), (3.0, 10.0)


def abundance(leaves: Leaves, position: Position, looks: Float32s, memory: FieldMemory) -> Inputs:
    """Logarithms of cover. Leaf is graded by its looks and by the size of its blob, and all of it joins the memory."""
    where, leaf_mm2 = (position.bins, position.profile), leaves.leaf_mm2
    by_looks = _compare(looks, *LOOKS_ODDS, leaf_mm2, *where, memory.graded[0])
    by_size = _compare(position.log_blob_mm2, *LOG_BLOB_MM2, leaf_mm2, *where, memory.graded[1])
    # Leaves of the crop reach far out, but they are joined to the row.
    clear = _compare(looks, *LOOKS_ODDS, leaf_mm2 * position.is_clear, *where, memory.graded[2])
    return {
        "alike_between": by_looks[0],
        "alike_commoner_here": by_looks[1],
        "alike_on_line": by_looks[2],
        "as_small_between": by_size[0],
        "as_small_commoner_here": by_size[1],
        "alike_clear_between": clear[0],
    }


@fast_kernel
def _compare(
    values: Float32s,
    least: float,
    most: float,
    leaf_mm2: Float32s,
    bins: NDArray[np.int32],
    profile: Profile,
    learned: Float64s,
) -> Float32s:
    """For each segment, of leaf with its value or less: the cover between the rows, how much more there is at its own
    distance from the line, and its share of the leaf on the line.
    """
    sums, table = learned.copy(), np.empty((3, len(values)), np.float32)
    for i in range(len(values)):
        above = values[i] - least if values[i] > least else 0.0  # unlike `max`, this keeps a NaN out of the index
        table[0, i] = min(above / (most - least), 0.9999) * (GRADES - 1)
        grade = int(table[0, i])
        for step, share in enumerate((grade + 1.0 - table[0, i], table[0, i] - 1.0 * grade)):
            sums[grade + step, bins[i]] += share * leaf_mm2[i]
            learned[grade + step, bins[i]] += share * leaf_mm2[i] * profile.fresh_share
    # The last column of `cover` is for all the ground between the rows.
    cover, running = np.empty((GRADES, ACROSS_BINS + 1), np.float32), np.zeros(ACROSS_BINS + 1)
    for grade in range(GRADES):
        so_far = 0.0
        for index in range(ACROSS_BINS):
            so_far += sums[grade, index]
            running[index + 1] += so_far
        for index in range(ACROSS_BINS + 1):
            first, last = profile.windows[index]
            cover[grade, index] = math.log((running[last] - running[first]) / profile.window_mm2[index] + LEAST_COVER)
    for i in range(len(values)):
        grade = int(table[0, i])
        share, lower, upper = table[0, i] - grade, cover[grade], cover[grade + 1]
        for row, index in enumerate((ACROSS_BINS, bins[i] + 0, LINE_BIN)):
            table[row, i] = lower[index] + share * (upper[index] - lower[index])
        table[1, i] -= table[0, i]
        table[2, i] -= cover[GRADES - 1, LINE_BIN]
    return table
