"""The one picture space that all vision works in, and the interface that classifiers share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from weedctl.config.schema.vision import Sensitivity
from weedctl.messages.perception import Plant, Row
from weedctl.messages.reasons import Reason

if TYPE_CHECKING:
    from weedctl.vision.classifiers.adaptive.leaves import Leaves

Flags = NDArray[np.bool_]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]

PIXEL_MM = 1.25
CELL_PX = 4
CELL_MM = PIXEL_MM * CELL_PX


@dataclass(frozen=True)
class GroundView:
    """A rectified crop frame: upright, gamma-coded sRGB, `PIXEL_MM` a pixel, sides a multiple of 8."""

    bgr: NDArray[np.uint8]
    seen: NDArray[np.bool_]  # one a cell; false on the grey board and where there is no picture
    left_mm: float  # x of the left edge
    front_mm: float  # y of the top edge
    odo_mm: float
    fresh_mm: float  # ground within this of y = 0 is new; the rest is context, not to be learned from twice

    @property
    def right_mm(self) -> float:
        return self.left_mm + len(self.seen[0]) * CELL_MM


@dataclass(frozen=True)
class Vegetation:
    leaf: NDArray[np.uint8]  # one a pixel: 1 on a leaf, else 0
    cover: NDArray[np.uint8]  # one a cell: how many of its pixels are leaf
    # One a pixel: how much greener than the soil it is, in half levels, or 0. It also marks what is too faint to be
    # called leaf by its colour alone: grey-green weeds and pale leaf tips, among some clods and straw.
    excess: NDArray[np.uint8]
    faint_cover: NDArray[np.uint8]  # one a cell: how many of its pixels have any excess
    soil_bgr: Float32s  # one a row of cells: the soil's colour there, which follows the light
    soil_spread: Float32s  # one a row of cells: the standard deviation of the soil's own greenness, in levels


@dataclass(frozen=True)
class Verdict:
    """A classifier's answer. The fields mean what they do in `ClassifiedFrame`."""

    cells: NDArray[np.uint8]
    row: Row | None
    dry_reason: Reason | None = None
    caution: Reason | None = None
    plants: tuple[Plant, ...] = ()
    feature_means: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    # One a cell: the log odds that its plant is crop by appearance alone, wherever it stands; 0 where not known.
    # The crop guard spares lines of plants by it.
    crop_by_looks: Float32s | None = None
    leaves: "Leaves | None" = None  # if it has measured them, so that they are not measured twice
    fallow_row_odds: float | None = None


class Classifier(Protocol):
    sensitivity: Sensitivity  # may be set between views; what was learned is kept

    def classify(self, view: GroundView, vegetation: Vegetation, row: Row | None) -> Verdict:
        """Give every cell of the view a `Cell` value, and learn from its fresh ground. Views come in driving order."""
        ...
