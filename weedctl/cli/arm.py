"""`weedctl arm`."""

from pathlib import Path

import click

from weedctl.cli.options import settings_options
from weedctl.errors import RunError


@click.command("arm")
@settings_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Let the running daemon spray."""
    from weedctl.config.load import load_settings
    from weedctl.daemon.client import Client
    from weedctl.events import Arm

    with Client(load_settings(config, overrides).daemon.socket) as daemon:
        status = daemon.ask(Arm(0)).status
    if not status.armed:
        raise RunError(f"arming was refused. {status.message}")
    click.echo(f"Armed. {status.message}")
