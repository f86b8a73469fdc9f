import cv2
import numpy as np
import pytest

from hil.devices.optics import CropOptics
from hil.world.ground import TruePose, picture
from hil.world.light import OVERCAST
from hil.world.photo_ground import PhotoGround
from weedctl.config.schema.settings import Settings


def strip(length_px, width_px=250):
    knots = np.random.default_rng(0).integers(30, 230, (length_px // 10, width_px // 10, 3), np.uint8)
    return cv2.resize(knots, (width_px, length_px))


def ground_of(folder, photos, advance_mm=500):
    (folder / "frames").mkdir()
    (folder / "field.yaml").write_text(f"mm_per_px: 2\nadvance_mm: {advance_mm}\nrow_spacing_mm: 500\n")
    for index, photo in enumerate(photos):
        cv2.imwrite(str(folder / "frames" / f"{index}.png"), photo)
    return PhotoGround(folder)


def same(first, second):
    return np.abs(first.astype(int) - second).max() <= 2


@pytest.mark.parametrize("x_mm", [0, -1000])
def test_photos_lie_in_driving_order_and_repeat_in_every_other_row(tmp_path, x_mm):
    whole = strip(750)
    ground = ground_of(tmp_path, [whole[500:], whole[250:500], whole[:250]])
    assert (ground.centre_mm(2), ground.length_mm) == (1000, 1500)
    assert same(picture(ground, x_mm - 250, 1250, 250, 750, 2), whole)


@pytest.mark.parametrize("x_mm", [500, -500])
def test_the_next_row_is_another_stretch_so_that_no_weed_stands_beside_its_own_copy(tmp_path, x_mm):
    whole = strip(1250)
    ground = ground_of(tmp_path, np.split(whole, 5)[::-1])
    assert same(picture(ground, x_mm - 250, 750, 250, 500, 2), whole[:500])


def test_overlapping_photos_join_up(tmp_path):
    whole = strip(450)
    ground = ground_of(tmp_path, [whole[200:], whole[100:350], whole[:250]], advance_mm=200)
    assert same(picture(ground, -250, 500, 250, 300, 2), whole[75:375])


def test_the_row_runs_on_past_both_ends(tmp_path):
    photo = strip(250)
    assert same(
        picture(ground_of(tmp_path, [photo]), -250, 750, 250, 750, 2), np.vstack([photo[::-1], photo, photo[::-1]])
    )


def test_ground_that_no_photo_shows_is_black(tmp_path):
    ground = ground_of(tmp_path, [strip(250)] * 3, advance_mm=600)
    (tmp_path / "frames" / "1.png").write_bytes(b"damaged")
    assert not picture(ground, -250, 948, 250, 348, 2).any()
    assert picture(ground, -250, 250, 250, 250, 2).all()


def test_the_camera_gives_the_photo_back_in_linear_light(tmp_path):
    ground = ground_of(tmp_path, [np.full((250, 250, 3), (60, 188, 120), np.uint8)])
    pixels = CropOptics(Settings(), ground, 1).capture(TruePose(0, 0), OVERCAST, 2)[:600]
    means = [pixels[1::2, 1::2].mean(), pixels[::2, 1::2].mean(), pixels[::2, ::2].mean()]
    assert means == pytest.approx([11.5, 128.2, 47.9], abs=0.7)
