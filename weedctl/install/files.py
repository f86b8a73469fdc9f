"""Writing a rig's system files."""

import os
import tempfile
from pathlib import Path


def put_file(path: Path, text: str, mode: int = 0o644) -> None:
    """Whole or not at all, even through a power cut."""
    make_folder(path.parent)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, prefix=".weedctl-", delete=False) as file:
        try:
            os.fchmod(file.fileno(), mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        except OSError:
            os.unlink(file.name)
            raise


def make_folder(path: Path) -> None:
    """Readable by the service's user, whatever the installer's umask."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir()
        path.chmod(0o755)
