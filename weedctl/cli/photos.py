"""`weedctl classify` and `weedctl rows`."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from weedctl.cli.options import settings_options
from weedctl.config.defaults import Method
from weedctl.errors import InputError, RunError

if TYPE_CHECKING:
    from weedctl.config.schema.settings import Settings
    from weedctl.offline.photos import Photos

width_option = click.option(
    "--width-mm", type=float, metavar="MM", help="How much ground the picture covers across the row."
)


@click.command("classify", short_help="Show what would be sprayed, from a phone's video or photos.")
@click.argument("source", metavar="VIDEO|FOLDER", type=click.Path(path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="Where the results go.")
@width_option
@click.option("--method", type=click.Choice(get_args(Method), case_sensitive=False), help="Default: vision.method.")
@settings_options
def classify_command(
    source: Path, out: Path, width_mm: float | None, method: str | None, config: Path | None, overrides: tuple[str, ...]
) -> None:
    """Find the weeds along one row and plan the shots, as the daemon would.

    Walk along the row with a phone pointing down, and give its video or a folder of its photos, with --width-mm.
    A folder from `replay --export` needs no width. DIR gets index.html, the page to open, and summary.json.
    """
    from tqdm import tqdm

    from weedctl.config.loading.load import load_for_measuring
    from weedctl.files import sole_use
    from weedctl.offline.results import ResultWriter

    settings = load_for_measuring(config, [*overrides, f"vision.method={method}"] if method else overrides)
    with closing(open_photos(source, width_mm, settings)) as photos, sole_use(out):
        writer = ResultWriter(out, photos.names, has_page=True)
        if photos.ignored:
            names = ", ".join(path.name for path in photos.ignored[:5])
            click.echo(f"weedctl: ignoring {len(photos.ignored)} that are not JPEG or PNG: {names}", err=True)

        from weedctl.offline.drive import Drive  # loads numba, which a mistake above should not wait for
        from weedctl.offline.page import page

        drive = Drive(settings, photos)
        for result in tqdm(drive.results(), total=len(photos), unit="photo", disable=None, leave=False):
            writer.write(result.name, result.photo, result.cells, result.spray, result.note)
        figures, failure, remarks = drive.figures(), drive.failure(), drive.remarks()
        shown = page(source.absolute().name, photos, drive, [failure, *remarks] if failure else remarks)
        writer.page.write_text(shown, "utf-8", "replace")
        writer.finish(figures)
    for name, problem in photos.problems.items():
        click.echo(f"weedctl: {name} {problem}. It was not used.", err=True)
    click.echo(
        "{length_m:g} m, {weeds_found} weeds: {shots} shots wet {ground_wetted_pct:g}% of the ground, "
        "at {ms_per_frame_p50:.1f} ms a frame.".format_map(figures)
    )
    for reason, count in drive.left_dry.most_common():
        click.echo(f"{count} of {len(photos)} frames left dry: {reason}")
    click.echo("\n".join([*remarks, f"Open {writer.page}"]))
    if failure:
        raise RunError(failure)


def open_photos(source: Path, width_mm: float | None, settings: "Settings") -> "Photos":
    from tqdm import tqdm

    from weedctl.config.boom import units_of
    from weedctl.offline.phone.strip import read_walk
    from weedctl.offline.photos import SIDE_MM, SPEC_NAME, SUFFIXES, PhotoFolder

    if not (source.is_dir() or source.is_file()):
        raise InputError(f"{source} is not a file or a folder. Give a video, or a folder of photos.")
    if source.is_file() and source.suffix.lower() in SUFFIXES:
        raise InputError(f"{source} is one photo. Give the folder that holds it, or a video.")
    if (source / SPEC_NAME).exists():
        photos = PhotoFolder(source)
        if width_mm is not None:
            photos.remarks.append(f"The scale is that of {SPEC_NAME}, so --width-mm was not used.")
        return photos
    if width_mm is None:
        raise InputError(
            "give --width-mm: how many millimetres of ground a picture covers across the row, such as 500."
        )
    if not SIDE_MM[0] <= width_mm <= SIDE_MM[1]:
        raise InputError(f"--width-mm must be {SIDE_MM[0]} to {SIDE_MM[1]}. It is in millimetres.")
    return read_walk(
        source / "frames" if (source / "frames").is_dir() else source,
        width_mm,
        units_of(settings)[0].settings.crop,  # a boom's rows are placed from its middle, and a camera's from itself
        lambda footage: tqdm(footage, total=footage.count, unit="picture", disable=None, leave=False),
    )


@click.command("rows", short_help="Find the crop row in a folder of row camera photos.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Draw each result here.")
@settings_options
def rows_command(folder: Path, out: Path | None, config: Path | None, overrides: tuple[str, ...]) -> None:
    """Find the crop row in each photo of DIR, or of DIR/frames, and print CSV.

    The offset is that of the row nearest the middle, 800 mm ahead of the camera's foot. Offset and heading are
    positive to the right, and blank when in doubt.
    """
    from tqdm import tqdm

    from weedctl.config.loading.load import load_settings
    from weedctl.files import SheetWriter, sole_use
    from weedctl.offline.row_photos import RowPhotos, RowReading

    photos = RowPhotos(load_settings(config, overrides), folder, out)
    with sole_use(out) if out else nullcontext():
        readings = list(tqdm(photos.readings(), total=len(photos.paths), unit="photo", disable=None, leave=False))
    if len(photos.problems) == len(readings):
        path, problem = next(iter(photos.problems.items()))
        raise InputError(f"no photo can be used. {path} {problem}.")
    sheet = SheetWriter(sys.stdout)
    sheet.write(RowReading._fields)
    for reading in readings:
        sheet.write(reading)
    for path, problem in photos.problems.items():
        click.echo(f"weedctl: {path} {problem}.", err=True)
    if photos.ignored:
        names = ", ".join(path.name for path in photos.ignored[:5])
        click.echo(f"weedctl: ignored {len(photos.ignored)} that are not JPEG or PNG: {names}", err=True)
