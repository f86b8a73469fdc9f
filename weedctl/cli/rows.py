"""`weedctl rows`."""

import sys
from pathlib import Path

import click

from weedctl.cli.options import settings_options
from weedctl.errors import InputError


@click.command("rows", short_help="Find the crop row in a folder of row camera photos.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Draw each result here.")
@settings_options
def command(folder: Path, out: Path | None, config: Path | None, overrides: tuple[str, ...]) -> None:
    """Find the crop row in each photo of DIR, or of DIR/frames, and print CSV.

    The offset is that of the row nearest the middle, 800 mm ahead of the camera's foot. Offset and heading are
    positive to the right, and blank when in doubt.
    """
    from tqdm import tqdm

    from weedctl.config.load import load_settings
    from weedctl.field.row_photos import Reading, RowPhotos
    from weedctl.spreadsheet import SheetWriter

    photos = RowPhotos(load_settings(config, overrides), folder, out)
    readings = list(tqdm(photos.readings(), total=len(photos.paths), unit="photo", disable=None, leave=False))
    if len(photos.problems) == len(readings):
        path, problem = next(iter(photos.problems.items()))
        raise InputError(f"no photo can be used. {path} {problem}.")
    sheet = SheetWriter(sys.stdout)
    sheet.write(Reading._fields)
    for reading in readings:
        sheet.write(reading)
    for path, problem in photos.problems.items():
        click.echo(f"weedctl: {path} {problem}.", err=True)
    if photos.ignored:
        names = ", ".join(path.name for path in photos.ignored[:5])
        click.echo(f"weedctl: ignored {len(photos.ignored)} that are not JPEG or PNG: {names}", err=True)
