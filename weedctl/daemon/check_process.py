"""Reads a changed config, so that a slow disk or a large file cannot hold up the control loop."""

from pathlib import Path

from weedctl.config.load import load_settings
from weedctl.daemon.messages import Checked, CheckSetup
from weedctl.daemon.parent import Parent
from weedctl.devices.camera_plan import camera_plans
from weedctl.devices.lines import find_driver
from weedctl.errors import InputError

STUCK_AFTER_S = 20


def main() -> None:
    parent = Parent(CheckSetup, STUCK_AFTER_S)
    setup: CheckSetup = parent.setup()
    try:
        settings = load_settings(None if setup.config is None else Path(setup.config), setup.overrides)
        camera_plans(settings)
        find_driver(settings.gpio.driver)
    except InputError as error:
        parent.send(Checked(None, str(error)))
    else:
        parent.send(Checked(settings.model_dump_json(), None))
    while True:
        parent.receive(None)


if __name__ == "__main__":
    main()
