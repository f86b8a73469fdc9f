"""`weedctl classify --width-mm` on videos and photos of a drawn field, as a walker's phone would take them."""

import json
import subprocess
from functools import cache
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from hil.field.drawn import DrawnField
from hil.field.spec import FIELDS
from hil.phone import Walker, write_video
from hil.world.ground import picture
from weedctl.cli.main import main
from weedctl.config.schema.sprayer import Crop
from weedctl.offline.phone.restoring import restored

LENGTH_MM, WIDTH_MM, MM_PER_PX = 4000, 500, 1.25
LANDSCAPE, PORTRAIT = (400, 226), (270, 480)
QUICK = {"frames_per_s": 20, "stops_every_s": 2.5, "speed_m_s": 1.3}


@cache
def ground():
    size_px = round(WIDTH_MM / MM_PER_PX), round(LENGTH_MM / MM_PER_PX)
    return picture(DrawnField(FIELDS["beet"], 1, Crop()), -WIDTH_MM / 2, LENGTH_MM, *size_px, MM_PER_PX)


@cache
def frames(size_px=LANDSCAPE, quarter_turns=0):
    return list(Walker(size_px, quarter_turns, **QUICK).pictures(ground(), MM_PER_PX))


def classify(source, method="fallow", exit_code=0):
    """Fallow learns nothing, so on a short row its figures show the strip's faults and no others."""
    options = "--method", method
    out = source.parent / "out"
    result = CliRunner().invoke(main, ["classify", str(source), "--out", str(out), "--width-mm", "500", *options])
    assert result.exit_code == exit_code, result.output
    return json.loads((out / "summary.json").read_text()) if exit_code == 0 else result.stderr


def save_photos(folder, photos):
    folder.mkdir()
    for index, photo in enumerate(photos):
        cv2.imwrite(str(folder / f"IMG_{index + 8}.JPG"), photo)
    return folder


def abutting():
    return np.split(ground(), 8)[::-1]


@pytest.fixture(scope="module")
def of_folder(tmp_path_factory):
    field = tmp_path_factory.mktemp("folder") / "field"
    field.mkdir()
    save_photos(field / "frames", abutting())
    (field / "field.yaml").write_text(f"mm_per_px: {MM_PER_PX}\nadvance_mm: 500\nrow_spacing_mm: 500\n")
    return classify(field)


def test_a_missing_width_is_asked_for_in_a_growers_words(tmp_path):
    folder = save_photos(tmp_path / "photos", abutting()[:1])
    result = CliRunner().invoke(main, ["classify", str(folder), "--out", str(tmp_path / "out")])
    assert (result.exit_code, "--width-mm" in result.stderr, "yaml" in result.stderr) == (2, True, False)


def test_a_booms_config_looks_for_the_row_where_its_cameras_do(tmp_path):
    boom = Path(__file__).parents[2] / "config/parts-six-row.yaml"
    folder, out = save_photos(tmp_path / "photos", abutting()), tmp_path / "out"
    options = "--out", str(out), "--width-mm", "500", "--config", str(boom)
    assert CliRunner().invoke(main, ["classify", str(folder), *options]).exit_code == 0
    assert json.loads((out / "summary.json").read_text())["shots"]


def assert_like(summary, of_folder):
    assert summary["length_m"] == pytest.approx(LENGTH_MM / 1000, rel=0.015)
    assert summary["ground_wetted_pct"] == pytest.approx(of_folder["ground_wetted_pct"], rel=0.3)
    assert summary["weeds_found"] == pytest.approx(of_folder["weeds_found"], rel=0.15)
    assert summary["herbicide_saved_pct"] == pytest.approx(100 - summary["ground_wetted_pct"], abs=0.5)


@pytest.mark.parametrize(
    ("size_px", "quarter_turns", "codec"),
    [(LANDSCAPE, 0, "h264"), (PORTRAIT, 1, "mpeg4"), (PORTRAIT, 2, "h264"), (LANDSCAPE, 3, "mpeg4")],
)
def test_a_walk_in_any_direction_gives_what_the_folder_does(tmp_path, of_folder, size_px, quarter_turns, codec):
    write_video(tmp_path / "walk.mp4", frames(size_px, quarter_turns), codec)
    assert_like(classify(tmp_path / "walk.mp4"), of_folder)
    first = cv2.resize(cv2.imread(str(tmp_path / "out/overlay/001.jpg")), (50, 50), interpolation=cv2.INTER_AREA)
    truth = cv2.resize(abutting()[1], (50, 50), interpolation=cv2.INTER_AREA)
    assert np.corrcoef(first[..., 1].ravel(), truth[..., 1].ravel())[0, 1] > 0.3  # not mirrored, turned or reversed


def test_a_smeared_leaf_loses_its_halo_and_no_seedling_is_made_greener():
    sharp = np.full((200, 200, 3), (90, 105, 125), np.uint8)
    sharp[40:46, 40:46] = sharp[100:130, 100:140] = (70, 125, 85)
    smeared = cv2.GaussianBlur(sharp, (0, 0), 2, sigmaY=3.5)
    truth, before, after = (bgr[..., 1].astype(int) - bgr[..., 2] for bgr in (sharp, smeared, restored(smeared, 0)))
    assert after[41:45, 41:45].mean() <= before[41:45, 41:45].max() + 1
    assert after[133:135, 105:135].mean() < truth.min() + 3 < before[133:135, 105:135].mean()
    assert after[124:128, 105:135].mean() == pytest.approx(truth.max(), abs=2)


def test_the_steps_that_compression_leaves_in_dark_soil_are_not_made_greener():
    patched = np.full((200, 200, 3), (35, 45, 55), np.uint8)
    patched[96:112, 96:112] = (34, 46, 54)
    _, green, red = restored(patched, 0)[99:109, 99:109].mean(axis=(0, 1))
    assert green - red < 46 - 54 + 0.5


def test_a_phones_rotation_tag_and_an_odd_name_change_nothing(tmp_path, of_folder):
    write_video(tmp_path / "raw.mp4", frames(), "h264")
    tag = ["-c", "copy", "-metadata:s:v", "rotate=90"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", tmp_path / "raw.mp4", *tag, tmp_path / "walk.mov"], check=True)
    assert_like(classify((tmp_path / "walk.mov").rename(tmp_path / "<b>50%d é.MOV")), of_folder)
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert "&lt;b&gt;50%d é.MOV" in page
    assert all(words in page for words in ("4.0 m", "weeds found", "saved", "What stayed dry", "overlay/007.jpg"))


@pytest.mark.parametrize(("stored_px", "turn_deg"), [("300:226", 0), ("300:226", 90), ("534:226", 270)])
def test_pixels_that_are_not_square_change_nothing(tmp_path, of_folder, stored_px, turn_deg):
    raw, squeezed, walk = (tmp_path / name for name in ("raw.mp4", "squeezed.mp4", "walk.mp4"))
    write_video(raw, frames(), "h264")
    ffmpeg = "ffmpeg", "-v", "error", "-i"
    subprocess.run([*ffmpeg, raw, "-vf", f"setsar=1,scale={stored_px}", "-crf", "15", squeezed], check=True)
    subprocess.run([*ffmpeg, squeezed, "-c", "copy", "-metadata:s:v", f"rotate={turn_deg}", walk], check=True)
    assert_like(classify(walk), of_folder)


def test_leaves_that_pass_faster_than_the_soil_do_not_lengthen_the_walk(tmp_path):
    """They are a fifth of the way up to the camera, and fill more of the picture than the soil does."""
    strip, (columns, rows) = ground(), LANDSCAPE
    leaves = np.tile(strip[::-1, :, 1:2], (2, 1, 1)) * np.float32([0.4, 1.1, 0.5])
    pictures = []
    for top in range(len(strip) - rows, -1, -20):
        pictures.append(strip[top : top + rows].copy())
        pictures[-1][:, 80 : columns - 80] = leaves[top * 5 // 4 :][:rows, 80 : columns - 80]
    write_video(tmp_path / "walk.mp4", pictures, "mpeg4")
    assert classify(tmp_path / "walk.mp4")["length_m"] == pytest.approx(4, rel=0.015)


def test_a_phone_that_is_held_at_a_slant_gives_the_length_all_the_same(tmp_path):
    """About 10° ahead and to one side."""
    columns, rows = LANDSCAPE
    middle = np.array([[1, 0, columns / 2], [0, 1, rows / 2], [0, 0, 1]])
    slant = middle @ [[1, 0, 0], [0, 1, 0], [3e-4, 3e-4, 1]] @ np.linalg.inv(middle)
    pictures = (cv2.warpPerspective(each, slant, LANDSCAPE, borderMode=cv2.BORDER_REFLECT) for each in frames())
    write_video(tmp_path / "walk.mp4", pictures, "mpeg4")
    assert classify(tmp_path / "walk.mp4")["length_m"] == pytest.approx(4, rel=0.03)


def test_overlapping_photos_are_joined_whichever_way_each_was_saved(tmp_path, of_folder):
    walked = frames(PORTRAIT)
    photos = [np.rot90(photo[index % 3 :], index % 4) for index, photo in enumerate([*walked[:-1:6], walked[-1]])]
    photos.insert(5, np.random.default_rng(0).integers(0, 255, (60, 40, 3), np.uint8).repeat(8, 0).repeat(8, 1))
    assert_like(classify(save_photos(tmp_path / "photos", photos)), of_folder)


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_photos_that_do_not_overlap_are_laid_end_to_end(tmp_path, of_folder, quarter_turns):
    photos = [np.rot90(photo[100 + index % 3 :, index % 2 :], quarter_turns) for index, photo in enumerate(abutting())]
    summary = classify(save_photos(tmp_path / "photos", photos))
    assert summary["length_m"] == pytest.approx(8 * 0.375, rel=0.01)
    assert summary["ground_wetted_pct"] == pytest.approx(of_folder["ground_wetted_pct"], rel=0.3)
    assert not summary["unusable_photos"]
    assert "do not overlap" in summary["remarks"][0]


def test_ground_that_passed_while_the_lens_was_covered_is_dry(tmp_path):
    strip = ground()
    pictures = [strip[top : top + 226] * (not 1000 < top < 2000) for top in range(len(strip) - 226, -1, -25)]
    write_video(tmp_path / "walk.mp4", pictures, "mpeg4")
    summary = classify(tmp_path / "walk.mp4")
    assert summary["length_m"] == pytest.approx(4, rel=0.03)
    assert summary["frames_left_dry"]["no-frame"] >= 1
    assert "lost from sight" in summary["remarks"][0]


def spoiled(kind):
    walked, random = frames(), np.random.default_rng(0)
    return {
        "blank": lambda: [*walked[:20], *[walked[0] * 0] * 40],
        "does not move": lambda: [walked[0]] * 20,
        "shares no ground": lambda: [random.integers(0, 255, walked[0].shape, np.uint8) for _ in range(20)],
        "too dark": lambda: [picture // 9 for picture in islice(walked, 40)],
        "Bare soil": lambda: [picture[..., 1:2].repeat(3, 2) for picture in islice(walked, 40)],
    }[kind]()


@pytest.mark.parametrize("cause", ["blank", "does not move", "shares no ground", "too dark", "Bare soil"])
def test_a_video_that_is_mostly_of_no_use_fails_with_the_cause(tmp_path, cause):
    write_video(tmp_path / "walk.mp4", spoiled(cause), "h264")
    assert cause in classify(tmp_path / "walk.mp4", "adaptive", exit_code=1)


def test_a_video_that_is_cut_short_fails_with_the_cause(tmp_path):
    write_video(tmp_path / "walk.avi", frames(), "mpeg4")
    whole = (tmp_path / "walk.avi").read_bytes()
    (tmp_path / "walk.avi").write_bytes(whole[: len(whole) // 3])
    assert "cut short" in classify(tmp_path / "walk.avi", exit_code=1)


def test_photos_that_are_mostly_unreadable_fail_with_the_cause(tmp_path):
    folder = save_photos(tmp_path / "photos", abutting())
    for path in sorted(folder.iterdir())[:5]:
        path.write_text("not a photo")
    assert "5 of 8 pictures" in classify(folder, exit_code=1)


def test_photos_in_another_format_count_as_unused_unless_they_have_a_jpeg_too(tmp_path):
    folder = save_photos(tmp_path / "photos", abutting()[:2])
    for name in ("IMG_8.DNG", "IMG_9.DNG", "IMG_10.HEIC", "IMG_10.MOV", "notes.txt"):
        (folder / name).touch()
    assert "Not used: 1 of 3 pictures" in " ".join(classify(folder)["remarks"])
    for name in ("IMG_11.HEIC", "IMG_12.heic"):
        (folder / name).touch()
    assert "3 of 5 pictures could not be used" in classify(folder, exit_code=1)
    assert "Give the folder" in classify(folder / "IMG_8.JPG", exit_code=2)


def test_a_row_that_was_kept_dry_throughout_saves_nothing(tmp_path):
    soft = [cv2.GaussianBlur(photo, (0, 0), 3) for photo in abutting()[:4]]
    summary = classify(save_photos(tmp_path / "photos", soft), "adaptive")
    assert summary["frames_with_row_left_dry"] == {"soft-picture": 4}
    assert summary["herbicide_saved_pct"] is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--width-mm"),
        *((["--width-mm", mm], "millimetres") for mm in ("0.5", "nan")),
        (["--width-mm=500"], "video"),
    ],
)
def test_bad_input_is_explained_before_anything_is_written(tmp_path, options, words):
    (tmp_path / "walk.mp4").write_text("not a video")
    result = CliRunner().invoke(
        main, ["classify", str(tmp_path / "walk.mp4"), "--out", str(tmp_path / "out"), *options]
    )
    assert (result.exit_code, words in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_video_is_harvested_for_a_species_model(tmp_path):
    write_video(video := tmp_path / "walk.mp4", frames(), "h264")
    result = CliRunner().invoke(main, ["species", "harvest", str(video), f"--out={tmp_path}/plants", "--width-mm=500"])
    assert result.exit_code == 0, result.output
    assert all(len(list(tmp_path.glob(f"plants/{name}/*.png"))) >= 5 for name in ("crop", "weed"))


def test_a_video_at_60_frames_a_second_gives_what_the_folder_does(tmp_path, of_folder):
    walker = Walker(LANDSCAPE, **{**QUICK, "frames_per_s": 60})
    write_video(tmp_path / "walk.mp4", walker.pictures(ground(), MM_PER_PX), "h264", 60)
    assert_like(classify(tmp_path / "walk.mp4"), of_folder)
