"""`weedctl arm`."""

from pathlib import Path

import click

from weedctl.cli.options import rig_options
from weedctl.errors import RunError


@click.command("arm")
@rig_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Let the running daemon spray."""
    from weedctl.daemon.client import Client, socket_path
    from weedctl.events import Arm

    with Client(socket_path(config, overrides)) as daemon:
        status = daemon.ask(Arm(0)).status
    if not status.armed:
        raise RunError(f"arming was refused. {status.message}")
    click.echo(f"Armed{' for a dry run' if status.dry_run else ''}. {status.message}")
