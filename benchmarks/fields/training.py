"""Fits the networks one after another, each to the inputs that the classifier gives it with those before in place."""

from collections.abc import Callable, Iterator

import numpy as np

from fields.context import ContextFit, Example, hearing
from fields.drives import LabelledDrive, LabelledView
from fields.networks import UNITS, fit_network, rounded
from weedctl.vision.classifiers.adaptive.features import APPEARANCE
from weedctl.vision.classifiers.adaptive.graph import Graph
from weedctl.vision.classifiers.adaptive.judge import first_guess, judge
from weedctl.vision.classifiers.adaptive.leaves import find_leaves
from weedctl.vision.classifiers.adaptive.memory import FieldMemory
from weedctl.vision.classifiers.adaptive.model import Inputs, Model, Stage, StoredModel, tabulate
from weedctl.vision.view import Float32s

MADE_UP_WEIGHT = 0.5  # of a drive that is simulated or sown, or has another field's weeds
RENEWED_AFTER = 0.35  # of the last network's steps
FULL_MM2 = 150.0  # a hit on this much leaf is as bad as on more
SEEN_MM2 = 30.0  # to see a small plant counts as much as to see a leaf of a large one
CROP_SHARE = 0.07  # a segment with this much crop in it is crop
MIXED = 0.6  # and its weed adds this much to its weight, since a hit on that wets the crop beside it
JUDGED_BEYOND_MM = 40.0

Targets = tuple[Float32s, Float32s]
"""For each segment, its weight as an example of yes, and of no."""


def leaf_targets(view: LabelledView) -> Targets:
    soil, crop, weed, unscored, fringe = view.areas_mm2.T
    is_leaf = crop + weed > 0.3 * (soil + fringe)
    yes, no = (crop + weed) * is_leaf, soil * ~is_leaf * (unscored < 0.3 * soil)
    return yes.clip(0, SEEN_MM2), no.clip(0, SEEN_MM2)


def looks_targets(view: LabelledView) -> Targets:
    _, crop, weed, _, _ = view.areas_mm2.T
    return crop * (crop > weed), weed * (weed > crop)


def crop_targets(view: LabelledView) -> Targets:
    """Soil is an example of what needs no protection."""
    soil, crop, weed, unscored, fringe = view.areas_mm2.T
    is_crop = crop > CROP_SHARE * (crop + weed)
    return (crop + MIXED * weed) * is_crop, (weed + 0.3 * soil * (unscored + fringe < 0.3 * soil)) * ~is_crop


TARGETS: dict[Stage, Callable[[LabelledView], Targets]] = {"leaf": leaf_targets, "looks": looks_targets}


class Recorder(Model):
    """Keeps the latest inputs of each network. One that is not fitted yet has no opinion."""

    def __init__(self, stored: StoredModel) -> None:
        super().__init__(stored)
        self.inputs: dict[Stage, Inputs] = {}
        self.graph: Graph | None = None

    def odds(self, stage: Stage, inputs: Inputs, count: int, graph: Graph | None = None) -> Float32s:
        self.inputs[stage], self.graph = inputs, graph
        return super().odds(stage, inputs, count, graph) if stage in self.networks else np.zeros(count, np.float32)


def _views(drives: list[LabelledDrive], model: Recorder, stage: Stage) -> Iterator[tuple[Float32s, Float32s]]:
    """Drives the model, and gives a row of inputs for each segment, and its weight: negative for an example of no."""
    for drive in drives:
        memory, views = FieldMemory(), [view for view in drive.views if view.row or stage == "leaf"]
        weights = [_weights(view, stage) for view in views]
        # A drive through large or many plants counts for more, but not in proportion.
        scale = 1 / (sum(float(np.abs(own).sum()) for own in weights) + 1) ** 0.5
        scale *= 1 if len(set(drive.fields)) == 1 else MADE_UP_WEIGHT
        for view, own in zip(views, weights, strict=True):
            leaves = find_leaves(view.measured, model)
            if stage != "leaf":
                judge(leaves, view.row, drive.spacing_mm, model, memory)
            if own.any():
                yield tabulate(model.inputs[stage], tuple(model.inputs[stage]), len(own)).T, scale * own


def _weights(view: LabelledView, stage: Stage) -> Float32s:
    yes, no = np.minimum(TARGETS.get(stage, crop_targets)(view), FULL_MM2)
    return (yes - no) * (np.abs(view.measured.segments.y_mm) < view.measured.fresh_mm + JUDGED_BEYOND_MM)


def _examples(drives: list[LabelledDrive], stored: StoredModel) -> tuple[tuple[str, ...], list[Example]]:
    model, examples = Recorder(stored), []
    for table, weights in _views(drives, model, "context"):
        guess = first_guess(model.inputs["context"]["by_position"], model.inputs["context"]["by_looks"])
        examples.append(Example(table, hearing(model.graph), guess, weights))
    return tuple(model.inputs["context"]), examples


def usual_spreads(drives: list[LabelledDrive]) -> dict[str, float]:
    spreads = [
        np.vstack([view.measured.features[view.areas_mm2[:, 1] > 30] for view in drive.views]).std(0)
        for drive in drives
    ]
    return dict(zip(APPEARANCE, rounded(np.nanmedian(spreads, 0)), strict=False))


def fit(drives: list[LabelledDrive], pasted: list[LabelledDrive]) -> StoredModel:
    """Plants that were `pasted` in have no true edge against the soil, so `leaf` does not learn from them."""
    stored, every = StoredModel(usual_spreads(drives), {}), drives + pasted
    for stage in UNITS:
        model = Recorder(stored)
        views = _views(drives if stage == "leaf" else every, model, stage)
        tables, weights = zip(*((table[own != 0], own[own != 0]) for table, own in views), strict=True)
        stored.networks[stage] = fit_network(tuple(model.inputs[stage]), np.vstack(tables), np.hstack(weights), stage)
    names, examples = _examples(every, stored)
    context = ContextFit(names, examples)
    context.descend(examples, RENEWED_AFTER)
    stored.networks["context"] = context.stored()
    context.descend(_examples(every, stored)[1], 1 - RENEWED_AFTER)
    stored.networks["context"] = context.stored()
    return stored
