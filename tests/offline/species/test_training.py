"""Fitting, cross-validation and scores, on plain vectors."""

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.svm import SVC

from weedctl.offline.species.samples import Sample
from weedctl.offline.species.scores import Scores
from weedctl.offline.species.training import cross_validate, fit, search_steps, stratified_folds
from weedctl.vision.classifiers.species.familiarity import shipped_prior
from weedctl.vision.classifiers.species.model import FEATURE_COUNTS, Prediction, Recipe


def clouds(classes, apart, shape=(FEATURE_COUNTS["robust"],), each=30):
    random = np.random.default_rng(0)
    middles = apart * random.standard_normal((classes, *shape))
    return [
        Sample(f"s{label}", np.float32(middles[label] + random.standard_normal(shape)), 100)
        for label in range(classes)
        for _ in range(each)
    ]


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("classes", [2, 4])
def test_margins_equal_those_of_scikit_learn(kernel, classes):
    samples = clouds(classes, 0.15)
    model = fit(samples, Recipe(), kernel, None, lambda: None)
    vectors = model.scaling.apply(np.array([sample.measures for sample in samples]))
    svm = SVC(C=model.cost, kernel=kernel, gamma=model.machine.gamma, degree=2, coef0=1, decision_function_shape="ovo")
    expected = svm.fit(vectors, [sample.species for sample in samples]).decision_function(vectors)
    first, second = np.triu_indices(classes, 1)
    margins = model.machine.evaluate(vectors)[0][:, first, second]
    np.testing.assert_allclose(margins, -expected[:, None] if classes == 2 else expected, atol=2e-3)


def test_the_search_finds_the_k_that_gives_the_contour_weight():
    samples = clouds(2, 1.0, (2, 8))
    for sample, noise in zip(samples, np.random.default_rng(1).standard_normal((60, 8)), strict=True):
        sample.measures[1] = 8 * noise
    steps = []
    model = fit(samples, Recipe("k-flbpcm"), "rbf", None, lambda: steps.append(1))
    assert model.recipe.k == 0.1
    assert len(steps) == search_steps(Recipe("k-flbpcm"))


def test_cross_validation_of_noise_scores_no_better_than_chance():
    samples = clouds(2, 0.0, each=50)
    opinions = cross_validate(samples, Recipe(), "rbf", lambda: None)
    assert Scores([sample.species for sample in samples], opinions).figures()["accuracy_pct"] < 65
    assert max(opinion.confidence for opinion in opinions) < 0.9


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_small_model_names_most_of_its_own_plants_and_not_their_near_relatives(count):
    """A relative is two fifths of the way from a trained species to another, so its whole distance hardly shows it."""
    prior, random = shipped_prior(), np.random.default_rng(count)
    means = random.permutation(prior.species_means)
    ways = random.standard_normal((30, means.shape[1])) / 30**0.5  # as in real plants, features vary together

    def plants(mean, number):
        offsets = 0.8 * random.standard_normal((number, 30)) @ ways + 0.5 * random.standard_normal((number, len(mean)))
        return list(np.float32(mean + prior.spreads * offsets))

    samples = [Sample(f"s{label}", plant, 100) for label in range(count) for plant in plants(means[label], 60)]
    model = fit(samples, Recipe(), "rbf", None, lambda: None)
    own = model.judge([plant for mean in means[:count] for plant in plants(mean, 50)])
    relatives = model.judge([plant for mean in means[count:] for plant in plants(0.6 * means[0] + 0.4 * mean, 20)])
    assert np.mean([each.confidence >= 0.9 for each in own]) >= 0.7
    assert np.mean([each.confidence >= 0.9 for each in relatives]) <= 0.1


def test_folds_are_stratified():
    labels = np.repeat([0, 1, 2], [50, 5, 20])
    folds = stratified_folds(labels, 5)
    assert [np.bincount(labels[folds == fold]).tolist() for fold in range(5)] == [[10, 1, 4]] * 5


def test_scores_equal_those_of_scikit_learn():
    truths, answers = list("aaaabbbcc"), [*"aaabbbac", None]
    figures = Scores(truths, [Prediction(answer, {}, 0.0) for answer in answers]).figures()
    expected = precision_recall_fscore_support(truths, [*answers[:-1], "x"], labels=list("abc"), average="macro")
    assert [figures[f"{name}_pct"] for name in ("precision", "recall", "f1")] == pytest.approx(
        100 * np.array(expected[:3]), abs=0.01
    )
    assert figures["accuracy_pct"] == 66.67
    assert figures["confusion"]["counts"] == [[3, 1, 0, 0], [1, 2, 0, 0], [0, 0, 1, 1]]
