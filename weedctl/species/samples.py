"""A folder's photos as measures, with a word about each photo that had to be left out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from weedctl.config.species import BACKGROUND
from weedctl.errors import InputError
from weedctl.species.folders import Labelled, PhotoError, read_plant
from weedctl.vision.species.features import measure
from weedctl.vision.species.model import Floats, Recipe
from weedctl.vision.species.segment import plant_mask

FEWEST_PHOTOS = 5  # one for each fold
MOST_PHOTOS = 30_000  # fitting an SVM grows faster than its data


@dataclass(frozen=True)
class Sample:
    species: str
    measures: Floats | None  # None if the photo shows no plant
    leaf_px: int


def sample_of(picture: NDArray[np.uint8], species: str, recipe: Recipe) -> Sample:
    return Sample(species, measure(picture, recipe), int(np.count_nonzero(plant_mask(picture))))


def measure_photos(photos: Iterable[Labelled], recipe: Recipe, warn: Callable[[str], None]) -> list[Sample]:
    samples = []
    for photo in photos:
        try:
            picture = read_plant(photo.path)
        except PhotoError as error:
            warn(f"{photo.path} {error}. It is left out.")
            continue
        samples.append(sample_of(picture, photo.species, recipe))
        if samples[-1].measures is None and photo.species != BACKGROUND:
            warn(f"{photo.path} shows no green plant.")
    return samples


def check_enough(folder: Path, photos: list[Labelled], samples: list[Sample] | None = None) -> None:
    """Without `samples` every photo is taken to be usable, so that a plain lack is told before the wait."""
    if len(photos) > MOST_PHOTOS:
        raise InputError(f"{folder} holds {len(photos)} photos. Train on {MOST_PHOTOS} or fewer.")
    plants = sorted({photo.species for photo in photos} - {BACKGROUND})
    if len(plants) < 2:
        raise InputError(f"{folder} needs folders for at least two species, besides any {BACKGROUND}.")
    usable = Counter(
        [photo.species for photo in photos]
        if samples is None
        else [sample.species for sample in samples if sample.measures is not None]
    )
    for species in plants:
        if usable[species] < FEWEST_PHOTOS:
            raise InputError(
                f"{folder / species} has too few usable photos: {usable[species]}. "
                f"A species needs at least {FEWEST_PHOTOS}, and 50 or more to be told well."
            )
