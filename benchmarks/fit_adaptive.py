"""Fits the `adaptive` classifier's model to the labelled FIELDS, and writes it into the package.

benchmarks/fields/strips.py says what a field's folder holds. Added to them are random variants of each, simulated
fields, rows sown with the photos in SEEDLINGS, and rows whose crop changes. It needs the `dev` extra, 6 GB and about
ten minutes.
"""

from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from unittest import mock

import click
import msgspec
import numpy as np
from fields.drives import LabelledDrive, drive_over
from fields.scoring import HEADING, classify, line
from fields.sowing import bare_ground, read_seedlings, sow_field
from fields.strips import WEED, Strip, draw, read
from fields.training import fit
from fields.variants import change_crop, cutouts, invent_field, photograph, vary
from tqdm import tqdm

from hil.field.spec import FIELDS
from hil.world.light import clouds, overcast
from weedctl.config.schema.settings import Settings
from weedctl.vision.classifiers.adaptive import classifier
from weedctl.vision.classifiers.adaptive.model import FITTED, Model
from weedctl.vision.kernel import tune_process
from weedctl.vision.view import PIXEL_MM

# Who photographed each field, by its name. docs/figures.md gives the credits. The first match counts.
SOURCES = {
    "bean-*": "ACRE",
    "soy-*": "Santa Maria",
    "beet-dark": "Bonn",
    "beet-cotyledon": "Bonn",
    "beet-*": "Wiener Neustadt",
    "maize-*": "Wiener Neustadt",
}
SIMULATED = {"beet": 12, "volunteers": 16, "seedlings": 4, "canopy": 2}  # drives of each
INVENTED, SIMULATED_M = 170, 7
LEAST_WEEDS = 15  # for a field to lend its weeds to others
LEAST_VARIANTS, VARIANT_EVERY_MM = 8, 900
SOWN_EACH, LEAST_TILES = 20, 30  # drives on the soil of each field that shows enough of it bare
CHANGED_SHARE, BEFORE_CHANGE_PX = 0.4, 2800

Made = tuple[Strip, tuple[str, ...]]
"""A strip, and the fields that its pictures come from."""


def source_of(field: str) -> str:
    return next((source for pattern, source in SOURCES.items() if fnmatch(field, pattern)), field)


def varied(strips: dict[str, Strip]) -> Iterator[Made]:
    weeds = {name: cutouts(strip.resampled(), WEED) for name, strip in strips.items()}
    weedy, random = [name for name in strips if len(weeds[name]) >= LEAST_WEEDS], np.random.default_rng(0)
    for name, strip in tqdm(strips.items(), "Varying fields"):
        yield strip.resampled(), (name,)
        for _ in range(LEAST_VARIANTS + round(len(strip.bgr) * strip.mm_per_px / VARIANT_EVERY_MM)):
            donor = str(random.choice(weedy)) if weedy and random.random() < (0.15 if name in weedy else 0.6) else name
            yield vary(strip, [] if donor == name else weeds[donor], random), (name, donor)


def sown(strips: dict[str, Strip], folder: Path) -> Iterator[Made]:
    seedlings, random = read_seedlings(folder), np.random.default_rng(2)
    for name, strip in tqdm(strips.items(), "Sowing rows"):
        ground = bare_ground(strip.resampled())
        for _ in range(SOWN_EACH * (len(ground.tiles) >= LEAST_TILES)):
            yield photograph(sow_field(seedlings, ground, random), random), (name, folder.name)


def simulated() -> Iterator[Made]:
    random = np.random.default_rng(1)
    specs = [FIELDS[name] for name, count in SIMULATED.items() for _ in range(count)]
    specs += [invent_field(random) for _ in range(INVENTED)]
    for index, spec in enumerate(tqdm(specs, "Drawing fields")):
        seed = 1000 + index  # clear of the seeds that figures are given for
        weather = clouds(seed) if index % 2 else overcast(seed)
        strip = draw(spec, [weather(metre) for metre in range(SIMULATED_M)], 750 if index % 3 == 0 else 500, seed)
        yield strip if index % 4 < 2 else vary(strip, [], random), ()


def labelled_drives(strips: dict[str, Strip], seedlings: Path) -> tuple[list[LabelledDrive], list[LabelledDrive]]:
    """Those with whole pictures, and those that are pasted together: sown rows, and changes of crop."""
    whole, pasted, pieces, random = [], [], [], np.random.default_rng(3)
    for drives, made in ((whole, varied(strips)), (whole, simulated()), (pasted, sown(strips, seedlings))):
        for strip, fields in made:
            drives.append(drive_over(strip, *fields))
            if random.random() < CHANGED_SHARE and strip.labels.shape[1] * PIXEL_MM < 1.05 * strip.spacing_mm:
                if pieces:  # the last one mostly has the same soil
                    before, its_fields = pieces[random.choice([-1, random.integers(len(pieces))])]
                    pasted.append(drive_over(change_crop(before, strip, random), *fields, *its_fields))
                pieces.append((strip.cut(np.arange(min(BEFORE_CHANGE_PX, len(strip.bgr)))), fields))
    return whole, pasted


def score_left_out(strips: dict[str, Strip], drives: list[LabelledDrive], pasted: list[LabelledDrive]) -> None:
    print(HEADING)
    pooled: Counter[str] = Counter()
    for source in sorted({source_of(name) for name in strips}):
        own = [strip for name, strip in strips.items() if source_of(name) == source]
        print(line(f"{source}, as shipped", sum((classify(Settings(), strip) for strip in own), Counter())))
        others = ([drive for drive in some if source not in map(source_of, drive.fields)] for some in (drives, pasted))
        with mock.patch.object(classifier, "load_model", return_value=Model(fit(*others))):
            pooled.update(counts := sum((classify(Settings(), strip) for strip in own), Counter()))
        print(line(f"{source}, left out", counts), flush=True)
    print(line("pooled, left out", pooled))


@click.command(help=__doc__)
@click.argument("fields", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("seedlings", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--left-out", is_flag=True, help="Write nothing. Score each source by a model fitted without it.")
def main(fields: Path, seedlings: Path, left_out: bool) -> None:
    tune_process()
    strips = {path.parent.name: read(path.parent) for path in sorted(fields.glob("*/field.yaml"))}
    if not strips:
        raise click.UsageError(f"{fields} holds no fields.")
    drives, pasted = labelled_drives(strips, seedlings)
    if left_out:
        score_left_out(strips, drives, pasted)
    else:
        FITTED.write_bytes(msgspec.json.encode(fit(drives, pasted)) + b"\n")


if __name__ == "__main__":
    main()
