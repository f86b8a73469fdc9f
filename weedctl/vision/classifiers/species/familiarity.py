"""How like its trained examples a plant is. A support vector machine says only which species it is most like.

No one cue tells an untrained species from a trained one well, so several are weighed together. Three ask about its
colour, its build and its parts separately, since a stranger seldom passes for one species in all three. A model of a
few species cannot know how plants at large differ, so it borrows that from the Plant Seedlings Dataset (Giselsson et
al., 2017).
"""

from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from weedctl.vision.view import Float32s

Labels = NDArray[np.intp]

GROUPS = [slice(*ends) for ends in pairwise((108, 208, 439, 565))]  # of the `robust` features
FITTED = Path(__file__).with_name("fitted.json")
MOST_FITTED = (11, 450)  # species, and examples of one. A larger model is weighed as one of this size.
FURTHEST_SPREADS = 3.0  # beyond what was fitted, the product of two cues would only be a guess
MOST_EXAMPLES = 4000  # the time to learn from them grows with the cube of this
NEAREST = 3
KERNEL_WIDTH, RIDGE, LEAST_VARIANCE = 1.5, 0.03, 0.02
# A species' covariance is partly its own, and partly that of the model's species together. To it is added a share of
# the prior's variances, which falls as the examples grow past `PRIOR_EXAMPLES`.
OWN_SHARE, LEAST_PRIOR_SHARE, PRIOR_EXAMPLES = 0.4, 0.15, 500
NEAR_SPECIES = 10.0  # at a smaller squared Mahalanobis distance, the direction to another species is mostly noise


class Weighing(msgspec.Struct):
    """From cues to log odds, less those that only a few untrained plants reach in a model of that size."""

    means: list[float]
    spreads: list[float]
    weights: list[float]  # one for each term
    base: float

    def terms(self, cues: Float32s) -> Float32s:
        """Each standardised cue, then the product of each pair."""
        singles = (cues - self.means) / self.spreads
        bounded, (first, second) = singles.clip(-FURTHEST_SPREADS, FURTHEST_SPREADS), np.triu_indices(len(self.means))
        return np.hstack([singles, bounded[:, first] * bounded[:, second]])

    def odds(self, cues: Float32s) -> Float32s:
        return np.asarray(self.terms(cues) @ self.weights + self.base, np.float32)


class Prior(msgspec.Struct):
    """What is known before any training. `python -m benchmarks.species DIR --fit` fits it."""

    species_means: list[list[float]]  # of each feature. They give only directions, so they are never an answer.
    spreads: list[float]  # of each feature, within a species
    weighing: Weighing
    version: Literal[1] = 1


@cache
def shipped_prior() -> Prior:
    return msgspec.json.decode(FITTED.read_bytes(), type=Prior)


class Familiarity:
    """Learned from standardised examples in a second or two, so a model file need hold only those."""

    def __init__(self, examples: Float32s, labels: Labels, prior: Prior) -> None:
        """`labels` count from 0, in order. `prior` is standardised as the examples are."""
        counts, self._weighing = np.bincount(labels), prior.weighing
        self._sizes = np.log(np.minimum([(len(counts), count) for count in counts], MOST_FITTED))
        steps = np.ceil(counts / (MOST_EXAMPLES // len(counts))).astype(np.intp) if len(labels) > MOST_EXAMPLES else 1
        kept = (np.arange(len(labels)) - labels.searchsorted(labels)) % (steps * np.ones_like(counts))[labels] == 0
        examples, labels = examples[kept], labels[kept]
        self._examples, self._own = examples, [labels == label for label in range(len(counts))]
        self._means = np.array([examples[own].mean(axis=0) for own in self._own])
        within = _covariance(examples - self._means[labels])
        self._regressions = [_Regression(examples[:, group], labels, within[group, group]) for group in GROUPS]
        self._evened = _whitener(within, 1.0)
        self._evened_examples = examples @ self._evened
        covariances = [_covariance(examples[own] - mean) for own, mean in zip(self._own, self._means, strict=True)]
        self._whiteners = [_whitener((own + within) / 2, LEAST_VARIANCE) for own in covariances]
        prior_share = LEAST_PRIOR_SHARE + PRIOR_EXAMPLES / (PRIOR_EXAMPLES + len(examples))
        shared = (1 - OWN_SHARE) * within + np.diag(prior_share * np.square(prior.spreads) + LEAST_VARIANCE)
        all_means = np.vstack([self._means, *prior.species_means])
        self._discriminants = [
            _discriminants(OWN_SHARE * own + shared, all_means - mean)
            for own, mean in zip(covariances, self._means, strict=True)
        ]
        self._middle = examples.mean(axis=0)
        self._all = _whitener(_covariance(examples - self._middle), LEAST_VARIANCE)

    def score(self, plants: Float32s, named: Labels) -> Float32s:
        """Above 0 for most plants that are of their `named` species, and for under a tenth of untrained ones."""
        return self._weighing.odds(self.cues(plants, named))

    def cues(self, plants: Float32s, named: Labels) -> Float32s:
        """A row for each plant, taken to be of its `named` species, and a column for each cue, ending in two sizes."""
        is_named = named[:, None] == np.arange(len(self._own))

        def other(distances2: Float32s) -> Float32s:
            return np.asarray(np.where(is_named, np.inf, distances2).min(axis=1))

        def from_means(metrics: list[Float32s]) -> Float32s:
            pairs = zip(self._means, metrics, strict=True)
            return np.column_stack([np.square((plants - mean) @ metric).sum(axis=1) for mean, metric in pairs])

        from_species = from_means(self._whiteners)
        distances2 = [
            from_means(self._discriminants)[is_named],
            self._from_nearest(plants, self._examples)[is_named],
            other(self._from_nearest(plants @ self._evened, self._evened_examples)),
            from_species[is_named],
            other(from_species),
            np.square((plants - self._middle) @ self._all).sum(axis=1),
            np.square(plants).sum(axis=1),
        ]
        groups = zip(self._regressions, GROUPS, strict=True)
        votes = [regression.votes(plants[:, group])[is_named] for regression, group in groups]
        return np.column_stack([*votes, *np.log(np.maximum(distances2, 1e-3)), self._sizes[named]]).astype(np.float32)

    def _from_nearest(self, plants: Float32s, examples: Float32s) -> Float32s:
        distances2 = _distances2(plants, examples)
        return np.column_stack([np.sort(distances2[:, own])[:, :NEAREST].mean(axis=1) for own in self._own])


class _Regression:
    """Kernel ridge regression on "is it this species?". Its answer falls to 0 away from every example."""

    def __init__(self, examples: Float32s, labels: Labels, within: Float32s) -> None:
        self._white = _whitener(within, 0.3)
        self._examples = examples @ self._white
        self._gamma = np.float32(KERNEL_WIDTH / max(self._examples.var(axis=0).sum(), 1))
        gram = np.exp(-self._gamma * _distances2(self._examples, self._examples))
        gram[np.diag_indices(len(gram))] += RIDGE
        self._weights = np.linalg.solve(gram, np.eye(labels.max() + 1, dtype=np.float32)[labels])

    def votes(self, plants: Float32s) -> Float32s:
        return np.asarray(np.exp(-self._gamma * _distances2(plants @ self._white, self._examples)) @ self._weights)


def _covariance(offsets: Float32s) -> Float32s:
    return np.asarray(offsets.T @ offsets / len(offsets))


def _whitener(covariance: Float32s, added_variance: float) -> Float32s:
    """Times this, an offset's squared length is its Mahalanobis distance."""
    lower = np.linalg.cholesky(covariance + added_variance * np.eye(len(covariance)))
    return np.ascontiguousarray(np.linalg.inv(lower).T, np.float32)


def _discriminants(covariance: Float32s, to_others: Float32s) -> Float32s:
    """Times this, an offset is measured only along the directions that tell a species from others.

    Most of a whole Mahalanobis distance is noise. A stranger differs in much the same ways as other species do.
    """
    directions = np.linalg.solve(covariance, to_others.T)
    overlaps = to_others @ directions
    white = _whitener(overlaps, NEAR_SPECIES)
    count = np.trace(white.T @ overlaps @ white)  # of directions that count, so that more species add no distance
    return np.asarray(directions @ white / np.sqrt(max(count, 1e-3)), np.float32)


def _distances2(plants: Float32s, examples: Float32s) -> Float32s:
    lengths2 = np.einsum("ij,ij->i", plants, plants)[:, None] + np.einsum("ij,ij->i", examples, examples)
    return np.asarray(np.maximum(lengths2 - 2 * plants @ examples.T, 0))
