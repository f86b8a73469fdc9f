"""`weedctl yard`."""

import sys

import click


@click.command(short_help="Practise commissioning on a simulated rig.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=1, metavar="N", help="Default: 1.")
@click.option("--true", "truths", multiple=True, metavar="KEY.PATH=VALUE", help="Build the rig some other way.")
def command(seed: int, truths: tuple[str, ...]) -> None:
    """Run the real daemon on a simulated rig that is not built as its config says.

    Type here what you would do by hand, and run `doctor`, `calibrate` and `nozzles` in another terminal.
    It needs a C compiler. All its files go when it ends.
    """
    from hil.realtime.run import promptly
    from hil.realtime.stand import Stand
    from hil.yard.console import ORDERS, Console
    from hil.yard.technician import AS_BUILT, Technician
    from weedctl.config.load import load_settings
    from weedctl.vision.runtime import tune_process

    tune_process()  # the cameras' process is forked, and can hang if OpenCV has started threads by then
    technician = Technician(load_settings(None, [*AS_BUILT, *truths]), seed)
    with Stand(technician.world, load_settings(None)) as stand:
        click.echo("Starting the daemon.", err=True)
        stand.start()
        stand.run_until(lambda: stand.is_ready)
        click.echo(f"Orders to type here:\n{ORDERS}\nIn the other terminal:", err=True)
        click.echo(f"RIG={stand.config}")
        with promptly():
            Console(stand, technician).serve(sys.stdin.fileno(), click.echo)
