"""From a config file and `--set` options to the settings of a rig that can work."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from weedctl.config.reader import Reader
from weedctl.config.settings import Settings
from weedctl.config.workable import conflicts


def load_settings(path: Path | None, overrides: Sequence[str] = ()) -> Settings:
    """With no file, the overrides apply to the reference rig. Raises `InputError`."""
    reader = Reader(Settings)
    if path is not None:
        reader.add_file(path)
    for override in overrides:
        reader.add_override(override)
    settings = reader.result()
    for conflict in conflicts(settings):
        # The defaults work, so the line to show is one that departs from them.
        changed = (key for key in conflict.keys if attrgetter(key)(settings) != attrgetter(key)(Settings()))
        raise reader.error(tuple(next(changed, conflict.keys[0]).split(".")), conflict.problem)
    return settings
