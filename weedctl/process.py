"""What a process asks of Linux and its C library for itself."""

import ctypes
import signal
import sys

PR_SET_PDEATHSIG, PR_SET_NAME = 1, 15
KEPT_BLOCK_BYTES = 16 << 20


def die_with_parent() -> None:
    """It does nothing about a parent that has gone already."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def name_process(name: str) -> None:
    """As `ps` and `top` show it. A forked process has its parent's command line."""
    ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode())


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and faulting them in again costs more than rectifying a frame.

    Freeing one block raises that threshold to its size (see M_MMAP_THRESHOLD in mallopt(3)).
    """
    bytes(KEPT_BLOCK_BYTES)
