"""`weedctl report`."""

from pathlib import Path

import click

from weedctl.errors import InputError

PATH = click.Path(path_type=Path)


@click.command("report", short_help="Make the map and the spray record of one or more logs.")
@click.argument("paths", metavar="LOG...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder to write to.")
def command(paths: tuple[Path, ...], out: Path) -> None:
    """Write report.html, as-applied.geojson and record.csv.

    Each LOG is a numbered folder from the daemon's records, or a file from `weedctl sim --record`. One that was cut
    short or damaged gives all that is whole.
    """
    from weedctl.record.report.files import Report
    from weedctl.record.shelf import PAGE_FILE

    report = Report(paths)
    report.write(out)
    for tally in report.tallies:
        for flaw in tally.log.flaws():
            click.echo(f"weedctl: {tally.log.path}: {flaw}", err=True)
    treated_ha, litres = sum(row.treated_area_ha for row in report.rows), sum(row.volume_l for row in report.rows)
    click.echo(f"Treated {treated_ha:.4f} ha with {litres:.4f} L. Look at {out / PAGE_FILE}")
    if report.unread:
        raise InputError(f"Left out of the report: {' '.join(report.unread)}")
