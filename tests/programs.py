"""Programs from outside Python that some tests need."""

import os
import shutil

import pytest


def need(name):
    """Its path. A test that needs a missing program is skipped, but fails in CI."""
    path = shutil.which(name)
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")
    return path
