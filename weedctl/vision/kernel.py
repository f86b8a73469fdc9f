"""How numba's kernels are compiled, and the process-wide choices that keep a frame's time short and even."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import cv2
import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from weedctl.process import keep_freed_memory

Function = TypeVar("Function", bound=Callable[..., Any])

ONCE = "Compiling for this computer, once. It takes 20 seconds on a PC, and longer on a Raspberry Pi."
EACH_TIME = "Compiling for this computer. To wait only once, set NUMBA_CACHE_DIR to a folder that you can write to."


class _Notice(event.Listener):
    """Tells the user why a start is slow. A kernel that comes from the cache raises no event."""

    words: str | None = ONCE
    is_cached = True
    action: Callable[[], object] | None = None

    def on_start(self, _: event.Event) -> None:
        action, self.action = self.action, None
        if action and self.is_cached:
            action()
        if self.words:
            from tqdm import tqdm

            tqdm.write(f"weedctl: {self.words}", sys.stderr)  # above any progress bar
            self.words = None

    def on_end(self, _: event.Event) -> None:
        pass


_notice = _Notice()
event.register("numba:compile", _notice)  # type: ignore[no-untyped-call]


@contextmanager
def on_first_compile(action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` as the first kernel in this block begins to compile into the cache, if any does."""
    _notice.action = action
    try:
        yield
    finally:
        _notice.action = None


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


def pointer_into(context: Any, builder: Any, signature: Any, arguments: Any, array: int, index: Any, kind: Any) -> Any:
    """For an intrinsic: the place in its argument number `array` at a flat `index`, as a pointer to `kind`."""
    data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def _jit(function: Function, fastmath: bool | set[str]) -> Function:
    """The GIL is released so that a kernel never delays another thread."""
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": fastmath}
    try:  # the cache is in NUMBA_CACHE_DIR, or else beside the source, or else in the user's own cache folder
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        _notice.words, _notice.is_cached = _notice.words and EACH_TIME, False
        return cast(Function, numba.njit(**options)(function))


@cache
def tune_process() -> None:
    # Worker threads gain little on pictures this small, and would take the cores that time the valves.
    cv2.setNumThreads(1)
    threadpool_limits(1)
    keep_freed_memory()


@fast_kernel
def count_bits(word: np.uint64) -> int:
    """The compiler recognises this pattern, and uses the processor's own instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56)))
