"""Percentiles of any number of values, in bounded memory."""

import math
from collections import Counter


class Spread:
    """Values are rounded up to three figures and two decimals, so a percentile of errors never flatters."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, value: float) -> None:
        step = 10 ** (math.floor(math.log10(max(value, 1))) - 2)
        self._counts[round(math.ceil(value / step) * step, 2)] += 1

    def percentile(self, percent: float) -> float | None:
        wanted = self._counts.total() * percent / 100
        for value, count in sorted(self._counts.items()):
            wanted -= count
            if wanted <= 0:
                return value
        return None
