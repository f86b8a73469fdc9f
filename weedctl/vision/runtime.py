"""Process-wide choices that keep a frame's time short and even."""

from functools import cache

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

KEPT_BLOCK_BYTES = 16 << 20


@cache
def tune_process() -> None:
    # Worker threads gain little on pictures this small, and would take the cores that time the valves.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    # glibc hands large blocks back to the kernel, and faulting them in again costs more than the door itself.
    # Freeing one block raises that threshold to its size (see M_MMAP_THRESHOLD in mallopt(3)).
    np.empty(KEPT_BLOCK_BYTES, np.uint8)
