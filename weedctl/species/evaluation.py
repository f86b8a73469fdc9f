"""Stratified cross-validation. Each fold's model is searched and fitted without sight of the photos it is scored on."""

from collections.abc import Callable, Sequence

import numpy as np

from weedctl.config.choices import Kernel
from weedctl.species.samples import Sample
from weedctl.species.training import deal, fit
from weedctl.vision.species.model import Opinion, Recipe

FOLDS = 5


def cross_validate(
    samples: Sequence[Sample], recipe: Recipe, kernel: Kernel, step: Callable[[], object]
) -> list[Opinion]:
    # Photos with no plant are dealt apart, so that every fold is taught its share of a species' good ones.
    folds = deal(np.array([f"{sample.species}/{sample.measures is None}" for sample in samples]), FOLDS)
    opinions: dict[int, Opinion] = {}
    for fold in range(FOLDS):
        taught = [sample for sample, own in zip(samples, folds, strict=True) if own != fold]
        model = fit(taught, recipe, kernel, None, step)
        held = np.flatnonzero(folds == fold).tolist()
        opinions.update(zip(held, model.judge([samples[index].measures for index in held]), strict=True))
    return [opinions[index] for index in range(len(samples))]
