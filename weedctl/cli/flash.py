"""`weedctl flash`."""

from pathlib import Path

import click

from weedctl.cli.options import rig_options


@click.command("flash")
@rig_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Put the matching firmware on the valve board.

    The board must be a Pico that runs MicroPython, on the port `board.port`. It is set up for `nozzles.count` nozzles.
    """
    from weedctl.config.load import load_settings
    from weedctl.install.flash import flash

    settings = load_settings(config, overrides)
    flash(settings.board.port, settings.nozzles.count)
    click.echo(
        f"The board on {settings.board.port} runs this version's firmware, for {settings.nozzles.count} nozzles."
    )
