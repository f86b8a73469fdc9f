from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from tests.vision.scenes import BEET, NO_ROW_CAMERA, PALE, SOIL, STONE, STRAW, THISTLE, Drive, Field, Kind
from weedctl.messages.perception import Cell, Row
from weedctl.messages.reasons import Reason
from weedctl.vision.classifiers.adaptive.classifier import AdaptiveClassifier
from weedctl.vision.classifiers.adaptive.features import APPEARANCE, LIGHT
from weedctl.vision.vegetation import find_vegetation

MAIZE, CABBAGE = Kind((60, 150, 85), 3, 0.15, 0.05), Kind((140, 160, 115), 6, 0.9, 0.01)
LETTUCE = Kind((80, 190, 130), 8, 0.9, 0.03)


def weedy(length_m, but=(), **crop):
    field = Field(length_m)
    return field, field.sow(but=but, **crop), field.scatter()


def test_weeds_clear_of_the_row_are_hit_from_the_first_metre_and_the_crop_is_called_crop():
    field, crop, _ = weedy(4)
    first = field.plant(THISTLE, -200, 300, 35)
    drive = Drive(field)
    assert drive.shares([first]) > 0.9
    assert drive.shares(crop, Cell.CROP).min() > 0.95


def test_a_weed_in_the_row_is_hit_once_weeds_are_learned():
    field = Field(6)
    crop = field.sow(but=(5100,))
    field.scatter(start_mm=1500)
    late = field.plant(THISTLE, 0, 5100, 50)
    drive = Drive(field)
    assert drive.shares(crop).max() == 0
    assert drive.shares([late]) > 0.9


def test_a_volunteer_in_a_clean_row_is_hit_with_no_other_weed_to_learn_from():
    field = Field(6)
    crop = field.sow(radius_mm=45, but=(4300,))
    volunteer = field.plant(THISTLE, 10, 4300, 80)
    drive = Drive(field)
    assert drive.shares([volunteer]) > 0.3  # of a large weed in the row, only the surest part is aimed at
    assert drive.shares(crop).max() == 0


def test_the_row_is_kept_dry_until_some_crop_has_been_seen():
    field = Field(1)
    field.plant(BEET, 0, 100, 20)
    weed = field.plant(THISTLE, 55, 300, 25)
    view = next(field.views())
    verdict = AdaptiveClassifier(NO_ROW_CAMERA).classify(view, find_vegetation(view), Row(0.0, 0.0, 1.0))
    assert verdict.caution is Reason.LEARNING
    assert (verdict.cells[50:150][field.plant_at[400::4, ::4] == weed] != Cell.WEED).all()


def test_a_view_with_no_leaf_at_all_is_soil():
    view = next(Field(1).views())
    view.bgr[:] = SOIL
    verdict = AdaptiveClassifier(NO_ROW_CAMERA).classify(view, find_vegetation(view), Row(0.0, 0.0, 1.0))
    assert (verdict.cells[view.seen] == Cell.SOIL).all()


def test_a_small_grey_green_weed_is_hit_and_straw_and_stones_are_not():
    field, _, _ = weedy(3)
    weed = field.plant(Kind((100, 122, 112), 4, 0.6, 0.03), -110, 2000, 9)
    litter = [field.plant(Kind(bgr, 2, 0.4, 0.03), 110, y_mm, 20) for bgr, y_mm in ((STRAW, 1600), (STONE, 2200))]
    drive = Drive(field)
    assert drive.shares([weed]) > 0.5
    assert drive.shares(litter).max() == 0


def test_hard_shadow_across_half_of_each_view_costs_no_crop():
    field, crop, weeds = weedy(7)
    for start_mm in range(4000, 7000, 500):
        field.light((0.42, 0.35, 0.31), start_mm + 80, start_mm + 330)
    drive = Drive(field)
    assert drive.shares(crop).max() == 0
    assert drive.shares(weeds[-10:]).mean() > 0.7


def test_what_was_learned_is_all_in_the_memory():
    field, _, _ = weedy(4)
    *views, last = field.views()
    driven, fresh, row = AdaptiveClassifier(NO_ROW_CAMERA), AdaptiveClassifier(NO_ROW_CAMERA), Row(0.0, 0.0, 1.0)
    for view in views:
        driven.classify(view, find_vegetation(view), row)
    fresh.memory = deepcopy(driven.memory)
    one, other = (classifier.classify(last, find_vegetation(last), row) for classifier in (driven, fresh))
    assert one.plants == other.plants != ()


def test_a_weed_that_grows_into_a_crop_plant_is_hit_on_its_far_side():
    field, crop, _ = weedy(5, but=(4300,))
    crop.append(field.plant(BEET, 0, 4300, 55))
    weed = field.plant(THISTLE, 85, 4300, 75)
    drive = Drive(field)
    assert drive.shares([weed]) > 0.3
    assert drive.shares(crop).max() < 0.02  # cells that they share, which the planner's margin covers


def test_one_large_thistle_in_the_row_does_not_become_the_crop():
    field, crop, _ = weedy(10, but=(2100, 2300, 2500, 9100), radius_mm=30)
    field.plant(THISTLE, 0, 2300, 170)
    later = field.plant(THISTLE, 0, 9100, 50)
    drive = Drive(field)
    assert drive.shares(crop).max() == 0
    assert drive.shares([later]) > 0.5


def test_a_pale_leaf_whose_stalk_does_not_show_is_kept_with_its_plant():
    field = Field(6)
    field.sow(but=(4900, 5100, 5300))
    field.scatter(PALE, 35, every_mm=200)
    field.plant(replace(BEET, leaves=4), 0, 4900, 40, turn=0)
    beside, alone = (field.plant(PALE, 50, y_mm, 24, turn=0) for y_mm in (4900, 5200))
    drive = Drive(field)
    assert drive.shares([beside]) == 0
    assert drive.shares([alone]) > 0.9


def test_a_crop_leaf_that_is_blown_out_is_not_taken_for_a_pale_weed():
    field = Field(6)
    field.sow(but=(5100,))
    glaring = replace(PALE, bgr=(200, 255, 225), leaves=3)
    field.scatter(replace(glaring, bgr=(160, 200, 178)))
    plant = field.plant(replace(glaring, grain=0.03), 10, 5100, 50)
    assert Drive(field).shares([plant]) == 0


def test_seedlings_are_not_outweighed_by_large_weeds_in_the_row_nor_sprayed_under_them():
    field, crop, _ = weedy(10, radius_mm=13)
    weeds = [field.plant(THISTLE, 25, y_mm, 75) for y_mm in range(5000, 10_000, 800)]
    hidden = field.plant(BEET, 0, 9010, 8)
    drive = Drive(field)
    assert Reason.WRONG_PLANT not in drive.reasons
    assert drive.shares(weeds[-3:]).min() > 0.25
    assert drive.shares([*crop, hidden]).max() == 0


def test_a_late_seedling_on_the_line_is_spared_though_it_looks_like_the_weeds():
    field = Field(6)
    field.sow(but=(5100, 5500))
    field.scatter(every_mm=700)
    late, stray = (field.plant(THISTLE, x_mm, y_mm, 10) for x_mm, y_mm in ((5, 5100), (70, 5500)))
    drive = Drive(field)
    assert drive.shares([late]) == 0
    assert drive.shares([stray]) > 0.9


@pytest.mark.parametrize("kind", [BEET, THISTLE, replace(BEET, leaves=2, leaf_width=0.15, grain=0)])
@pytest.mark.parametrize("radius_mm", [20, 55, 95, 130, 170, 230])
def test_a_weed_free_crop_of_any_size_and_form_stays_dry(radius_mm, kind):
    field = Field(5)
    field.sow(kind, radius_mm)
    drive = Drive(field)
    assert not (drive.cells == Cell.WEED).any()
    assert drive.reasons[-1] is None


@pytest.mark.parametrize("change_mm", [4000, 4200, 4300], ids=["early in a view", "midway", "late"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((MAIZE, 120), (CABBAGE, 90)),
        ((BEET, 55), (CABBAGE, 80)),
        ((CABBAGE, 90), (MAIZE, 60)),
        ((BEET, 55), (THISTLE, 50)),
        ((BEET, 30), (BEET, 90)),
    ],
)
def test_where_the_crop_changes_not_even_the_first_plant_is_taken_for_a_volunteer(before, after, change_mm):
    field = Field(6)
    old, new = field.sow(*before, end_mm=change_mm), field.sow(*after, start_mm=change_mm)
    drive = Drive(field)
    assert drive.shares([*old, *new]).max() < 0.01


@pytest.mark.parametrize("is_weedy", [False, True])
@pytest.mark.parametrize("apart_mm", [400, 600])
@pytest.mark.parametrize(("before", "after"), [((BEET, 45), (CABBAGE, 100)), ((MAIZE, 100), (LETTUCE, 90))])
def test_nor_is_the_first_of_plants_that_stand_too_far_apart_to_vouch_for_each_other(before, after, apart_mm, is_weedy):
    field = Field(6)
    field.sow(*before, end_mm=4000)
    new = [field.plant(after[0], 0, y_mm, after[1]) for y_mm in range(4200, 5900, apart_mm)]
    if is_weedy:
        field.scatter(beyond_mm=170)
    assert Drive(field).shares(new).max() < 0.01


@pytest.mark.parametrize(("before", "after"), [((BEET, 55), (CABBAGE, 80)), ((MAIZE, 90), (LETTUCE, 80))])
def test_a_row_whose_crop_changes_is_spared_though_the_old_crop_goes_on_in_the_rows_beside_it(before, after):
    field = Field(7, width_mm=1250)
    for x_mm, end_mm in ((-500, None), (0, 3600), (500, None)):
        field.sow(*before, x_mm=x_mm, end_mm=end_mm)
    new = [field.plant(after[0], 0, y_mm, after[1]) for y_mm in range(3700, 6900, 300)]
    assert Drive(field).shares(new).max() < 0.01


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [CABBAGE, LETTUCE])
def test_an_uneven_stand_of_solid_plants_stays_dry(kind, seed):
    field = Field(7, seed=seed)
    crop = [field.plant(kind, 0, y_mm, 65 * min(field.random.lognormal(0, 0.3), 2)) for y_mm in range(100, 6900, 300)]
    assert Drive(field).shares(crop).max() < 0.01


def test_a_crop_plant_too_grey_to_count_as_leaf_is_not_taken_for_a_small_weed():
    field = Field(3, seed=4)
    crop = field.sow(CABBAGE, 90, but=(700,))
    crop.append(field.plant(replace(CABBAGE, bgr=(150, 152, 118)), 0, 700, 80))
    assert Drive(field).shares(crop).max() < 0.01


def test_the_heart_of_a_large_flat_plant_is_not_taken_for_a_volunteer():
    field = Field(7)
    field.sow(MAIZE, 120, end_mm=4000)
    cabbages = field.sow(CABBAGE, 90, start_mm=4000)
    assert Drive(field).shares(cabbages).max() < 0.01


def test_leaves_that_reach_in_from_a_row_outside_the_view_are_crop():
    field = Field(4, width_mm=740)
    for x_mm in (-500, 0, 500):
        field.sow(radius_mm=170, x_mm=x_mm)
    cells = Drive(field).cells
    assert (cells[:, :4] == Cell.CROP).any()
    assert not (cells == Cell.WEED).any()


def test_a_weed_midway_between_two_rows_is_not_placed_on_either():
    field = Field(2, width_mm=740)
    field.sow()
    weed = field.plant(THISTLE, 250, 1300, 50)
    drive = Drive(field)
    assert drive.shares([weed]) > 0.9
    (plant,) = (plant for plant in drive.verdicts[2].plants if plant.verdict is Cell.WEED)
    assert abs(plant.evidence["off_row_mm"]) == pytest.approx(250, abs=30)


def test_weeds_that_look_just_like_the_crop_are_hit_by_position_alone():
    field = Field(8)
    crop = field.sow(radius_mm=25, but=(6100, 7100))
    crop += [field.plant(BEET, x_mm, y_mm, 25) for x_mm, y_mm in ((30, 6100), (-30, 7100))]
    weeds = field.scatter(BEET, 25, beyond_mm=110, start_mm=2000)
    drive = Drive(field, AdaptiveClassifier(NO_ROW_CAMERA))  # the crop guard spares those that stand in line
    assert drive.shares(crop).max() == 0
    assert drive.shares(weeds[3:]).mean() > 0.9  # the first few may as well be crop that has strayed


@pytest.mark.parametrize("gains", [(0.5, 0.5, 0.5), (1.3, 1, 0.8), (0.9, 1.35, 1.4)])
def test_a_sudden_change_of_light_costs_no_crop(gains):
    field, crop, weeds = weedy(6)
    field.light(gains, start_mm=4000)
    drive = Drive(field)
    assert drive.shares(crop).max() == 0
    assert drive.shares(weeds[-5:]).min() > 0.8


def test_learning_survives_a_headland():
    field = Field(14)
    crop = field.sow(end_mm=4000) + field.sow(start_mm=10_000, but=(12_100,))
    field.scatter(end_mm=4000)
    weed = field.plant(THISTLE, 0, 12_100, 50)
    drive = Drive(field)
    assert drive.reasons[12:19] == [Reason.BARE_SOIL] * 7
    assert drive.shares(crop).max() == 0
    assert drive.shares([weed]) > 0.9


def test_a_field_whose_crop_was_the_last_one_s_weed_raises_the_alarm_and_is_learned_within_5_m():
    field = Field(12)
    field.sow(end_mm=5000)
    field.scatter(end_mm=5000)
    crop = field.sow(THISTLE, start_mm=6000, but=(10_900,))
    field.scatter(BEET, start_mm=6000)
    weed = field.plant(BEET, 0, 10_900, 45)
    drive = Drive(field)
    assert Reason.WRONG_PLANT in drive.reasons[12:16]
    assert drive.reasons[21:] == [None] * 3
    assert drive.shares(crop).max() == 0
    assert drive.shares([weed]) > 0.9


def test_each_sensitivity_sprays_more_than_the_one_before():
    field = Field(6)
    field.sow(radius_mm=30)
    field.scatter(BEET, 30)
    for index, x_mm in enumerate(range(20, 92, 4)):
        field.plant(BEET, x_mm, 2400 + 200 * index, 14)
    sprayed = []
    for sensitivity in ("careful", "normal", "eager"):
        classifier = AdaptiveClassifier(NO_ROW_CAMERA)
        classifier.sensitivity = sensitivity
        sprayed.append(np.count_nonzero(Drive(field, classifier).cells == Cell.WEED))
    assert sprayed[0] < sprayed[1] < sprayed[2]


def test_it_gives_its_evidence():
    field, _, _ = weedy(5, but=(4300,))
    field.plant(THISTLE, 20, 4300, 50)
    verdict = Drive(field).verdicts[8]
    (weed,) = (plant for plant in verdict.plants if plant.verdict is Cell.WEED and abs(plant.x_mm) < 100)
    assert (weed.x_mm, weed.y_mm) == pytest.approx((20, 50), abs=8)
    assert weed.evidence["crop_by_looks"] < -3 < weed.evidence["crop_by_position"]
    assert tuple(verdict.feature_means) == APPEARANCE[len(LIGHT) :]
    crop_mean, weed_mean, spread = verdict.feature_means["green_over_blue"]
    assert crop_mean - weed_mean > 3 * spread > 0
    assert verdict.row.width_mm == pytest.approx(110, abs=25)
