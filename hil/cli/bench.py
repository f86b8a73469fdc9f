"""`weedctl bench`."""

from pathlib import Path

import click

from weedctl.cli.options import settings_options
from weedctl.errors import RunError


@click.command(short_help="Time each stage, and give this computer's top safe speed.")
@click.option("--frames", type=click.IntRange(5, 10_000), default=150, metavar="N", help="Of each field. Default: 150.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@settings_options
def command(frames: int, as_json: bool, config: Path | None, overrides: tuple[str, ...]) -> None:
    """Time each stage on drawn fields, light and heavy with weeds, for the configured rig.

    The exit status is 1 if the top safe speed is below speed.max_m_s.
    """
    import resource

    import msgspec
    from tqdm import tqdm

    from hil import bench
    from weedctl.config.load import load_settings

    settings = load_settings(config, overrides)
    total = len(bench.WEEDINESS) * (bench.LEARNING_FRAMES + frames + bench.MEMORY_FRAMES)
    with tqdm(total=total, unit="frame", disable=None, leave=False) as bar:
        fields = {name: bench.time_stages(settings, spec, frames, bar.update) for name, spec in bench.WEEDINESS.items()}
    needed_ms = max(map(bench.perception_ms, fields.values()))
    top = bench.top_speed(settings, needed_ms)
    peak_mb = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
    if as_json:
        figures = {
            "version": 1,
            "method": settings.vision.method,
            "fields": fields,
            "perception_p99_ms": round(needed_ms, 2),
            "peak_memory_mb": peak_mb,
            "top_speed_m_s": top.m_s,
            "limited_by": top.limited_by,
        }
        click.echo(msgspec.json.encode(figures).decode())
    else:
        for name, stages in fields.items():
            click.echo(f"{f'Drawn field, {name}':<22}{'p50 ms':>8}{'p99 ms':>8}{'peak MB':>9}")
            for title, stage in stages.items():
                click.echo(f"  {title:<20}{stage.p50_ms:>8.2f}{stage.p99_ms:>8.2f}{stage.peak_mb:>9.2f}")
            click.echo()
        click.echo(f"Both frames of a trigger: {needed_ms:.1f} ms at p99, of {settings.timing.perception_ms:g} allowed")
        click.echo(f"Peak memory, with the drawing: {peak_mb} MB")
        click.echo(f"Top safe speed: {top.m_s:g} m/s, limited by {top.limited_by}")
    if top.m_s < settings.speed.max_m_s:
        raise RunError(f"this computer cannot serve speed.max_m_s. Lower it to {top.m_s:g}.")
