"""The secret that lets a phone in."""

import re
import secrets
from pathlib import Path

from weedctl.errors import InputError

FORM = re.compile(r"[A-Za-z0-9_-]{16,128}")


def new_secret() -> str:
    return secrets.token_urlsafe(18)


def read_secret(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            secret = file.read(1024).strip()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). `weedctl install` makes it.") from None
    if not FORM.fullmatch(secret):
        raise InputError(
            f"{path} must hold 16 to 128 letters, digits, - or _. Delete it, and `weedctl install` makes a new one."
        )
    return secret
