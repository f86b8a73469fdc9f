"""Runs in the guest, as root."""

import sys
from pathlib import Path

from hil.qemu.gpio_check import check_gpio
from hil.qemu.guest import SimulatedChip, failures
from hil.qemu.service_check import check_service

if not Path("/etc/systemd/system/checks.service").exists():
    sys.exit("These checks change the system that they run on. Start them through hil/qemu/run.sh.")

chip = SimulatedChip()
for name in sys.argv[1].split(","):
    {"gpio": check_gpio, "service": check_service}[name](chip)
print(f"{len(failures)} checks failed." if failures else "All checks passed.")
