"""From a photo of one plant to its feature vector."""

import numpy as np
from numpy.typing import NDArray

from weedctl.vision.species.model import Recipe
from weedctl.vision.species.paper import paper_features
from weedctl.vision.species.robust import robust_features
from weedctl.vision.species.segment import plant_mask


def measure(photo: NDArray[np.uint8], recipe: Recipe) -> NDArray[np.float32] | None:
    """What `recipe.combine` needs of an sRGB photo (B, G, R) or a grey cut-out. None if it shows no plant."""
    mask = plant_mask(photo)
    if not mask.any():
        return None
    if recipe.features == "robust":
        return robust_features(photo, mask)
    return paper_features(photo, mask, recipe.thickness_px)
