"""`weedctl doctor`."""

from pathlib import Path

import click

from weedctl.cli.options import rig_options
from weedctl.errors import RunError


@click.command("doctor")
@rig_options
def command(config: Path | None, overrides: tuple[str, ...]) -> None:
    """Check the rig, and say how to mend what fails.

    It asks the daemon if that is running, and else opens the devices itself. It never opens a valve.
    """
    from weedctl.commission.doctor import examine

    failed = []
    for finding in examine(config, overrides):
        click.echo(f"{finding.outcome:8}{finding.check:13}{finding.words}")
        if finding.mend:
            click.echo(f"{'':21}To mend: {finding.mend}")
        if finding.outcome == "FAILED":
            failed.append(finding.check)
    if failed:
        raise RunError(f"these checks failed: {', '.join(dict.fromkeys(failed))}.")
