"""A trained support vector machine, and what it says of a plant. It needs NumPy alone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.config.defaults import FeatureSet, Kernel
from weedctl.config.schema.vision import BACKGROUND
from weedctl.vision.classifiers.species.familiarity import Familiarity, Prior, shipped_prior
from weedctl.vision.view import Float32s

FEATURE_COUNTS: dict[FeatureSet, int] = {"robust": 565, "flbp": 51, "flbpbcm": 51, "k-flbpcm": 51}
FORMAT_1_ROBUST_COUNT = 418
MOST_GAIN = 4.5  # familiarity raises the odds of a species by no more than this factor
SAME_PLANT = 0.3  # a plant with less strangeness is one of the examples, seen again
MOST_SPREADS = 5.0  # a standardised feature is cut off here, so that no one of them decides alone


@dataclass(frozen=True)
class Recipe:
    features: FeatureSet = "robust"
    thickness_px: int = 2
    k: float = 0.0
    is_format_1: bool = False  # those files hold fewer `robust` features

    @property
    def count(self) -> int:
        return FORMAT_1_ROBUST_COUNT if self.is_format_1 else FEATURE_COUNTS[self.features]

    def combine(self, measures: Float32s) -> Float32s:
        """A feature vector for each plant's measures. It is a separate step so that k can be searched cheaply."""
        if self.features == "robust":
            return measures
        contour, whole = measures[:, 0], measures[:, 1]
        return whole if self.features == "flbp" else contour + np.float32(self.k) * whole


@dataclass(frozen=True)
class Scaling:
    """The paper's counts are only centred, which changes no distance and keeps 32-bit sums exact enough."""

    means: Float32s
    spreads: Float32s
    clipped: bool

    def apply(self, vectors: Float32s) -> Float32s:
        scaled = (vectors - self.means) / self.spreads
        return scaled.clip(-MOST_SPREADS, MOST_SPREADS) if self.clipped else scaled

    def apply_to_prior(self, prior: Prior) -> Prior:
        means = [self.apply(np.array(species, np.float32)).tolist() for species in prior.species_means]
        return Prior(means, (prior.spreads / self.spreads).tolist(), prior.weighing)


def compare(kernel: Kernel, gamma: float, products: Float32s, distances2: Float32s) -> Float32s:
    """The kernel's value, from the dot products and squared distances of pairs of vectors."""
    return np.exp(np.float32(-gamma) * distances2) if kernel == "rbf" else np.square(np.float32(gamma) * products + 1)


def chances(margins: NDArray[np.float64], slope: float) -> NDArray[np.float64]:
    """Each class's probability, from Platt's sigmoid of its margins over the others (Price et al. 1995)."""
    return np.asarray(1 / np.exp(np.clip(-slope * margins, -50, 50)).sum(axis=-1))


@dataclass(frozen=True)
class Svm:
    """One against one, laid out as LIBSVM does. A pair's margin is positive for its first class."""

    kernel: Kernel
    gamma: float
    counts: tuple[int, ...]  # how many of the vectors belong to each class, in order
    vectors: Float32s
    weights: Float32s  # a row for each other class, a column a vector
    intercepts: Float32s  # one a pair: (0, 1), (0, 2), ... (1, 2), ...

    @property
    def labels(self) -> NDArray[np.intp]:
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    def _lengths2(self) -> Float32s:
        return np.asarray(np.square(self.vectors).sum(axis=1))

    @cached_property
    def _pairs(self) -> tuple[NDArray[np.intp], ...]:
        return np.triu_indices(len(self.counts), 1)

    def evaluate(self, plants: Float32s) -> tuple[NDArray[np.float64], Float32s]:
        """For each plant: the margin of every class over every other, and the distance to each class's nearest."""
        classes, ends = len(self.counts), np.cumsum(self.counts)
        products = (self.vectors @ plants.T).T  # BLAS is quicker this way round when the plants are few
        distances2 = np.maximum(np.square(plants).sum(axis=1)[:, None] + self._lengths2 - 2 * products, 0)
        similarity = compare(self.kernel, self.gamma, products, distances2).astype(np.float64)
        sums = np.zeros((len(plants), classes, classes))
        for own, (start, end) in enumerate(zip(ends - self.counts, ends, strict=True)):
            sums[:, own, np.arange(classes) != own] = similarity[:, start:end] @ self.weights[:, start:end].T
        first, second = self._pairs
        margins = np.zeros_like(sums)
        margins[:, first, second] = sums[:, first, second] + sums[:, second, first] + self.intercepts
        nearest = np.sqrt(np.minimum.reduceat(distances2, ends - self.counts, axis=1))
        return margins - margins.transpose(0, 2, 1), nearest


class Prediction(NamedTuple):
    species: str | None  # None for a photo with no plant in it, unless the model knows `background`
    chances: dict[str, float]
    strangeness: float  # above 1, the plant is unlike any of its species that was trained
    sureness: float = 1.0  # that it is of `species`, and not of another, trained or not

    @property
    def confidence(self) -> float:
        return 0.0 if self.species is None or self.strangeness > 1 else self.sureness


@dataclass(frozen=True)
class SpeciesModel:
    species: tuple[str, ...]
    photos: tuple[int, ...]  # how many of each it was trained on
    small_px: tuple[int, ...]  # the leaf area that a tenth of each fell short of
    mm_per_px: float | None  # of those photos, where known
    knows_background: bool  # it is in `species` only if some of its photos showed green
    recipe: Recipe
    scaling: Scaling
    cost: float  # the SVM's C
    machine: Svm
    slope: float
    reaches: Float32s  # for each species, the distance from the nearest of its vectors at which strangeness is 1
    least_familiarity: float | None = None  # that gives a confidence of 0.9; with None, confidence is the chance
    prior: Prior = field(default_factory=shipped_prior)  # not stored

    @cached_property
    def familiarity(self) -> Familiarity:
        return Familiarity(self.machine.vectors, self.machine.labels, self.scaling.apply_to_prior(self.prior))

    @property
    def answers(self) -> set[str]:
        return {*self.species, *([BACKGROUND] if self.knows_background else [])}

    def judge(self, measures: list[Float32s | None]) -> list[Prediction]:
        """A prediction for each result of `features.measure`."""
        found = [measure for measure in measures if measure is not None]
        predictions = iter(self._judge(np.array(found)) if found else ())
        nothing = Prediction(BACKGROUND, {BACKGROUND: 1.0}, 0.0) if self.knows_background else Prediction(None, {}, 0.0)
        return [nothing if measure is None else next(predictions) for measure in measures]

    def _judge(self, measures: Float32s) -> list[Prediction]:
        plants = self.scaling.apply(self.recipe.combine(measures))
        margins, nearest = self.machine.evaluate(plants)
        odds = chances(margins, self.slope)
        named, sureness = odds.argmax(axis=1), odds.max(axis=1)
        strangeness = nearest / self.reaches
        if self.least_familiarity is not None:
            shortfall = self.least_familiarity - self.familiarity.score(plants, named)
            # The score is for new plants: an example has shaped the spreads that measure it, and scores low.
            shortfall[strangeness[np.arange(len(named)), named] < SAME_PLANT] = -np.inf
            # Familiarity decides, unless the machine itself cannot choose between the species.
            against = np.maximum(np.exp(np.minimum(shortfall, 50)) / 9, (1 / sureness - 1) / MOST_GAIN)
            sureness = 1 / (1 + against)
        columns = named.tolist(), odds.tolist(), strangeness.tolist(), sureness.tolist()
        return [
            Prediction(self.species[best], dict(zip(self.species, each, strict=True)), far[best], sure)
            for best, each, far, sure in zip(*columns, strict=True)
        ]


def scale_problem(model: SpeciesModel, mm_per_px: float) -> str | None:
    """Raw counts follow the scale. `robust` resizes the plant, but cannot make up detail or lose it."""
    most = 1.5 if model.recipe.features == "robust" else 1.05
    if model.mm_per_px is None or 1 / most <= mm_per_px / model.mm_per_px <= most:
        return None
    return f"was trained at another scale, {model.mm_per_px:g} mm a pixel, and these pictures are at {mm_per_px:g}"
