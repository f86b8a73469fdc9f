"""A progress bar, on a terminal only."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from hil.world import World

FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def showing_progress(world: World) -> Iterator[Callable[[int], tuple[()]]]:
    """Yields a source for the host that gives no events."""
    with tqdm(total=world.end_ns, bar_format=FORMAT, disable=None, leave=False) as bar:

        def move(rig_ns: int) -> tuple[()]:
            bar.update(rig_ns - bar.n)
            return ()

        yield move
