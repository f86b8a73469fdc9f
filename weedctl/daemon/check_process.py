"""Reads a changed config, so that a slow disk or a large file cannot hold up the control loop."""

from pathlib import Path

from weedctl.daemon.messages import Checked, CheckSetup
from weedctl.daemon.parent import Parent
from weedctl.daemon.preflight import runnable_settings
from weedctl.errors import InputError

STUCK_AFTER_S = 20


def main() -> None:
    parent = Parent(CheckSetup, STUCK_AFTER_S)
    setup: CheckSetup = parent.setup()
    try:
        settings = runnable_settings(None if setup.config is None else Path(setup.config), setup.overrides)
    except InputError as error:
        parent.send(Checked(None, str(error)))
    else:
        parent.send(Checked(settings.model_dump_json(), None))
    while True:
        parent.receive(None)


if __name__ == "__main__":
    main()
