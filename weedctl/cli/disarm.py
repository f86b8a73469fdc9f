"""`weedctl disarm`."""

from pathlib import Path

import click

from weedctl.cli.options import settings_options


@click.command("disarm")
@settings_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Shut the valves, and keep them shut until it is armed again."""
    from weedctl.config.load import load_settings
    from weedctl.daemon.client import Client
    from weedctl.events import Disarm

    with Client(load_settings(config, overrides).daemon.socket) as daemon:
        daemon.ask(Disarm(0))
    click.echo("Disarmed.")
