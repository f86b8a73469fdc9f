"""Made-up rows of photographed seedlings on a real field's soil: many more crops than there are labelled fields."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from fields.strips import CROP, WEED, Strip
from fields.variants import smooth_noise
from weedctl.vision.view import PIXEL_MM

TILE_PX, WIDTH_PX, LENGTH_PX = 80, 400, 5600
PHOTOS, OF_AN_AGE = 200, 40  # of each species, and of those that are sown together
HUE_KEPT = 0.25  # the photos are far more saturated than a field's, and the gravel shows in each leaf's edge
GREENER_BY = 6  # on CIELAB's a* axis, which tells these leaves from their gravel


class Seedling(NamedTuple):
    log_bgr: NDArray[np.float32]
    mask: NDArray[np.float32]
    colour: NDArray[np.float32]  # the mean of `log_bgr`
    form: tuple[float, float]  # how much of the photo it fills, and how divided it is. Both follow its age.


class Ground(NamedTuple):
    tiles: NDArray[np.uint8]  # of bare soil
    leaf_bgr: NDArray[np.float32]  # the colour that the crop had in that light


def read_seedlings(folder: Path) -> list[list[Seedling]]:
    """For each species. The folder holds a folder of photos for each, and the plants are cut out by their colour."""
    species = [[_cut_out(path) for path in sorted(own.iterdir())[:PHOTOS]] for own in sorted(folder.glob("*/"))]
    return [[seedling for seedling in own if seedling] for own in species]


def _cut_out(path: Path) -> Seedling | None:
    bgr = np.asarray(cv2.imread(str(path)))
    mask = cv2.cvtColor(cv2.GaussianBlur(bgr, (0, 0), 1), cv2.COLOR_BGR2LAB)[..., 1] < 128 - GREENER_BY
    if mask.mean() < 0.03:
        return None
    rim = cv2.dilate(mask.view(np.uint8), np.ones((3, 3))) > mask
    log_bgr = np.log(bgr + np.float32(25))
    log_bgr = HUE_KEPT * log_bgr + (1 - HUE_KEPT) * log_bgr[..., 1:2]
    form = np.log(mask.mean()), 2 * np.log(rim.sum() / mask.sum() ** 0.5)
    return Seedling(log_bgr, np.float32(mask), log_bgr[mask].mean(0), form)


def bare_ground(strip: Strip) -> Ground:
    rows, columns = (side // TILE_PX for side in strip.labels.shape)
    bgr, labels = (
        layer[: rows * TILE_PX, : columns * TILE_PX].reshape(rows, TILE_PX, columns, TILE_PX, -1).swapaxes(1, 2)
        for layer in (strip.bgr, strip.labels)
    )
    return Ground(bgr[~labels.any((2, 3, 4))], np.float32(strip.bgr[strip.labels == CROP].mean(0)))


class _Bed:
    def __init__(self, ground: Ground, random: Generator) -> None:
        self._random = random
        first = random.integers(len(ground.tiles))  # tiles that lay together have the same light
        picked = (first + random.integers(30, size=(LENGTH_PX // TILE_PX, WIDTH_PX // TILE_PX))) % len(ground.tiles)
        tiles = ground.tiles[picked].astype(np.float32)
        tiles *= tiles.mean((0, 1, 2, 3)) / tiles.mean((2, 3), keepdims=True)
        self.bgr = tiles.swapaxes(1, 2).reshape(LENGTH_PX, WIDTH_PX, 3)
        self.labels = np.zeros((LENGTH_PX, WIDTH_PX), np.uint8)
        self._shading = np.exp(random.uniform(0.03, 0.25) * smooth_noise(self.labels.shape, 12, random))
        self._shadow, self._shadow_px = random.uniform(0.1, 0.6), random.integers(-8, 9, 2)
        self._contrast = random.uniform(0.8, 1.6)

    def sow(
        self, species: list[Seedling], label: int, leaf_bgr: NDArray[np.float32], plants: NDArray[np.float64]
    ) -> None:
        """Each row of `plants` is an offset from the row, a distance along it and a width, in mm."""
        random = self._random
        forms = np.array([seedling.form for seedling in species])
        alike = np.argsort(((forms - random.choice(forms)) ** 2).sum(1))[:OF_AN_AGE]
        usual, unevenness = np.mean([species[index].colour for index in alike], 0), random.uniform(0.2, 0.9)
        for off_mm, along_mm, width_mm in plants:
            seedling = species[random.choice(alike)]
            gains = unevenness * (seedling.colour - usual)
            bgr = leaf_bgr * np.exp(self._contrast * (seedling.log_bgr - seedling.colour) + gains)
            self._lay(bgr, seedling.mask, label, off_mm, along_mm, max(round(width_mm / PIXEL_MM), 8))

    def _lay(
        self, bgr: NDArray[np.float32], mask: NDArray[np.float32], label: int, off_mm: float, along_mm: float, px: int
    ) -> None:
        side = 3 * px // 2 + 16
        left, top = round((WIDTH_PX - side) / 2 + off_mm / PIXEL_MM), round(along_mm / PIXEL_MM - side / 2)
        box = np.s_[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
        if not (under := self.bgr[box]).size:
            return
        turn = cv2.getRotationMatrix2D((px / 2, px / 2), self._random.uniform(0, 360), 1)
        turn[:, 2] += (side - px) / 2 + np.minimum((left, top), 0)
        layers = cv2.resize(np.dstack([bgr * mask[..., None], mask]), (px, px), interpolation=cv2.INTER_AREA)
        plant = cv2.warpAffine(layers, turn, under.shape[1::-1])
        cover = plant[..., 3:]
        under *= (1 - self._shadow * np.roll(cover, self._shadow_px * px // 80, (0, 1))) * (1 - cover)
        under += plant[..., :3] * self._shading[box][..., None]
        self.labels[box][cover[..., 0] > 0.4] = label


def sow_field(seedlings: list[list[Seedling]], ground: Ground, random: Generator) -> Strip:
    """One species is the crop, from lone seedlings to a closed row, and others are weeds. Some fields have none."""
    bed, length_mm = _Bed(ground, random), LENGTH_PX * PIXEL_MM
    crop, *weeds = (seedlings[index] for index in random.permutation(len(seedlings))[:4])
    leaf_bgr = ground.leaf_bgr * np.float32(np.exp(random.normal(0, 0.04, 3) + random.normal(0, 0.1)))
    width_mm, weeds_a_m = np.exp(random.uniform(np.log(45), np.log(300))), 60 * random.random() ** 3
    is_hoed = random.random() < 0.2

    def sow_weeds(species: list[Seedling], count: int, usual_mm: float) -> None:
        offs_mm = random.normal(0, 45, count) if is_hoed else random.uniform(-250, 250, count)
        plants = [offs_mm, random.uniform(0, length_mm, count), usual_mm * random.lognormal(0, 0.35, count)]
        bed.sow(species, WEED, leaf_bgr * np.float32(random.lognormal(0, (0.05, 0.03, 0.05))), np.transpose(plants))

    for species, share in zip(weeds[:2], random.dirichlet((1, 1)), strict=True):
        count = random.poisson(share * weeds_a_m * length_mm / 1000 / (8 if is_hoed else 1))
        sow_weeds(species, count, random.uniform(22, 65))
    along_mm = np.arange(0, length_mm, np.clip(width_mm * random.uniform(0.25, 2.2), 35, 260))
    along_mm = along_mm[random.random(len(along_mm)) > random.uniform(0.03, 0.35)]
    count, sprawl_mm = len(along_mm), random.uniform(6, 10 + 0.15 * width_mm)
    vigour = random.lognormal(0, random.uniform(0.1, 0.4), count) * np.where(random.random(count) < 0.06, 0.5, 1)
    plants = [random.normal(0, sprawl_mm, count), random.normal(along_mm, 15), (width_mm * vigour).clip(0, 360)]
    bed.sow(crop, CROP, leaf_bgr, random.permutation(np.transpose(plants)))
    if random.random() < 0.5:
        sow_weeds(weeds[2], random.poisson(random.uniform(0.2, 1.5) * length_mm / 1000), random.uniform(60, 130))
    bgr = bed.bgr + random.standard_normal((*bed.labels.shape, 1), np.float32) * random.uniform(0.5, 3)
    return Strip(cv2.convertScaleAbs(bgr.clip(0)), bed.labels, np.zeros(LENGTH_PX), PIXEL_MM, WIDTH_PX * PIXEL_MM)
