"""`weedctl init`."""

from pathlib import Path

import click

from weedctl.cli.options import overrides_option
from weedctl.config.preset import preset_paths, preset_title
from weedctl.errors import InputError


@click.command("init")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--preset",
    type=click.Choice(list(preset_paths()), case_sensitive=False),
    default="reference",
    show_default=True,
    help="The rig to start from.",
)
@overrides_option
def command(file: Path, preset: str, overrides: tuple[str, ...]) -> None:
    """Write a commented config file. It never overwrites."""
    from weedctl.config.load import load_settings
    from weedctl.config.reference import commented_yaml

    source = preset_paths()[preset]
    title = f"A weedctl rig, begun from the `{preset}` preset. {preset_title(source)}"
    text = commented_yaml(load_settings(source, overrides), title)
    try:
        with file.open("x", encoding="utf-8") as output:
            output.write(text)
    except FileExistsError:
        raise InputError(f"{file} already exists, and was left as it is. Choose another name.") from None
    except OSError as error:
        raise InputError(f"{file} cannot be written: {error.strerror}.") from None
    click.echo(f"Wrote {click.format_filename(file)}. Edit it to match the rig, then run `weedctl check` on it.")
