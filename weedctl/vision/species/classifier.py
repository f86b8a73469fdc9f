"""A species model at work on the rig: alone, or as a second opinion that can only protect."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from weedctl.config.settings import Settings
from weedctl.config.species import BACKGROUND
from weedctl.config.vision import Sensitivity
from weedctl.events import Cell, Plant, Row
from weedctl.vision.species.cutouts import Cutout, Cutouts
from weedctl.vision.species.features import measure
from weedctl.vision.species.model import Opinion, SpeciesModel
from weedctl.vision.view import Classifier, GroundView, Vegetation, Verdict

SURE: dict[Sensitivity, float] = {"careful": 0.97, "normal": 0.9, "eager": 0.8}
"""How likely it must be that a plant is of a listed species, before it is sprayed."""
PROTECT: dict[Sensitivity, float] = {"careful": 0.6, "normal": 0.8, "eager": 0.9}
"""How likely it must be that a plant is of another species, before the second opinion keeps it dry."""
BEYOND_FRESH_MM = 100  # the ground map takes a little more than a frame's own ground
MOST_PLANTS = 60  # judged in a frame, largest first, so that a thick stand cannot make it late


class Tunable(Classifier, Protocol):
    sensitivity: Sensitivity


class _Judge:
    def __init__(self, settings: Settings, model: SpeciesModel) -> None:
        self.sensitivity = settings.vision.sensitivity
        self._model = model
        self._sprayed = {name for name in model.species if settings.species.sprays(name)}

    def _opinions(self, cutouts: Cutouts, plants: list[Cutout]) -> list[tuple[Cutout, Opinion]]:
        plants = sorted(plants, key=lambda plant: -plant.area_mm2)[:MOST_PLANTS]
        measures = [measure(cutouts.picture(plant), self._model.recipe) for plant in plants]
        return list(zip(plants, self._model.judge(measures), strict=True))

    def _weed_chance(self, opinion: Opinion) -> float:
        return sum(opinion.chances.get(name, 0.0) for name in self._sprayed)

    def _explain(self, plant: Cutout, opinion: Opinion, verdict: Cell) -> Plant:
        evidence = {"listed species": self._weed_chance(opinion), "strangeness": opinion.strangeness}
        return Plant(plant.x_mm, plant.y_mm, plant.area_mm2, verdict, evidence)


class SpeciesClassifier(_Judge):
    """Needs no row. Every leaf is in doubt until its plant is known to be of a listed species."""

    def classify(self, view: GroundView, vegetation: Vegetation, row: Row | None) -> Verdict:
        cutouts = Cutouts(view, vegetation)
        cells = np.where(view.seen, np.uint8(Cell.SOIL), np.uint8(Cell.UNSEEN))
        cells[cutouts.leafy] = Cell.DOUBT
        judged = []
        for plant, opinion in self._opinions(cutouts, cutouts.within(view.fresh_mm + BEYOND_FRESH_MM)):
            verdict = self._decide(opinion)
            cells[plant.box][plant.own] = verdict
            judged.append(self._explain(plant, opinion, verdict))
        return Verdict(cells, None, plants=tuple(judged))

    def _decide(self, opinion: Opinion) -> Cell:
        if opinion.confidence == 0 or opinion.species == BACKGROUND:
            return Cell.DOUBT
        if opinion.species not in self._sprayed:
            return Cell.CROP
        return Cell.WEED if self._weed_chance(opinion) >= SURE[self.sensitivity] else Cell.DOUBT


class SecondOpinion(_Judge):
    """Turns another classifier's weed into doubt where the model knows the plant for one that is not listed."""

    def __init__(self, settings: Settings, model: SpeciesModel, first: Tunable) -> None:
        super().__init__(settings, model)
        self._first = first

    def classify(self, view: GroundView, vegetation: Vegetation, row: Row | None) -> Verdict:
        self._first.sensitivity = self.sensitivity
        verdict = self._first.classify(view, vegetation, row)
        weed = verdict.cells == Cell.WEED.value
        if verdict.unfit or not weed.any():
            return verdict
        cutouts = Cutouts(view, vegetation)
        accused = [
            plant for plant in cutouts.within(view.fresh_mm + BEYOND_FRESH_MM) if weed[plant.box][plant.own].any()
        ]
        cells, protected = verdict.cells.copy(), []
        for plant, opinion in self._opinions(cutouts, accused):
            if opinion.confidence > 0 and 1 - self._weed_chance(opinion) >= PROTECT[self.sensitivity]:
                cells[plant.box][weed[plant.box] & cutouts.ground_of(plant)] = Cell.DOUBT
                protected.append(self._explain(plant, opinion, Cell.DOUBT))
        return replace(verdict, cells=cells, plants=(*verdict.plants, *protected))
