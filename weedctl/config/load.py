"""From a config file and `--set` options to the settings of a rig that can work."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from weedctl.config.calibration import Calibration, lay_calibration, read_calibration
from weedctl.config.reader import Reader
from weedctl.config.settings import Settings
from weedctl.config.workable import conflicts


def load_settings(
    path: Path | None,
    overrides: Sequence[str] = (),
    base: Settings | None = None,
    calibration: Calibration | None = None,
) -> Settings:
    """The file, its calibration over that, and the overrides over both. Under all is `base`, or the reference rig.

    `calibration` is tried in place of the one on disk. Raises `InputError`.
    """
    reader = Reader(Settings, base)
    if path is not None:
        reader.add_file(path)
        lay_calibration(reader, path, calibration or read_calibration(path))
    for override in overrides:
        reader.add_override(override)
    settings = reader.result()
    for conflict in conflicts(settings):
        # The defaults work, so the line to show is one that departs from them.
        changed = (key for key in conflict.keys if attrgetter(key)(settings) != attrgetter(key)(Settings()))
        raise reader.error(tuple(next(changed, conflict.keys[0]).split(".")), conflict.problem)
    return settings
