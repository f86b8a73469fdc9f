"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Exact arithmetic. The GIL is released so that a kernel never delays another thread."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def fast_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered, which lets their loops vectorise."""
    flags = {"reassoc", "contract", "arcp", "nsz"}
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy", fastmath=flags)(function))


def read_only(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Cameras give read-only arrays, and numba would compile each kind apart."""
    frozen = np.ascontiguousarray(pixels).view()
    frozen.flags.writeable = False
    return frozen
