"""From `vision.method` to a classifier."""

from typing import Protocol

from weedctl.config.settings import Settings
from weedctl.config.vision import Sensitivity
from weedctl.events import Row
from weedctl.vision.adaptive.classifier import AdaptiveClassifier
from weedctl.vision.species.classifier import SecondOpinion, SpeciesClassifier
from weedctl.vision.species.model import SpeciesModel
from weedctl.vision.view import Classifier, GroundView, Vegetation, Verdict


class TunableClassifier(Classifier, Protocol):
    sensitivity: Sensitivity  # may be set between views; what was learned is kept


class _Reference:
    """One of the paper's methods. They have no sensitivity to set."""

    def __init__(self, settings: Settings) -> None:
        from weedctl.vision.bayes import BayesClassifier

        self.sensitivity = settings.vision.sensitivity
        self._classifier: Classifier = BayesClassifier(settings, adapts=settings.vision.method == "bayes")

    def classify(self, view: GroundView, vegetation: Vegetation, row: Row | None) -> Verdict:
        return self._classifier.classify(view, vegetation, row)


def make_classifier(
    settings: Settings, *, as_published: bool = False, species_model: SpeciesModel | None = None
) -> TunableClassifier:
    """`as_published` leaves the crop guard off the paper's methods, to measure them. A rig never asks for it."""
    if species_model is None:
        if settings.vision.method == "species" or settings.species.model:
            raise ValueError("These settings need their species model: use weedctl.species.loading.build_perception.")
    elif settings.vision.method == "species":
        return SpeciesClassifier(settings, species_model)
    by_row = AdaptiveClassifier(settings) if settings.vision.method == "adaptive" else _Reference(settings)
    return by_row if species_model is None else SecondOpinion(settings, species_model, by_row)
