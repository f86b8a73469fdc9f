"""Plants as lists of flat leaves, each at its own height."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil.field.drift import colour_factors
from hil.field.shapes import VARIANTS, first_shape
from hil.field.spec import Species

# The columns of a table of leaves. BLUE, GREEN and RED are scene codes; TILT leans a leaf to the sun or from it.
X, Y, Z, COS, SIN, LENGTH, BREADTH, SHAPE, BLUE, GREEN, RED, TILT, GLOSS, PLANT = range(14)

_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True)
class Planting:
    """Plants of one species."""

    species: Species
    x_mm: NDArray[np.float64]
    y_mm: NDArray[np.float64]
    radius_mm: NDArray[np.float64]

    def only(self, keep: NDArray[np.bool_]) -> "Planting":
        return Planting(self.species, self.x_mm[keep], self.y_mm[keep], self.radius_mm[keep])


def grow(
    planting: Planting, colour: NDArray[np.float64], first_id: int, canopy_mm: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """A row for each leaf. `colour` has factors on each plant's reflectance. Young leaves are short, high and pale."""
    species, plants = planting.species, len(planting.x_mm)
    counts = np.interp(planting.radius_mm, species.radius_mm, species.leaves).round().astype(int)
    plant = np.repeat(np.arange(plants), counts)
    rank, count = np.arange(len(plant)) - (np.cumsum(counts) - counts)[plant], len(plant)
    youth = rank / np.maximum(counts[plant] - 1, 1)
    turn = np.pi if species.leaves[1] == 2 else _GOLDEN_ANGLE
    angle = rng.uniform(0, 2 * np.pi, plants)[plant] + turn * rank + rng.normal(0, 0.16, count)
    stature = species.height * canopy_mm * np.minimum(planting.radius_mm / species.radius_mm[1], 1) ** 0.5
    colour = colour * colour_factors(rng.normal(0, 0.08, plants), rng.normal(0, 0.06, plants)) * species.bgr
    leaf_colour = colour[plant] * colour_factors(rng.normal(0.16 * (youth - 0.4), 0.06), rng.normal(0, 0.025, count))

    leaves = np.empty((count, PLANT + 1))
    leaves[:, X], leaves[:, Y] = planting.x_mm[plant], planting.y_mm[plant]
    leaves[:, Z] = stature[plant] * (0.3 + 0.5 * youth + 0.2 * rng.random(count))
    leaves[:, COS], leaves[:, SIN] = np.cos(angle), np.sin(angle)
    shortening = 1 - (1 - species.youngest_leaf) * youth**1.5
    leaves[:, LENGTH] = planting.radius_mm[plant] * shortening * rng.uniform(0.88, 1, count)
    leaves[:, BREADTH] = rng.uniform(0.85, 1.12, count)
    leaves[:, SHAPE] = first_shape(species.form) + rng.integers(VARIANTS, size=count)
    leaves[:, BLUE : RED + 1] = 255 * np.sqrt(leaf_colour)
    leaves[:, TILT] = rng.normal(0, 0.16, count)
    leaves[:, GLOSS] = species.gloss
    leaves[:, PLANT] = first_id + plant
    return leaves
