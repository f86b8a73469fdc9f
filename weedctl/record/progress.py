"""A progress bar for reading a log."""

from collections.abc import Iterable, Iterator

from tqdm import tqdm

from weedctl.record.log import Entry, Log


def with_progress(log: Log, batches: Iterable[list[Entry]]) -> Iterator[list[Entry]]:
    with tqdm(
        total=log.size_bytes, desc=log.name, unit="B", unit_scale=True, delay=1, leave=False, disable=None
    ) as bar:
        for batch in batches:
            bar.update(log.read_bytes - bar.n)
            yield batch
