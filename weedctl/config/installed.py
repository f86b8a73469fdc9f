"""Where an installed rig keeps things. It imports no settings, so that `weedctl status` need not."""

from pathlib import Path

INSTALLED_CONFIG = Path("/etc/weedctl/rig.yaml")
DEFAULT_SOCKET = Path("/run/weedctl/control.sock")
