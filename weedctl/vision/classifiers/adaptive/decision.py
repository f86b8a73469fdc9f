"""From odds to what is sprayed. These are choices about risk, so they are set by hand and not fitted."""

import math

import numpy as np
from numpy.typing import NDArray

from weedctl.config.schema.vision import Sensitivity
from weedctl.messages.perception import Cell
from weedctl.vision.classifiers.adaptive.judge import Judgement
from weedctl.vision.classifiers.adaptive.leaves import Leaves
from weedctl.vision.classifiers.adaptive.neighbours import blob_total, greatest, total
from weedctl.vision.classifiers.adaptive.position import LONGEST_PLANT_MM, LONGEST_REACH
from weedctl.vision.classifiers.adaptive.segments import Segments
from weedctl.vision.kernel import fast_kernel
from weedctl.vision.view import Flags, Float32s

WEED_ODDS: dict[Sensitivity, float] = {"careful": 4.0, "normal": 2.75, "eager": 1.5}
"""The log odds of being weed at which a segment is aimed at."""
USUAL_ROW_LEAF_MM, BY_LEAF = 130.0, 2.5
FRINGE = 0.5  # with this share of those odds, a leaf close to one that is aimed at may be wetted with it
TANGLED_FRINGE = 1.35  # the same, in a large weed by the crop
LEAST_WEED_MM2, LEAST_CROP_MM2 = 6.0, 5.0  # less is soil, whose margin would only shield weeds
USUAL_COVER = 0.008  # the share of the ground between the rows that is leaf

LARGE_WEED_MM2, LEAST_AIM_MM2, SOME_CROP_MM2 = 1200.0, 40.0, 20.0
MAYBE_CROP_ODDS, SURE_ODDS, BELOW_SUREST = -1.0, 7.0, 2.0

HEART_MM, HEART_OFF_MM, HEART_SHARE = 60.0, 30.0, 1 / 3
LINE_MM, SCRAP_MM2, BESIDE_MM2 = 20.0, 350.0, 250.0
BLOWN_SHARE, FAINT_ODDS, GREY_SHARE = 0.3, -4.0, 0.5
PLAINLY_UNLIKE_ODDS, PLAINLY_AHEAD_ODDS = -10.0, 6.0
LIKE_ODDS, PLAINLY_LIKE_ODDS, UNLIKE_ODDS = 0.5, 2.0, -3.0
# Logs of a blob's area over the crop's usual: from the first it may be a volunteer, from the second hide a seedling.
OUTSIZE, HIDES = 0.5, 2.0
NARROWEST_DRY_MM = 75.0  # on each side of the line

_SOIL, _CROP, _WEED, _DOUBT = (np.uint8(cell) for cell in (Cell.SOIL, Cell.CROP, Cell.WEED, Cell.DOUBT))


def decide(leaves: Leaves, judgement: Judgement, sensitivity: Sensitivity) -> NDArray[np.uint8]:
    """A `Cell` value for each segment."""
    odds, position, needed = judgement.odds, judgement.position, WEED_ODDS[sensitivity]
    # A large crop has more leaves that could be mistaken, so each weed must be surer.
    needed += BY_LEAF * math.log(max(position.row_leaf_mm / USUAL_ROW_LEAF_MM, 1))
    if judgement.appearance.weeds_mimic_crop:  # then looking like the crop is no reason to be spared
        is_near = np.abs(position.off_mm) < LONGEST_REACH * position.reach_mm
        odds = np.where(is_near, odds, np.minimum(odds, judgement.by_position))
    # The fitting has hardly a plant so unlike a row of the known crop, so the last network is no guide to one.
    blob_looks = blob_total(leaves.measured.segments.blob, leaves.leaf_mm2 * judgement.by_looks) / leaves.blob_mm2
    is_plain = (blob_looks < PLAINLY_UNLIKE_ODDS) & (judgement.looks_ahead > PLAINLY_AHEAD_ODDS)
    odds = np.where(is_plain, np.minimum(odds, judgement.by_position + judgement.by_looks), odds)
    is_likely = (odds < -FRINGE * needed) & ~_spared(leaves, judgement)
    is_tangled = _tangled(leaves, judgement, odds, is_likely & (odds < -needed))
    is_likely &= ~_amid_crop(leaves.measured.segments, leaves.leaf_mm2, odds, position.off_mm)
    is_weed = is_likely & (odds < -needed) & ~is_tangled
    is_likely &= ~is_tangled | (odds < -TANGLED_FRINGE * needed)
    weed_mm2 = leaves.leaf_mm2 * is_weed
    # Where weeds abound, a faint speck is more often one of them.
    least_mm2 = LEAST_WEED_MM2 * min(max(USUAL_COVER / position.weed_cover, 0.4), 3)
    verdicts = np.where(odds > 0, _CROP, _DOUBT)
    is_fringe = is_likely & (total(leaves.neighbours.close, weed_mm2) > 0)
    verdicts[(leaves.blob_mm2 < LEAST_CROP_MM2) | is_weed | is_fringe] = _SOIL
    verdicts[is_weed & (blob_total(leaves.measured.segments.blob, weed_mm2) >= least_mm2)] = _WEED
    return verdicts


def _tangled(leaves: Leaves, judgement: Judgement, odds: Float32s, is_weed: Flags) -> Flags:
    """A large weed by the crop may have crop leaves among its own, and has leaf to spare. Only its surest is hit."""
    clustered, leaf_mm2 = leaves.neighbours.clustered, leaves.leaf_mm2
    weed_mm2 = leaf_mm2 * is_weed
    is_large = weed_mm2 + total(clustered, weed_mm2) > LARGE_WEED_MM2
    is_by_crop = (total(clustered, leaf_mm2 * (odds > MAYBE_CROP_ODDS)) > SOME_CROP_MM2) | (judgement.by_position > 0)
    surest = greatest(clustered, -odds * (leaf_mm2 > LEAST_AIM_MM2))
    is_sure = is_weed & (-odds >= np.minimum(surest - BELOW_SUREST, SURE_ODDS))
    return np.asarray(is_large & is_by_crop & ~is_sure)


@fast_kernel
def _amid_crop(segments: Segments, leaf_mm2: Float32s, odds: Float32s, off_mm: Float32s) -> Flags:
    """The heart of a large crop plant is dense, as a volunteer is. So what its leaves surround is spared."""
    sums, is_amid = np.zeros((len(odds), 5), np.float32), np.empty(len(odds), np.bool_)
    for i in range(len(odds)):
        crop_mm2, x, y = leaf_mm2[i] * np.float32(odds[i] > 0), segments.x_mm[i], segments.y_mm[i]
        for k, term in enumerate((leaf_mm2[i], crop_mm2, crop_mm2 * x, crop_mm2 * y, crop_mm2 * y * y)):
            sums[segments.blob[i], k] += term
    for i in range(len(odds)):
        blob = sums[segments.blob[i]]
        crop_mm2 = blob[1] + 1
        x, y = blob[2] / crop_mm2, blob[3] / crop_mm2
        dx, dy = x - segments.x_mm[i], y - segments.y_mm[i]
        is_plant = crop_mm2 > HEART_SHARE * blob[0] and blob[4] / crop_mm2 - y * y < LONGEST_PLANT_MM**2
        is_on_line = abs(off_mm[i] + dx) < HEART_OFF_MM
        is_amid[i] = is_plant and is_on_line and dx * dx + dy * dy < min(crop_mm2 / np.pi, HEART_MM**2)
    return is_amid


def _spared(leaves: Leaves, judgement: Judgement) -> Flags:
    """Crop that is too rare for a fitted model to be trusted with, and that looks like weed when it does occur."""
    position, by_looks, outsize = judgement.position, judgement.by_looks, judgement.blob_over_crop
    segments, away_mm = leaves.measured.segments, np.abs(position.off_mm)
    on_line = np.abs(position.blob_off_mm) < LINE_MM
    in_row = away_mm < max(position.reach_mm, NARROWEST_DRY_MM)
    is_scrap = leaves.blob_mm2 < SCRAP_MM2
    late_seedling = is_scrap & on_line
    beside_mm2 = total(leaves.neighbours.apart, leaves.leaf_mm2 * (judgement.odds > 0))
    leaf_tip = is_scrap & (beside_mm2 > BESIDE_MM2 * max(position.weed_cover / USUAL_COVER, 1))
    hidden_under_weed = (away_mm < LINE_MM) & (outsize > HIDES)
    without_colour = in_row & ((leaves.blown_share > BLOWN_SHARE) | (leaves.leaf_odds < FAINT_ODDS))
    # A waxy plant may hardly count as leaf, and would then pass for a small weed.
    whole_mm2 = blob_total(segments.blob, segments.area_mm2)
    too_grey = on_line & (whole_mm2 > LARGE_WEED_MM2) & (leaves.blob_mm2 < GREY_SHARE * whole_mm2)
    not_yet_known = in_row & judgement.is_learning
    # The last network is free to overrule the two before it. On a crop unlike any in the fitting it may do so wrongly.
    agreed = np.minimum(by_looks, judgement.by_position)
    like_the_crop = ((agreed > LIKE_ODDS) & (outsize < OUTSIZE)) | (agreed > PLAINLY_LIKE_ODDS)
    reaches_in = position.reaches_in & (by_looks > UNLIKE_ODDS)
    on_the_plant = late_seedling | leaf_tip | hidden_under_weed
    return np.asarray(on_the_plant | without_colour | too_grey | not_yet_known | like_the_crop | reaches_in)
