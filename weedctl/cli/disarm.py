"""`weedctl disarm`."""

from pathlib import Path

import click

from weedctl.cli.options import rig_options


@click.command("disarm")
@rig_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Shut the valves, and keep them shut until it is armed again."""
    from weedctl.daemon.client import Client, socket_path
    from weedctl.events import Disarm

    with Client(socket_path(config, overrides)) as daemon:
        daemon.ask(Disarm(0))
    click.echo("Disarmed.")
