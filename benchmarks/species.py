"""A species model's speed and robustness. Argument: a folder of photos for each species.

Run it from the project's root as `python -m benchmarks.species DIR`. With `--untrained-only` after DIR, it only
measures how often an untrained species passes for a trained one. With `--fit`, it fits the prior behind that.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, QuantileRegressor

from hil.devices.optics import CropOptics
from hil.field.drawn import DrawnField
from hil.field.spec import FIELDS
from hil.field.training import write_training_photos
from hil.world.ground import TruePose
from hil.world.light import OVERCAST
from tests.vision.classifiers.species.paper_reference import reference_features
from weedctl.config.loading.load import load_settings
from weedctl.messages.perception import Frame, Trigger
from weedctl.offline.species.samples import Sample, labelled_photos, measure_photos, read_plant, sample_of
from weedctl.offline.species.training import fit, stratified_folds
from weedctl.vision.classifiers.methods import choose_method
from weedctl.vision.classifiers.species.familiarity import FITTED, Prior, Weighing
from weedctl.vision.classifiers.species.features import measure
from weedctl.vision.classifiers.species.model import Recipe
from weedctl.vision.kernel import tune_process
from weedctl.vision.perception import Perception
from weedctl.vision.view import Float32s

Photo = NDArray[np.uint8]

SIZES = (2, 3, 4, 6, 11)  # how many species a model is trained on
STRANGERS_AT_ONCE = 3
FITTING_PHOTOS, MEASURING_PHOTOS = (12, 70, 450), 200  # of each species. The largest model is measured on all.
PASSING_SHARE = 0.08  # of untrained plants. It leaves room under a tenth for other species and other photos.
PRODUCT_SCALE = 0.15
LARGEST_WEIGHT = 8  # the largest models weigh their cues unlike all the rest, which would outvote them

CHANGES: dict[str, Callable[[Photo], Photo]] = {
    "as taken": lambda photo: photo,
    "one stop darker": lambda photo: cv2.convertScaleAbs(photo, alpha=0.5 ** (1 / 2.2)),
    "one stop brighter": lambda photo: cv2.convertScaleAbs(photo, alpha=2 ** (1 / 2.2)),
    "two thirds the size": lambda photo: cv2.resize(photo, None, fx=2 / 3, fy=2 / 3, interpolation=cv2.INTER_AREA),
    "1.5 times the size": lambda photo: cv2.resize(photo, None, fx=1.5, fy=1.5, interpolation=cv2.INTER_CUBIC),
}


def speed(photos: list[Photo]) -> None:
    plants = [cv2.resize(photo, (228, 228)) for photo in photos[:: max(1, len(photos) // 100)]]
    ways = {name: partial(measure, recipe=Recipe(name)) for name in ("k-flbpcm", "robust")}
    times_ms: dict[str, list[float]] = {}
    for plant in [plants[0], *plants]:
        for name, way in {"scikit-image": reference_features, **ways}.items():
            start_s = time.thread_time()
            way(plant)
            times_ms.setdefault(name, []).append(1e3 * (time.thread_time() - start_s))
    means_ms = {name: np.mean(times[1:]) for name, times in times_ms.items()}
    for name, mean_ms in means_ms.items():
        print(f"{name}: {mean_ms:.2f} ms a plant, 1/{means_ms['scikit-image'] / mean_ms:.0f} of scikit-image's time")


def frames() -> None:
    """All of Perception, on the simulated broadacre field."""
    settings = load_settings(None, ["vision.method=species", "species.spray=[radish]"])
    with tempfile.TemporaryDirectory() as folder:
        write_training_photos(Path(folder), settings, seed=1000, per_species=200)
        samples = measure_photos(labelled_photos(Path(folder)), Recipe(), print)
    perception = Perception(settings, choose_method(settings, fit(samples, Recipe(), "rbf", None, lambda: None)))
    perception.warm()
    optics, times_ms = CropOptics(settings, DrawnField(FIELDS["broadacre"], 1, settings.crop), 1), []
    for index in range(200):
        pixels = optics.capture(TruePose(0, 500 * index), OVERCAST, 2.0)
        frame = Frame("crop", Trigger(index, False, 500.0 * index, 2.0), index * 250_000_000, "BayerRG8", pixels)
        start_s = time.thread_time()
        perception.handle(frame)
        times_ms.append(1e3 * (time.thread_time() - start_s))
    print("a broadacre frame: {:.1f} ms, and {:.1f} ms at p99".format(*np.percentile(times_ms, (50, 99))))


def robustness(photos: list[Photo], names: NDArray[np.str_], recipe: Recipe) -> None:
    """Trained on four fifths of the photos as taken, and scored on changed copies of the rest."""
    held = stratified_folds(names, 5, seed=1) == 0
    samples = [sample_of(photos[index], str(names[index]), recipe) for index in np.flatnonzero(~held)]
    model = fit(samples, recipe, "rbf", None, lambda: None)
    for label, change in CHANGES.items():
        opinions = model.judge([measure(change(photos[index]), recipe) for index in np.flatnonzero(held)])
        print(f"{recipe.features}, {label}: {np.mean(names[held] == [each.species for each in opinions]):.1%}")


class Trial(NamedTuple):
    """An entry for each plant that a model was shown."""

    is_sure: NDArray[np.bool_]
    is_stranger: NDArray[np.bool_]
    is_right: NDArray[np.bool_]
    cues: Float32s


def pooled(trials: list[Trial]) -> Trial:
    return Trial(*map(np.concatenate, zip(*trials, strict=True)))


def prior_of(measures: Float32s, names: NDArray[np.str_], species: NDArray[np.str_], weighing: Weighing) -> Prior:
    """The means of `species`, and the spreads within all that have `names`. No spread is let fall near 0."""
    variances = np.mean([measures[names == name].var(axis=0) for name in np.unique(names)], axis=0)
    spreads = np.sqrt(variances + 0.01 * (measures.std(axis=0) + 1e-3) ** 2).astype(float)
    means = [measures[names == name].mean(axis=0, dtype=float).round(4).tolist() for name in species]
    return Prior(means, spreads.round(4).tolist(), weighing)


def trials_of(samples: list[Sample], trained: NDArray[np.str_], photos: int, seed: int) -> Iterator[Trial]:
    """The model is shown a held-out fifth of its own species, and every photo of a few others at a time.

    The shipped prior knows all these species, so it is made again each time from photos that are not shown.
    """
    names, measures = np.array([each.species for each in samples]), np.array([each.measures for each in samples])
    random, is_held = np.random.default_rng(seed), stratified_folds(names, 5, seed) == 0
    taught = np.concatenate([random.permutation(np.flatnonzero((names == own) & ~is_held))[:photos] for own in trained])
    whole = fit([samples[index] for index in taught], Recipe(), "rbf", None, lambda: None)
    others = random.permutation(np.setdiff1d(names, trained))
    for strangers in np.array_split(others, -(-len(others) // STRANGERS_AT_ONCE)):
        is_stranger = np.isin(names, strangers)
        shown = is_stranger | (is_held & np.isin(names, trained))
        prior = prior_of(measures[~shown], names[~shown], np.setdiff1d(others, strangers), whole.prior.weighing)
        model = replace(whole, prior=prior)
        opinions = model.judge(list(measures[shown]))
        named = np.array([model.species.index(opinion.species) for opinion in opinions])
        is_sure = np.array([opinion.confidence >= 0.9 for opinion in opinions])
        cues = model.familiarity.cues(model.scaling.apply(measures[shown]), named)
        yield Trial(is_sure, is_stranger[shown], np.array(model.species)[named] == names[shown], cues)


def trials_of_size(samples: list[Sample], size: int, photos: int, seed: int) -> Trial:
    """Subsets are drawn at random, but every species is trained equally often."""
    ring = np.random.default_rng([seed, size, photos]).permutation(np.unique([each.species for each in samples]))
    subsets = enumerate((np.roll(ring, start)[:size] for start in range(len(ring))), seed)
    return pooled([trial for number, trained in subsets for trial in trials_of(samples, trained, photos, number)])


def untrained(samples: list[Sample]) -> None:
    """On other subsets and folds than the weighing was fitted to."""
    for size in SIZES:
        is_sure, is_stranger, is_right, _ = trials_of_size(
            samples, size, MEASURING_PHOTOS if size < max(SIZES) else len(samples), seed=1000
        )
        shares = is_right[~is_stranger].mean(), (is_sure & is_right)[~is_stranger].mean(), is_sure[is_stranger].mean()
        told = "{} species: {:.1%} named rightly, {:.1%} with 0.9 confidence, and {:.1%} of untrained plants pass"
        print(told.format(size, *shares), flush=True)


def weighing_of(by_size: list[Trial]) -> Weighing:
    """Products of cues are held back, or they would learn these species by heart."""
    _, is_stranger, is_right, cues = pooled(by_size)
    unfitted = Weighing(*(each.astype(float).round(3).tolist() for each in (cues.mean(0), cues.std(0))), [], 0)
    terms, count, used = unfitted.terms(cues), cues.shape[1], is_stranger | is_right
    # Within a size, the trained plants count as much as the untrained.
    shares = np.concatenate([1 / np.bincount(each.is_stranger)[each.is_stranger.astype(int)] for each in by_size])
    shares[-len(by_size[-1].cues) :] *= LARGEST_WEIGHT
    scales = np.where(np.arange(terms.shape[1]) < count, 1, PRODUCT_SCALE)
    odds = LogisticRegression(solver="newton-cholesky").fit(terms[used] * scales, is_right[used], 700 * shares[used])
    weights = odds.coef_[0] * scales
    # The odds that few strangers reach depend on the model's size, so they are taken off the terms of size alone.
    of_size = np.r_[np.arange(count), np.triu_indices(count)[0]] >= count - 2
    drawn = np.random.default_rng(0).choice(len(cues), 10_000, p=shares * is_stranger / shares[is_stranger].sum())
    limit = QuantileRegressor(quantile=1 - PASSING_SHARE, alpha=0, solver="highs-ipm")
    limit.fit(terms[drawn][:, of_size], terms[drawn] @ weights)
    weights[of_size] -= limit.coef_
    return msgspec.structs.replace(unfitted, weights=weights.round(3).tolist(), base=round(-float(limit.intercept_), 3))


def fit_prior(samples: list[Sample]) -> None:
    by_size = [trials_of_size(samples, size, photos, seed=0) for size in SIZES for photos in FITTING_PHOTOS]
    names, measures = np.array([each.species for each in samples]), np.array([each.measures for each in samples])
    FITTED.write_bytes(msgspec.json.encode(prior_of(measures, names, np.unique(names), weighing_of(by_size))) + b"\n")


if __name__ == "__main__":
    tune_process()
    labelled = labelled_photos(Path(sys.argv[1]))
    all_photos, all_names = [read_plant(each.path) for each in labelled], np.array([each.species for each in labelled])
    measured = (sample_of(photo, str(name), Recipe()) for photo, name in zip(all_photos, all_names, strict=True))
    all_samples = [sample for sample in measured if sample.measures is not None]
    if "--fit" in sys.argv:
        fit_prior(all_samples)
        sys.exit()
    untrained(all_samples)
    if "--untrained-only" not in sys.argv:
        speed(all_photos)
        frames()
        robustness(all_photos, all_names, Recipe())
        robustness(all_photos, all_names, Recipe("k-flbpcm"))
