"""`weedctl arm`."""

from pathlib import Path

import click

from weedctl.cli.options import settings_options
from weedctl.errors import RunError


@click.command("arm")
@settings_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Let the running daemon spray."""
    from weedctl.daemon.client import Client, socket_path
    from weedctl.events import Arm

    with Client(socket_path(config, overrides)) as daemon:
        status = daemon.ask(Arm(0)).status
    if not status.armed:
        raise RunError(f"arming was refused. {status.message}")
    click.echo(f"Armed. {status.message}")
