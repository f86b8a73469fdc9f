"""What is checked before a config is run."""

from collections.abc import Sequence
from pathlib import Path

from weedctl.config.boundary import load_boundary
from weedctl.config.load import load_settings
from weedctl.config.settings import Settings
from weedctl.devices.camera_plan import camera_plans
from weedctl.devices.lines import find_driver
from weedctl.species.loading import load_rig_model


def runnable_settings(config: Path | None, overrides: Sequence[str]) -> Settings:
    """Raises `InputError` for all that waiting would not mend."""
    settings = load_settings(config, overrides)
    camera_plans(settings)
    find_driver(settings.gpio.driver)
    load_rig_model(settings)
    load_boundary(settings.position)
    return settings
