"""Settings of the crop and weed classifier."""

from typing import Literal

from weedctl.config.choices import Method
from weedctl.config.section import Section

Sensitivity = Literal["careful", "normal", "eager"]


class Vision(Section):
    """How crop is told from weed."""

    method: Method = "adaptive"
    """The classifier. `species` needs `species.model`; `bayes` and `bayes-static` damage a real crop."""
    sensitivity: Sensitivity = "normal"
    """Moves the trade-off between missed weeds and crop at risk."""
    accept_crop_damage: bool = False
    """Must be true before a rig will arm with `bayes` or `bayes-static`; docs/vision.md gives their crop damage."""
