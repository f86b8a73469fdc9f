"""How every numba kernel is compiled."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

ONCE = "Compiling for this computer, once. It takes half a minute on a PC, and minutes on a Raspberry Pi."
EACH_TIME = "Compiling for this computer. To wait only once, set NUMBA_CACHE_DIR to a folder that you can write to."


class _Notice(event.Listener):
    """Tells the user why a start is slow. A kernel that comes from the cache raises no event."""

    words: str | None = ONCE

    def on_start(self, _: event.Event) -> None:
        if self.words:
            from tqdm import tqdm

            tqdm.write(f"weedctl: {self.words}", sys.stderr)  # above any progress bar
            self.words = None

    def on_end(self, _: event.Event) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)  # type: ignore[no-untyped-call]


def kernel(function: Function) -> Function:
    """Exact arithmetic."""
    return _jit(function, False)


def fast_kernel(function: Function) -> Function:
    """As `kernel`, but sums may be reordered, which lets their loops vectorise."""
    return _jit(function, {"reassoc", "contract", "arcp", "nsz"})


def read_only(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Cameras give read-only arrays, and numba would compile each kind apart."""
    frozen = np.ascontiguousarray(pixels).view()
    frozen.flags.writeable = False
    return frozen


def _jit(function: Function, fastmath: bool | set[str]) -> Function:
    """The GIL is released so that a kernel never delays another thread."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}
    try:  # the cache is in NUMBA_CACHE_DIR, or else beside the source, or else in the user's own cache folder
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        _notice.words = _notice.words and EACH_TIME
        return cast(Function, numba.njit(**options)(function))
