"""Fitting a model, with C, γ and k searched by cross-validation. Only this needs scikit-learn."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from sklearn.svm import SVC

from weedctl.config.defaults import Kernel
from weedctl.config.schema.vision import BACKGROUND
from weedctl.offline.species.samples import Sample
from weedctl.vision.classifiers.species.familiarity import Familiarity, Prior, shipped_prior
from weedctl.vision.classifiers.species.model import Prediction, Recipe, Scaling, SpeciesModel, Svm, chances, compare
from weedctl.vision.view import Float32s

Labels = NDArray[np.intp]

SEARCH_FOLDS = 3
SEARCH_PHOTOS = 2400  # the search's time and memory grow with the square of this, so larger sets are sampled
KS = (0.1, 0.2, 0.5, 1.0)
COSTS = (10.0, 100.0, 1.0, 1000.0)  # of equal candidates the first wins
WIDTHS = (0.4, 0.15, 1.0)  # γ times the features' total variance, which fits any feature set and any scale
LEAST_SPREAD = 1e-3
EXAMPLES = 450  # of a species, that a model keeps even if it needs fewer support vectors
REACH_QUANTILE, REACH_ROOM = 0.95, 1.15
FOLDS = 5
UNFAMILIAR_SHARE = 0.01


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    width: float
    cost: float
    mistakes: int


def search_steps(recipe: Recipe) -> int:
    """How many times `fit` calls `step`."""
    return len(_recipes(recipe)) * len(WIDTHS) * len(COSTS) + SEARCH_FOLDS + 1


def stratified_folds(labels: NDArray[np.generic], folds: int, seed: int = 0) -> Labels:
    """A fold for each sample: each class is shuffled and spread evenly over the folds, however small it is."""
    order = np.random.default_rng(seed).permutation(len(labels))
    fold = np.empty(len(labels), np.intp)
    fold[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % folds
    return fold


def fit(
    samples: Sequence[Sample], recipe: Recipe, kernel: Kernel, mm_per_px: float | None, step: Callable[[], object]
) -> SpeciesModel:
    green = Counter(sample.species for sample in samples if sample.measures is not None)
    usable = [sample for sample in samples if sample.measures is not None and green[sample.species] >= SEARCH_FOLDS]
    names, labels = np.unique([sample.species for sample in usable], return_inverse=True)
    measures = np.array([sample.measures for sample in usable])

    searched = _searched(labels)
    folds = stratified_folds(labels[searched], SEARCH_FOLDS)
    trials = _search(measures[searched], labels[searched], folds, recipe, kernel, step)
    best = min(trials, key=lambda trial: trial.mistakes)

    vectors = best.recipe.combine(measures)
    scaling = _scaling(vectors, recipe)
    vectors = scaling.apply(vectors)
    gamma = _gamma(vectors, best.width)
    margins, nearest = np.empty((len(searched), len(names), len(names))), np.empty(len(searched), np.float32)
    for fold in range(SEARCH_FOLDS):
        train, held = searched[folds != fold], searched[folds == fold]
        machine = _fit_svm(vectors[train], labels[train], kernel, gamma, best.cost)
        margins[folds == fold], distances = machine.evaluate(vectors[held])
        nearest[folds == fold] = distances[np.arange(len(held)), labels[held]]
        step()
    machine = _fit_svm(vectors, labels, kernel, gamma, best.cost)
    step()
    usual = [np.quantile(nearest[labels[searched] == label], REACH_QUANTILE) for label in range(len(names))]
    leaf_px = np.array([sample.leaf_px for sample in usable])
    return SpeciesModel(
        tuple(names.tolist()),
        tuple(np.bincount(labels).tolist()),
        tuple(int(np.quantile(leaf_px[labels == label], 0.1)) for label in range(len(names))),
        mm_per_px,
        any(sample.species == BACKGROUND for sample in samples),
        best.recipe,
        scaling,
        best.cost,
        machine,
        _slope(margins, labels[searched]),
        np.maximum(REACH_ROOM * np.array(usual, np.float32), LEAST_SPREAD),
        _least_familiarity(machine, scaling.apply_to_prior(shipped_prior())) if recipe.features == "robust" else None,
    )


def _least_familiarity(machine: Svm, prior: Prior) -> float:
    """Never under 0, however many trained plants that refuses. It is more if nearly all held-out examples reach more.

    That is so where plants vary less than the prior's did, and there strangers score higher too.
    """
    examples, labels = machine.vectors, machine.labels
    folds, scores = stratified_folds(labels, FOLDS), np.full(len(labels), np.inf)
    for held in (folds == fold for fold in range(FOLDS)):
        scores[held] = Familiarity(examples[~held], labels[~held], prior).score(examples[held], labels[held])
        if np.mean(scores < 0) > UNFAMILIAR_SHARE:  # the other folds cannot change the answer
            return 0.0
    return max(float(np.quantile(scores, UNFAMILIAR_SHARE)), 0.0)


def _recipes(recipe: Recipe) -> list[Recipe]:
    return [replace(recipe, k=k) for k in KS] if recipe.features == "k-flbpcm" else [recipe]


def _searched(labels: Labels) -> Labels:
    """Up to `SEARCH_PHOTOS`, taken from the species in turn so that a rare one loses none."""
    turns = np.empty(len(labels), np.intp)
    for label, count in enumerate(np.bincount(labels)):
        turns[labels == label] = np.random.default_rng(label).permutation(count)
    return np.argsort(turns, kind="stable")[:SEARCH_PHOTOS]


def _scaling(vectors: Float32s, recipe: Recipe) -> Scaling:
    standardised = recipe.features == "robust"
    spreads = np.maximum(vectors.std(axis=0), LEAST_SPREAD) if standardised else np.ones_like(vectors[0])
    return Scaling(vectors.mean(axis=0), spreads, standardised)


def _gamma(vectors: Float32s, width: float) -> float:
    return width / max(float(vectors.var(axis=0).sum()), 1.0)


def _search(
    measures: Float32s, labels: Labels, folds: Labels, recipe: Recipe, kernel: Kernel, step: Callable[[], object]
) -> Iterator[Trial]:
    for candidate in _recipes(recipe):
        vectors = candidate.combine(measures)
        vectors = _scaling(vectors, candidate).apply(vectors)
        products = vectors @ vectors.T
        distances2 = products.diagonal()[:, None] + products.diagonal() - 2 * products
        for width in WIDTHS:
            gram = compare(kernel, _gamma(vectors, width), products, distances2).astype(np.float64)
            columns = [gram.compress(folds != fold, axis=1) for fold in range(SEARCH_FOLDS)]
            for cost in COSTS:
                mistakes = 0
                for fold, similarity in enumerate(columns):
                    held = folds == fold
                    svm = SVC(C=cost, kernel="precomputed").fit(similarity[~held], labels[~held])
                    mistakes += int(np.count_nonzero(svm.predict(similarity[held]) != labels[held]))
                yield Trial(candidate, width, cost, mistakes)
                step()


def _fit_svm(vectors: Float32s, labels: Labels, kernel: Kernel, gamma: float, cost: float) -> Svm:
    svm = SVC(C=cost, kernel=kernel, gamma=gamma, degree=2, coef0=1).fit(vectors, labels)
    sign = -1 if len(svm.classes_) == 2 else 1  # scikit-learn turns LIBSVM's signs round for two classes only
    weights = np.zeros((len(svm.classes_) - 1, len(labels)), np.float32)
    weights[:, svm.support_] = sign * svm.dual_coef_
    # Support vectors are a species' atypical plants. Typical ones are kept too, with no weight, to detect outliers.
    supports = np.isin(np.arange(len(labels)), svm.support_)
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), ~supports, labels))
    kept = [order[labels[order] == label][: max(count, EXAMPLES)] for label, count in enumerate(svm.n_support_)]
    chosen, intercepts = np.concatenate(kept), np.asarray(sign * svm.intercept_, np.float32)
    return Svm(kernel, gamma, tuple(map(len, kept)), vectors[chosen], weights[:, chosen], intercepts)


def _slope(margins: NDArray[np.float64], labels: Labels) -> float:
    """The sigmoid's slope that best explains held-out photos. As in Platt's method, a few photos prove little."""
    slopes = np.geomspace(0.05, 20, 40)
    doubt = 1 / (np.bincount(labels)[labels] + 2)
    losses = []
    for slope in slopes:
        right = chances(margins[np.arange(len(labels)), labels], slope).clip(1e-9, 1 - 1e-9)
        losses.append(-np.sum((1 - doubt) * np.log(right) + doubt * np.log(1 - right)))
    return float(slopes[np.argmin(losses)])


def cross_validate(
    samples: Sequence[Sample], recipe: Recipe, kernel: Kernel, step: Callable[[], object]
) -> list[Prediction]:
    # Photos with no plant are a stratum of their own, so that every fold gets its share of a species' usable ones.
    folds = stratified_folds(np.array([f"{sample.species}/{sample.measures is None}" for sample in samples]), FOLDS)
    predictions: dict[int, Prediction] = {}
    for fold in range(FOLDS):
        train = [sample for sample, own in zip(samples, folds, strict=True) if own != fold]
        model = fit(train, recipe, kernel, None, step)
        held = np.flatnonzero(folds == fold).tolist()
        predictions.update(zip(held, model.judge([samples[index].measures for index in held]), strict=True))
    return [predictions[index] for index in range(len(samples))]
