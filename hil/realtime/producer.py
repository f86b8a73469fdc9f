"""Builds the GenTL producer."""

import subprocess
from pathlib import Path

from weedctl.errors import RunError

SOURCE = Path(__file__).with_name("producer.c")


def build_producer(folder: Path) -> Path:
    """It offers the `VirtualCamera`s of the same folder."""
    library = folder / "simulated.cti"
    try:
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SOURCE, "-ldl"], check=True, capture_output=True)
    except FileNotFoundError as error:
        raise RunError("the simulated cameras need a C compiler. Install gcc.") from error
    except subprocess.CalledProcessError as error:
        raise RunError(f"the simulated cameras did not compile:\n{error.stderr.decode(errors='replace')}") from error
    return library
