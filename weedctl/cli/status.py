"""`weedctl status`."""

from pathlib import Path

import click

from weedctl.cli.options import rig_options


@click.command("status")
@rig_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole status as JSON.")
def command(config: Path | None, overrides: tuple[str, ...], as_json: bool) -> None:
    """Say what the running daemon is doing, and why."""
    import msgspec

    from weedctl.daemon.client import Client, socket_path

    with Client(socket_path(config, overrides)) as daemon:
        status = daemon.status()
    if as_json:
        click.echo(msgspec.json.encode(status))
        return
    totals = status.totals
    click.echo(
        f"{status.message}\n"
        f"State    {status.state}{', armed' if status.armed else ''}{', dry run' if status.dry_run else ''}\n"
        f"Speed    {status.speed_m_s:.1f} m/s, of {status.top_speed_m_s:g} at most\n"
        f"Treated  {totals.treated_m:.0f} of {totals.distance_m:.0f} m, with {totals.litres:.2f} L\n"
        f"Shots    {totals.shots_fired} fired of {totals.shots_planned} planned, {totals.late_shots} late\n"
        f"Lost     {totals.frames_missed} frames, {totals.edges_lost} encoder edges"
    )
