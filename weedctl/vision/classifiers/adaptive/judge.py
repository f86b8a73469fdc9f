"""From a view's leaves and its row to each segment's log odds of being crop, learning from the field on the way.

Position is judged first, and chooses the samples for appearance. Both go into a first guess. The last network
corrects it, from all the evidence and from what neighbouring segments tell each other.
"""

import math
from typing import NamedTuple

import numpy as np

from weedctl.messages.perception import Row
from weedctl.vision.classifiers.adaptive.abundance import abundance
from weedctl.vision.classifiers.adaptive.appearance import Appearance, Samples, resembles_weeds
from weedctl.vision.classifiers.adaptive.graph import KINDS, link_up
from weedctl.vision.classifiers.adaptive.leaves import Leaves
from weedctl.vision.classifiers.adaptive.memory import FieldMemory
from weedctl.vision.classifiers.adaptive.model import Inputs, Model, Stage, chance
from weedctl.vision.classifiers.adaptive.neighbours import blob_total, mean_among_alike
from weedctl.vision.classifiers.adaptive.peers import is_followed, peers
from weedctl.vision.classifiers.adaptive.position import Position
from weedctl.vision.view import Float32s

LEAST_CROP_SAMPLES = 2.0
LOOKALIKE_WEIGHT, MOST_OVER_POSITION = 0.4, 2.5
FEW_SAMPLES = 10.0
BY_POSITION, BY_LOOKS = 0.7, 0.35  # in the first guess
# Of the leaf this near the line, the share above this quantile must have these log odds of being crop.
LINE_MM, ROW_QUANTILE = 30.0, 0.7
ROW_ODDS: dict[Stage, float] = {"position": 2.0, "looks": 1.5, "context": 2.5}
NEW_CROP_ODDS, SAME_CROP_ODDS, PLACED_ODDS = -0.5, 3.0, 1.0
FAR_SMALLER, LARGER, FAR_LARGER = -3.0, 0.5, 1.0  # logs of a blob's area over the crop's usual
LEAST_WEED_SAMPLES, TYPICAL_WEED = 1.0, 0.7
LEAST_ON_LINE = 0.1  # samples


class Judgement(NamedTuple):
    """Log odds of crop against weed, one a segment, and what they were drawn from."""

    odds: Float32s
    by_looks: Float32s
    by_position: Float32s
    blob_over_crop: Float32s  # the log of its blob's area, over what is usual for the crop
    looks_ahead: Float32s  # `by_looks` of the row's other plants beyond it, or 0 with none in view
    is_wrong: bool  # the row's own plants look like what was learned as weed
    position: Position
    appearance: Appearance

    @property
    def is_learning(self) -> bool:
        return self.appearance.crop_samples < LEAST_CROP_SAMPLES


def judge(leaves: Leaves, row: Row, spacing_mm: float, model: Model, memory: FieldMemory) -> Judgement:
    count = len(leaves.leaf_mm2)
    memory.fade(2 * leaves.measured.fresh_mm)
    position, samples = Position(leaves, row, spacing_mm, memory), Samples(leaves)
    place = position.inputs
    on_line = samples.weights * np.exp(-((position.off_mm / LINE_MM) ** 2))
    by_position = model.odds("position", place, count)
    by_position += _shortfall(by_position, on_line, ROW_ODDS["position"])
    placed = chance(by_position)
    in_view = _in_view(samples, placed, memory)
    appearance, is_wrong = Appearance(memory.moments + in_view), resembles_weeds(in_view, memory.moments)
    likeness, against_crop, typical = appearance.compare(samples)
    looks = {**likeness, "blown": leaves.blown_share}
    looks |= {name: place[name] for name in ("leaf_odds", "area", "cluster_area", "border")}
    by_looks = model.odds("looks", looks, count)
    shortfall = _shortfall(by_looks, on_line, ROW_ODDS["looks"])
    by_looks += shortfall
    of_crop = samples.weights * placed**2
    inputs = {**place, **looks, **position.in_pattern(placed), "by_position": by_position, "by_looks": by_looks}
    inputs["weed_share"] = math.log((appearance.weed_samples + 2) / (appearance.crop_samples + 2))
    inputs["row_by_looks"] = float(of_crop @ by_looks / (of_crop.sum() + 0.5)) - shortfall
    inputs["separation"] = appearance.separation
    guess = first_guess(by_position, by_looks)
    samples_seen, log_mm2 = np.add(memory.blobs, (of_crop.sum(), of_crop @ position.log_blob_mm2))
    inputs["blob_over_crop"] = blob_over_crop = position.log_blob_mm2 - float(log_mm2 / (samples_seen + 1e-6))
    inputs |= {**_around(leaves, position, by_looks, guess, memory), **against_crop}
    of_peers = peers(leaves.measured.segments, samples, placed, by_looks)
    inputs |= of_peers
    graph = link_up(leaves.neighbours, leaves.leaf_mm2, leaves.appearance[0])
    inputs |= zip(KINDS, np.log(graph.heard_mm2).reshape(count, len(KINDS)).T, strict=True)
    odds = guess + model.odds("context", inputs, count, graph)
    odds += _shortfall(odds, on_line, ROW_ODDS["context"])
    # Where the crop has changed, looks may spare a leaf but not condemn it.
    ahead = of_peers["looks_ahead"]
    np.maximum(odds, by_position, out=odds, where=ahead < NEW_CROP_ODDS)
    # Unless the known crop goes on beyond it, a plant in the row may be the first of a new crop. It is then a weed
    # only if it is like the weeds that have been learned.
    is_known_crop = (inputs["blob_looks"] > SAME_CROP_ODDS) & (by_position > 0)
    is_known_crop &= (blob_over_crop > FAR_SMALLER) & (blob_over_crop < LARGER)
    goes_on = is_followed(leaves.measured.segments, position.off_mm, is_known_crop, float(leaves.measured.front_mm))
    is_known_weed = (typical[1] >= TYPICAL_WEED) & (appearance.weed_samples > LEAST_WEED_SAMPLES)
    is_large_on_line = (blob_over_crop > FAR_LARGER) & (np.abs(position.blob_off_mm) < LINE_MM)
    may_be_new = ((by_position > PLACED_ODDS) | is_large_on_line) & ~goes_on & ~is_known_weed
    np.maximum(odds, np.maximum(by_position, 0), out=odds, where=may_be_new)
    # What looks like the crop between the rows may be a headland row, so it is learned as weed, but slowly.
    typical[1] *= (2 * chance(-by_looks)).clip(LOOKALIKE_WEIGHT, 1)
    taught = np.minimum(0.75 * odds + 0.25 * by_position, by_position + MOST_OVER_POSITION)
    memory.moments += samples.moments(crop_chance := chance(taught), typical * position.is_fresh)
    of_crop = samples.weights * crop_chance**2 * position.is_fresh
    memory.blobs += of_crop.sum(), of_crop @ position.log_blob_mm2
    return Judgement(odds, by_looks, by_position, blob_over_crop, ahead, is_wrong, position, appearance)


def _in_view(samples: Samples, placed: Float32s, memory: FieldMemory) -> Float32s:
    """The view itself counts as samples, so that the first metre and a change of light are judged too.

    Once weeds are known it adds little to them, or crop that stands off the row would at once be like them. And a plant
    that stands out adds little to the crop, or a volunteer would vouch for itself.
    """
    known, shares = Appearance(memory.moments), np.ones((2, len(placed)), np.float32)
    shares[1] = 1 / (1 + known.weed_samples / FEW_SAMPLES)
    if known.crop_samples > LEAST_CROP_SAMPLES:
        shares[0] = known.ordinary(samples, samples.weights * placed**2)
    return samples.moments(placed, shares)


def _around(leaves: Leaves, position: Position, by_looks: Float32s, guess: Float32s, memory: FieldMemory) -> Inputs:
    """What each segment's blob and close neighbours are like, and how common such leaf is in this field."""
    blob, leaf_mm2 = leaves.measured.segments.blob, leaves.leaf_mm2
    near_looks = mean_among_alike(leaves.neighbours.close, leaf_mm2, by_looks)
    return {
        "blob_looks": blob_total(blob, leaf_mm2 * by_looks) / leaves.blob_mm2,
        "blob_crop": blob_total(blob, leaf_mm2 * chance(guess)) / leaves.blob_mm2,
        "near_looks": near_looks,
        **abundance(leaves, position, near_looks, memory),
    }


def first_guess(by_position: Float32s, by_looks: Float32s) -> Float32s:
    return BY_POSITION * by_position + BY_LOOKS * by_looks


def _shortfall(odds: Float32s, on_line: Float32s, least_odds: float) -> float:
    """How far the row's own plants fall short of being taken for crop.

    It is added to every segment's odds, so that a field unlike any in the fitting costs weeds and not crop.
    """
    if on_line @ (odds >= least_odds) > (1 - ROW_QUANTILE) * on_line.sum() or on_line.sum() < LEAST_ON_LINE:
        return 0.0
    order = odds.argsort()
    running = on_line[order].cumsum()
    return max(least_odds - float(odds[order[running.searchsorted(ROW_QUANTILE * running[-1])]]), 0.0)
