"""The Pi's own Wi-Fi network, as a NetworkManager connection."""

import configparser
import secrets
import uuid
from pathlib import Path
from typing import NamedTuple

from weedctl.errors import InputError
from weedctl.install.files import put_file

CONNECTION = Path("etc/NetworkManager/system-connections/weedctl-hotspot.nmconnection")
ADDRESS = "10.42.0.1"
PASSWORD_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that is mistaken for another on paper
KEYFILE = """\
[connection]
id=weedctl-hotspot
uuid={uuid}
type=wifi
autoconnect-priority=100

[wifi]
mode=ap
band=bg
ssid={name}
powersave=2

[wifi-security]
key-mgmt=wpa-psk
proto=rsn;
pairwise=ccmp;
group=ccmp;
psk={password}

[ipv4]
method=shared
address1={address}/24

[ipv6]
method=disabled
"""


class Network(NamedTuple):
    name: str
    password: str


def write_hotspot(root: Path) -> Path:
    """Only root may read it, or NetworkManager ignores it."""
    name = f"weedctl-{secrets.token_hex(2)}"  # two rigs in one yard must differ
    password = "".join(secrets.choice(PASSWORD_LETTERS) for _ in range(16))
    put_file(root / CONNECTION, KEYFILE.format(uuid=uuid.uuid4(), name=name, password=password, address=ADDRESS), 0o600)
    return root / CONNECTION


def read_hotspot(root: Path) -> Network | None:
    keyfile = configparser.ConfigParser(interpolation=None)
    try:
        keyfile.read_string((root / CONNECTION).read_text(encoding="utf-8-sig"))
        return Network(keyfile["wifi"]["ssid"], keyfile["wifi-security"]["psk"])
    except FileNotFoundError:
        return None
    except (configparser.Error, KeyError, UnicodeDecodeError):
        raise InputError(f"{root / CONNECTION} names no network and password. Delete it, and install again.") from None
