"""`weedctl install`."""

from pathlib import Path

import click

NEXT_STEPS = """\
weedctl will start at the next boot. Now:
  1. Edit /etc/weedctl/rig.yaml, and run: weedctl check /etc/weedctl/rig.yaml
  2. sudo weedctl flash --config /etc/weedctl/rig.yaml
  3. sudo systemctl restart weedctl
  4. Let an operator arm it: sudo usermod -aG weedctl NAME"""


@click.command("install")
@click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default="/",
    metavar="DIR",
    help="Only write the files, under this folder.",
)
def command(root: Path) -> None:
    """Set up the systemd service, its user and its udev rules.

    It can be repeated after an upgrade, and never changes an existing config.
    """
    from weedctl.install.service import install_service

    for path in install_service(root):
        click.echo(f"Wrote {click.format_filename(path)}")
    if root.resolve() == Path("/"):
        click.echo(NEXT_STEPS)
