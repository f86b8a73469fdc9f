"""Sets up a phone's way to the cab page: the secret, its card and, if wanted, the hotspot."""

import os
import shutil
import socket
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple

from weedctl.cab.http import page_url
from weedctl.cab.secret import new_secret, read_secret
from weedctl.config.cab import Cab
from weedctl.config.load import load_settings
from weedctl.config.reference import commented_yaml
from weedctl.config.settings import Settings
from weedctl.errors import InputError
from weedctl.install import hotspot
from weedctl.install.card import card
from weedctl.install.files import put_file
from weedctl.install.service import CONFIG, run_tool

CARD = CONFIG.with_name("cab-card.html")
SECRET = Cab().secret_file.relative_to("/")
OWNERS = Path("etc/tmpfiles.d/weedctl.conf")
# The group may not exist until the system that is being installed has booted.
OWNERS_TEXT = "".join(f"z /{path} 0640 root weedctl\n" for path in (SECRET, CARD))


class Installed(NamedTuple):
    written: list[Path]
    advice: list[str]


def can_offer_hotspot(root: Path) -> bool:
    return not os.path.lexists(root / hotspot.CONNECTION) and _has_network_manager(root)


def check_hotspot(root: Path) -> None:
    if not _has_network_manager(root):
        raise InputError("The hotspot needs NetworkManager, and nmcli is not here. Install it, or leave --hotspot out.")


def install_cab(root: Path, with_hotspot: bool, config_is_new: bool) -> Installed:
    """Call it after `install_service`. A secret and a hotspot that are there are kept, so a printed card stays good."""
    written, advice = [], []
    if not os.path.lexists(root / SECRET):
        put_file(root / SECRET, new_secret() + "\n", 0o640)
        written.append(root / SECRET)
    put_file(root / OWNERS, OWNERS_TEXT)
    written.append(root / OWNERS)
    if with_hotspot and not hotspot.read_hotspot(root):
        written.append(hotspot.write_hotspot(root))
        advice.append("The hotspot starts at the next boot, in place of any other Wi-Fi connection.")
    if with_hotspot and config_is_new:
        settings = Settings(cab=Cab(address=hotspot.ADDRESS))
        put_file(root / CONFIG, commented_yaml(settings, "This rig, with its cab page on its hotspot."))
    try:
        advice.append(_write_card(root))
        written.append(root / CARD)
    except InputError as error:
        advice.append(f"No card was made for the cab page. Mend this, and install again: {error}")
    if _is_live(root):
        run_tool("systemd-tmpfiles", "--create", f"/{OWNERS}")
        if with_hotspot:
            run_tool("nmcli", "connection", "load", f"/{hotspot.CONNECTION}")
    return Installed(written, advice)


def _is_live(root: Path) -> bool:
    return root.resolve() == Path("/")


def _has_network_manager(root: Path) -> bool:
    return not _is_live(root) or shutil.which("nmcli") is not None


def _write_card(root: Path) -> str:
    """Returns what is left to do."""
    cab, network = load_settings(root / CONFIG).cab, hotspot.read_hotspot(root)
    secret_file = cab.secret_file
    if not secret_file.is_relative_to(root.absolute()):
        secret_file = root / secret_file.relative_to(secret_file.anchor)
    host = cab.address
    if cab.on_loopback or ip_address(host).is_unspecified:
        host = hotspot.ADDRESS if network else f"{socket.gethostname().partition('.')[0]}.local"
    url = page_url(host, cab.port, read_secret(secret_file))
    put_file(root / CARD, card(url, network if host == hotspot.ADDRESS else None), 0o640)
    printing = f"Print {root / CARD}: its QR code opens the cab page."
    if not cab.on_loopback:
        return printing
    address = hotspot.ADDRESS if network else "0.0.0.0"
    return f"{printing} For a phone to reach it, set cab.address to {address} in {root / CONFIG}."
