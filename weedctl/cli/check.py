"""`weedctl check`."""

from pathlib import Path

import click

from weedctl.cli.options import overrides_option


@click.command("check")
@click.argument("file", type=click.Path(path_type=Path))
@overrides_option
@click.option("--json", "as_json", is_flag=True, help="Print every setting as it was read.")
def command(file: Path, overrides: tuple[str, ...], as_json: bool) -> None:
    """Check a config file, and that its rig can work. It lists what calibration has replaced."""
    from weedctl.config.calibration import calibration_path, read_calibration
    from weedctl.config.load import load_settings
    from weedctl.config.place import shorten

    settings = load_settings(file, overrides)
    if settings.position.boundary:
        from weedctl.config.boundary import load_boundary

        load_boundary(settings.position)
    if settings.species.model or settings.vision.method == "species":
        from weedctl.species.loading import load_rig_model

        load_rig_model(settings)
    if as_json:
        click.echo(settings.model_dump_json(indent=2))
    else:
        nozzles, speed = settings.nozzles, settings.speed
        click.echo(
            f"{click.format_filename(file)} is valid: {nozzles.count} nozzles at {nozzles.pitch_mm:g} mm, "
            f"rows {settings.crop.row_spacing_mm:g} mm apart, {speed.min_m_s:g} to {speed.max_m_s:g} m/s."
        )
        for name, step in read_calibration(file).steps():
            click.echo(f"{click.format_filename(calibration_path(file))}: {name}, measured on {shorten(step.date)}")
            for key, value in step.measured.items():
                click.echo(f"  {key}: {value:g}, in place of {step.config[key]:g}")
