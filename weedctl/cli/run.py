"""`weedctl run`."""

import os
from pathlib import Path

import click

from weedctl.cli.options import settings_options
from weedctl.errors import RunError


@click.command("run")
@settings_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Run the sprayer. It starts disarmed.

    A missing device is waited for, and `weedctl status` names it. SIGTERM or Ctrl-C shuts the valves and stops.
    SIGHUP takes a changed config, if it is good, once the rig is disarmed.
    """
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before numpy loads: the control loop is one thread

    import logging

    from weedctl.daemon.run import Daemon

    logging.basicConfig(format="%(message)s", level=logging.INFO)
    try:
        Daemon(config, overrides).run()
    except OSError as error:
        # Exit status 2 tells systemd that the config is bad and a restart is of no use. This may pass.
        raise RunError(str(error)) from error
