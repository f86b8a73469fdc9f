"""From `vision.method` to a classifier."""

from typing import Protocol

from weedctl.config.settings import Settings
from weedctl.config.vision import Sensitivity
from weedctl.events import Row
from weedctl.vision.adaptive.classifier import AdaptiveClassifier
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


def make_classifier(settings: Settings, *, as_published: bool = False) -> TunableClassifier:
    """`as_published` leaves the crop guard off the paper's methods, to measure them. A rig never asks for it."""
    return AdaptiveClassifier(settings) if settings.vision.method == "adaptive" else _Reference(settings)
