import os
import select
import subprocess
import sys
import time

import pytest

from weedctl.vision.warm_up import STEPS

UNREACHED = """
import importlib, pkgutil, weedctl.vision
from weedctl.install.kernels import use_every_kernel

use_every_kernel()
names = [module.name for module in pkgutil.walk_packages(weedctl.vision.__path__, "weedctl.vision.")]
found = [each for name in names for each in vars(importlib.import_module(name)).values()]
kernels = [each for each in found if hasattr(each, "py_func")]
inner = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
print(sorted({kernel.__name__ for kernel in kernels if not kernel.signatures} - inner))
"""
PARENT = """
import os, subprocess, sys
helper = subprocess.Popen([sys.executable, "-m", "weedctl.vision.warm_up", str(os.getpid())])
print(flush=True)
helper.wait()
"""


def test_a_helper_can_take_every_step_by_itself():
    """Its failure would only show as a slow first run."""
    helper = [sys.executable, "-m", "weedctl.vision.warm_up", str(os.getpid())]
    done = subprocess.run(helper, input=bytes(range(len(STEPS))), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("has_started", [False, True])
def test_a_helper_ends_with_a_parent_that_is_killed(has_started):
    """Its queue stays open here, so only the parent's death can end it, and close its output."""
    queue, end = os.pipe()
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=queue, stdout=subprocess.PIPE) as parent:
        try:
            parent.stdout.readline()
            os.write(end, bytes(has_started))
            while select.select([queue], [], [], 0)[0]:  # until it has taken that step
                time.sleep(0.05)
            parent.kill()
            assert select.select([parent.stdout], [], [], 60)[0]
        finally:
            os.close(end)
            os.close(queue)


def test_an_install_compiles_every_kernel():
    done = subprocess.run([sys.executable, "-c", UNREACHED], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
