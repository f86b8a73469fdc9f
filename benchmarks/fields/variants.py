"""Random variants of a labelled field: more kinds of light, size and layout than were photographed."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fields.strips import CROP, UNSCORED, WEED, Strip
from hil.field.shapes import FORMS
from hil.field.spec import BEET, FieldSpec, PlantSpecies, WeedPopulation
from weedctl.vision.view import PIXEL_MM

LENGTH_MM = 9000
BAND_PX = 400
IN_ROW_MM = 80


class Cutout(NamedTuple):
    bgr: NDArray[Any]  # as a share of the soil's colour beside it, so that it can stand in another light
    mask: NDArray[Any]


def smooth_noise(shape: tuple[int, ...], grain_px: int, random: Generator) -> NDArray[Any]:
    coarse = random.standard_normal([side // grain_px + 1 for side in shape], np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _plants(strip: Strip, *labels: int) -> list[tuple[tuple[slice, slice], NDArray[np.bool_], float]]:
    """The box, the mask and the distance from the row of each plant."""
    leaf = np.isin(strip.labels, labels)
    _, ids, boxes, centres = cv2.connectedComponentsWithStats(cv2.dilate(leaf.view(np.uint8), np.ones((7, 7))))
    found = []
    for index, ((x, y, width, height, _), (middle, _)) in enumerate(zip(boxes, centres, strict=True)):
        if index:
            box = np.s_[y : y + height, x : x + width]
            off_mm = (middle - leaf.shape[1] / 2) * PIXEL_MM - strip.row_mm[y + height // 2]
            found.append((box, leaf[box] & (ids[box] == index), abs(off_mm)))
    return found


def _soil(strip: Strip, rows: slice) -> NDArray[np.float32]:
    bare = (strip.labels[rows][::4, ::4] == 0).view(np.uint8)
    return np.float32(cv2.mean(np.ascontiguousarray(strip.bgr[rows][::4, ::4]), bare)[:3]) + 1


def cutouts(strip: Strip, label: int) -> list[Cutout]:
    return [
        Cutout(strip.bgr[box] / _soil(strip, box[0]), mask)
        for box, mask, _ in _plants(strip, label)
        if mask.sum() > 100 and max(mask.shape) < 220 and box[1].start > 0 and box[1].stop < strip.labels.shape[1]
    ]


def _plant(strip: Strip, cutout: Cutout, label: int, off_mm: float, scale: float, random: Generator) -> None:
    """Anywhere along the row. It mostly grows under the crop that it meets."""
    turns = random.integers(4)
    bgr, mask = (
        cv2.resize(np.rot90(layer, turns).astype(np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for layer in cutout
    )
    top = random.integers(len(strip.bgr) - len(mask))
    left = round((strip.labels.shape[1] - mask.shape[1]) / 2 + (strip.row_mm[top] + off_mm) / PIXEL_MM)
    box = np.s_[top : top + len(mask), max(left, 0) : left + mask.shape[1]]
    if strip.labels[box].shape == mask.shape:
        mask = (mask > 0.5) & ((strip.labels[box] != CROP) | (random.random() < 0.2))
        strip.bgr[box][mask], strip.labels[box][mask] = (bgr * _soil(strip, box[0])).clip(0, 255)[mask], label


def _remove(strip: Strip, plants: list[tuple[tuple[slice, slice], NDArray[np.bool_], float]]) -> None:
    """Bare soil from beside each plant is laid over it."""
    gone = np.zeros(strip.labels.shape, np.uint8)
    for box, mask, _ in plants:
        gone[box] |= mask
    ring = np.ones((9, 9))
    bare = cv2.dilate(strip.labels, ring) == 0
    ys, xs = np.nonzero(cv2.dilate(gone, ring) & (gone | (strip.labels == 0)))
    strip.labels[ys, xs] = 0
    for step in range(1, 40):
        from_ys, from_xs = (ys + step // 8 * 31) % len(bare), (xs + 73 * step) % bare.shape[1]
        free = bare[from_ys, from_xs]
        strip.bgr[ys[free], xs[free]] = strip.bgr[from_ys[free], from_xs[free]]
        ys, xs = ys[~free], xs[~free]
    strip.labels[ys, xs] = UNSCORED


def _replant(strip: Strip, weeds: list[Cutout], random: Generator) -> None:
    metres = len(strip.bgr) * PIXEL_MM / 1000
    crop, foreign_a_m = cutouts(strip, CROP), 25 * random.random() ** 2 if weeds else 0
    weeds = weeds or cutouts(strip, WEED)
    if random.random() < 0.15:  # a thin stand
        _remove(strip, [plant for plant in _plants(strip, CROP) if random.random() < 0.5])
    if random.random() < 0.15:  # a clean field
        _remove(strip, [plant for plant in _plants(strip, WEED) if random.random() < 0.95])
        weeds = []
    is_hoed = random.random() < 0.3
    if is_hoed:
        _remove(strip, [plant for plant in _plants(strip, WEED, UNSCORED) if plant[2] > IN_ROW_MM])
    if weeds and (foreign_a_m or random.random() < 0.5):
        areas = np.array([weed.mask.sum() for weed in weeds]) ** random.uniform(0, 1)
        in_row, between = random.uniform(0.2, 1.3), 0 if is_hoed else foreign_a_m
        places_mm = [*random.normal(0, 45, round(in_row * metres)), *random.uniform(-250, 250, round(between * metres))]
        for off_mm in places_mm:
            weed = weeds[random.choice(len(weeds), p=areas / areas.sum())]
            _plant(strip, weed, WEED, off_mm, random.uniform(0.8, 1.3), random)
    if crop and random.random() < 0.5:
        for _ in range(random.poisson(0.4 * metres)):  # seeds that came up late
            _plant(
                strip, crop[random.integers(len(crop))], CROP, random.normal(0, 12), random.uniform(0.3, 0.7), random
            )
        for _ in range(random.poisson(0.2 * metres)):  # and seeds that bounced
            _plant(strip, crop[random.integers(len(crop))], CROP, random.normal(0, 45), random.uniform(0.7, 1), random)
    if crop and random.random() < 0.25:  # and seeds that came up early
        for _ in range(random.poisson(0.5 * metres)):
            _plant(strip, crop[random.integers(len(crop))], CROP, random.normal(0, 12), random.uniform(1.2, 2), random)
    if crop and random.random() < 0.08:  # a row that crosses
        for _ in range(8):
            _plant(strip, crop[random.integers(len(crop))], CROP, random.uniform(-220, 220), 1, random)


def _discolour(strip: Strip, random: Generator) -> None:
    if random.random() < 0.3:  # pale or yellow leaf tips
        for box, mask, _ in _plants(strip, CROP):
            ys, xs = np.nonzero(mask)
            tip = np.argmax(np.abs(xs - xs.mean()) * random.uniform(0.6, 1, len(xs)))
            faded = np.exp(-(((ys - ys[tip]) ** 2 + (xs - xs[tip]) ** 2) / random.uniform(8, 25) ** 2))[:, None]
            pixels = strip.bgr[box][mask]
            pale = pixels[:, 1:2] * (random.uniform(0.6, 0.95), 1, 1) * random.uniform(1, 1.25)
            strip.bgr[box][mask] = (pixels + random.uniform(0, 1) * faded * (pale - pixels)).clip(0, 255)
    if random.random() < 0.3:  # sick, dusty and lush plants
        for box, mask, _ in _plants(strip, CROP):
            if random.random() < 0.2:
                gains = random.normal(1, 0.05, 3) * random.normal(1, 0.1)
                strip.bgr[box][mask] = (strip.bgr[box][mask] * gains).clip(0, 255)


def _weather_leaves(strip: Strip, random: Generator) -> None:
    """Some leaves are wet, dusty, turned over or in shade."""
    patches = smooth_noise(strip.labels.shape, int(random.integers(15, 45)), random)
    ys, xs = np.nonzero((patches > random.uniform(0.6, 1.4)) & (strip.labels != 0))
    pixels = np.float32(strip.bgr[ys, xs])
    grey = random.uniform(0, 0.45) * (pixels.mean(1, keepdims=True) - pixels)
    drops = random.uniform(0, 0.2) * random.standard_normal((len(ys), 1))
    strip.bgr[ys, xs] = ((pixels + grey) * (random.uniform(0.55, 1.25) + drops)).clip(0, 255)


def _flatten_leaves(strip: Strip, random: Generator) -> None:
    """Waxy leaves, flat light or a camera's noise filter leave nothing to see within a plant's outline."""
    kernel = (int(random.integers(7, 40)),) * 2
    for label in (CROP, WEED)[: random.integers(1, 3)]:
        is_leaf = strip.labels == label
        mean = cv2.blur(np.float32(strip.bgr * is_leaf[..., None]), kernel)[is_leaf]
        mean /= cv2.blur(np.float32(is_leaf), kernel)[is_leaf, None]
        grain = random.normal(1, random.uniform(0, 0.04), (len(mean), 1))
        strip.bgr[is_leaf] = (mean * grain).clip(0, 255)


def _shuffled(strip: Strip, random: Generator) -> Strip:
    """Pictures that do not join cut leaves off their plants, as whatever lies over a plant does."""
    bands = np.arange(len(strip.bgr) // BAND_PX * BAND_PX).reshape(-1, BAND_PX)
    return strip.cut(random.permutation(bands).ravel())


def _with_next_rows(strip: Strip, random: Generator) -> Strip:
    """The row is made straight, and other stretches of it are laid on each side."""
    width = strip.labels.shape[1]
    pitch, shown = round(width * random.uniform(0.7, 1)), 8 * round(width * random.uniform(0.9, 1.6) / 8)
    layers = []
    for layer in (strip.bgr, strip.labels):
        bands = [
            np.roll(layer[top : top + BAND_PX], -round(strip.row_mm[top] / PIXEL_MM + (width - pitch) / 2), 1)[
                :, :pitch
            ]
            for top in range(0, len(layer), BAND_PX)
        ]
        wide = np.hstack([np.roll(np.vstack(bands), side * 3 * BAND_PX, 0) for side in (-1, 0, 1)])
        layers.append(np.ascontiguousarray(wide[:, (3 * pitch - shown) // 2 :][:, :shown]))
    return Strip(*layers, 0 * strip.row_mm, PIXEL_MM, pitch * PIXEL_MM)


def _relight(strip: Strip, random: Generator) -> Strip:
    bgr = strip.bgr
    if random.random() < 0.3:  # light that changes from picture to picture
        for top in range(0, len(bgr), BAND_PX):
            band = bgr[top : top + BAND_PX]
            band[:] = cv2.transform(band, np.diag(random.normal(1, 0.03, 3) * random.normal(1, 0.1)))
    if random.random() < 0.3:  # hard blue shadow, across the row or along it
        shade = np.diag(random.uniform(0.3, 0.6) * (1 + random.uniform(0.05, 0.2) * np.array([1, 0, -0.7])))
        end, is_across = random.integers(len(bgr) // 3, len(bgr)), random.random() < 0.7
        for top in range(0, end, BAND_PX):
            across = np.s_[top + random.integers(100) : top + random.integers(150, 350)]
            part = bgr[across if is_across else np.s_[top : top + BAND_PX, : random.integers(100, bgr.shape[1] - 50)]]
            if part.size:
                part[:] = cv2.transform(part, shade)
        for left, top, width, height in random.integers((0, 0, 20, 20), (*bgr.shape[1::-1], 120, 120), (40, 4)):
            patch = bgr[top : top + height, left : left + width]
            patch[:] = cv2.transform(patch, np.sqrt(shade))
    saturation, gain = np.exp(random.normal(0, 0.2)), np.exp(random.normal(0, 0.2))
    gain *= (110 / bgr[::16, ::16].mean()) ** random.uniform(0, 1)
    mix = (saturation * np.eye(3) + (1 - saturation) / 3) * gain * random.normal(1, 0.04, (3, 1))
    bgr = cv2.transform(bgr, mix)
    if random.random() < 0.3:
        bgr = cv2.GaussianBlur(bgr, (0, 0), random.uniform(0.4, 1))
    if random.random() < 0.2:  # a long exposure
        bgr = cv2.blur(bgr, (1, int(random.choice((3, 3, 5)))))
    if random.random() < 0.2:  # a video keeps colour more coarsely than brightness
        sharp = cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb)
        smeared = cv2.GaussianBlur(sharp, (0, 0), random.uniform(0.8, 2.2))
        smeared[..., 0] = sharp[..., 0]
        bgr = cv2.cvtColor(smeared, cv2.COLOR_YCrCb2BGR)
    return strip._replace(bgr=bgr)


def vary(strip: Strip, weeds: list[Cutout], random: Generator) -> Strip:
    """`weeds` are another field's, to be planted in this one. With none, some of its own are planted in the row."""
    strip = strip.scaled(float(np.exp(random.normal(0, 0.22)).clip(0.6, 1.5)))
    length = min(round(LENGTH_MM / strip.mm_per_px), len(strip.bgr))
    top = random.integers(len(strip.bgr) - length + 1)
    strip = strip.cut(slice(top, top + length))
    strip = strip.mirrored() if random.random() < 0.5 else strip
    strip = (strip.backwards() if random.random() < 0.5 else strip).resampled()
    _replant(strip, weeds, random)
    return photograph(strip, random)


def photograph(strip: Strip, random: Generator) -> Strip:
    """The same plants in another state and light, and sometimes with the next rows in view."""
    _discolour(strip, random)
    if random.random() < 0.35:
        _weather_leaves(strip, random)
    elif random.random() < 0.15:
        _flatten_leaves(strip, random)
    if random.random() < 0.25:
        strip = _shuffled(strip, random)
    return _relight(_with_next_rows(strip, random) if random.random() < 0.2 else strip, random)


def change_crop(first: Strip, second: Strip, random: Generator) -> Strip:
    """One row turns into another, at any place in a view."""
    width = min(first.labels.shape[1], second.labels.shape[1])
    after_px = int(random.integers(3 * BAND_PX // 2, 5 * BAND_PX // 2))
    parts = []
    for strip in (second.cut(slice(after_px)), first.cut(slice(after_px % BAND_PX, None))):
        middle = np.s_[:, (strip.labels.shape[1] - width) // 2 :]
        parts.append((strip.bgr[middle][:, :width], strip.labels[middle][:, :width], strip.row_mm))
    return Strip(*map(np.concatenate, zip(*parts, strict=True)), PIXEL_MM, max(first.spacing_mm, second.spacing_mm))


def invent_field(random: Generator) -> FieldSpec:
    """A crop and weeds of any form, size and density, in colours that differ hardly or plainly."""
    green, apart = BEET.bgr * np.exp(random.normal(0, 0.12, 3)), random.choice((0.05, 0.05, 0.2))

    def species(radius_mm: float, least_share: float, height: float) -> PlantSpecies:
        leaves, bgr = int(random.integers(2, 11)), green * np.exp(random.normal(0, apart, 3) + random.normal(0, 0.08))
        form, radii_mm = str(random.choice(list(FORMS))), (least_share * radius_mm, radius_mm)
        return PlantSpecies(form, form, radii_mm, (leaves, leaves + 2), tuple(bgr), random.random(), height)

    radius_mm = np.exp(random.uniform(np.log(25), np.log(230)))
    weeds = (
        WeedPopulation(species(random.uniform(12, 45), 0.3, 0.4), 90 * random.random() ** 3),
        WeedPopulation(species(random.uniform(40, 110), 0.4, 0.8), 5 * random.random() ** 2, random.uniform(0, 0.5)),
    )[: random.choice((0, 1, 2, 2, 2))]
    drill_mm = random.uniform(50, 120) if random.random() < 0.5 else random.uniform(120, 250)
    crop = species(radius_mm, random.uniform(0.2, 0.6), 1)
    return FieldSpec(crop, drill_mm, gap_share=random.uniform(0.05, 0.35), weeds=weeds)
