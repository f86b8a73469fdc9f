"""All that the classifier has learned of a field. It is small, and holds only arrays, so that it can be saved."""

import math

import msgspec
import numpy as np

from weedctl.vision.classifiers.adaptive.features import APPEARANCE
from weedctl.vision.view import Float64s

MEMORY_MM = 9000.0  # of row driven, so a headland costs nothing
BIN_MM = 10.0
ACROSS_BINS, ALONG_BINS, GRADES = 40, 45, 10
TERMS = 1 + len(APPEARANCE) + 1  # a one, a segment's appearance, and the size of its cluster


class FieldMemory(msgspec.Struct):
    """Sums that fade as the rig drives."""

    # Leaf and ground, in mm², by distance from the row's line.
    across: Float64s = msgspec.field(default_factory=lambda: np.zeros((2, ACROSS_BINS)))
    # Pairs of plants on the line, by the distance between them: the drill's pattern.
    along: Float64s = msgspec.field(default_factory=lambda: np.zeros(ALONG_BINS))
    # For each of the three gradings of `abundance`: leaf, in mm², by grade and by distance from the line.
    graded: Float64s = msgspec.field(default_factory=lambda: np.zeros((3, GRADES, ACROSS_BINS)))
    # Samples of crop, and the sum over them of the log of their blob's area.
    blobs: Float64s = msgspec.field(default_factory=lambda: np.zeros(2))
    # For segments and for clusters, of crop and of weed: the weighted products of each two terms.
    moments: Float64s = msgspec.field(default_factory=lambda: np.zeros((2, 2, TERMS, TERMS)))

    def fade(self, driven_mm: float) -> None:
        for sums in (self.across, self.along, self.graded, self.blobs, self.moments):
            sums *= math.exp(-driven_mm / MEMORY_MM)
