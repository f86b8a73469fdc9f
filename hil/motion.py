"""How far along its track the vehicle is at any time: legs of constant acceleration."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class Motion:
    """Written leg by leg, starting at rest. Before its first leg and after its last, it stands still."""

    def __init__(self, start_mm: float) -> None:
        self._knots = [(0.0, start_mm, 0.0)]  # seconds, mm, m/s
        self._table: Floats | None = None

    @property
    def end_s(self) -> float:
        return self._knots[-1][0]

    @property
    def end_mm(self) -> float:
        return self._knots[-1][1]

    @property
    def end_m_s(self) -> float:
        return self._knots[-1][2]

    def _leg(self, seconds: float, to_m_s: float) -> Self:
        if seconds > 0:
            self._knots.append((self.end_s + seconds, self.end_mm + 500 * (self.end_m_s + to_m_s) * seconds, to_m_s))
            self._table = None
        return self

    def hold(self, seconds: float) -> Self:
        return self._leg(seconds, self.end_m_s)

    def change(self, to_m_s: float, rate_m_s2: float) -> Self:
        """Speed up or slow down. A negative speed is reverse."""
        return self._leg(abs(to_m_s - self.end_m_s) / rate_m_s2, to_m_s)

    def drive_to(self, track_mm: float) -> Self:
        """Keep the present speed up to this place, unless it is already passed."""
        return self.hold((track_mm - self.end_mm) / (1000 * self.end_m_s))

    def shunt(self, distance_mm: float, top_m_s: float, rate_m_s2: float) -> Self:
        """From rest to rest; backwards for a negative distance."""
        top_m_s = min(top_m_s, math.sqrt(abs(distance_mm) / 1000 * rate_m_s2))
        brake_at_mm = self.end_mm + distance_mm - math.copysign(500 * top_m_s**2 / rate_m_s2, distance_mm)
        return self.change(math.copysign(top_m_s, distance_mm), rate_m_s2).drive_to(brake_at_mm).change(0, rate_m_s2)

    def _columns(self) -> Floats:
        if self._table is None:
            self._table = np.array(self._knots).T.copy()
        return self._table

    def speed_m_s(self, seconds: ArrayLike) -> Floats:
        times_s, _, speeds_m_s = self._columns()
        return np.asarray(np.interp(np.asarray(seconds), times_s, speeds_m_s, right=0))

    def track_mm(self, seconds: ArrayLike) -> Floats:
        times_s, places_mm, speeds_m_s = self._columns()
        now_s = np.minimum(np.maximum(seconds, 0.0), self.end_s)
        leg = times_s.searchsorted(now_s, "right") - 1
        mean_m_s = (speeds_m_s[leg] + np.interp(now_s, times_s, speeds_m_s)) / 2
        return np.asarray(places_mm[leg] + 1000 * mean_m_s * (now_s - times_s[leg]))

    def reaches_s(self, track_mm: float) -> float:
        """When it first gets to a place; the end of the drive if it never does."""
        times_s, places_mm, _ = self._columns()
        leg = int(np.maximum.accumulate(places_mm).searchsorted(track_mm))
        if leg in (0, len(times_s)):
            return 0.0 if leg == 0 else self.end_s
        steps_s = np.linspace(times_s[leg - 1], times_s[leg], 1000)
        return float(np.interp(track_mm, self.track_mm(steps_s), steps_s))

    def stops_s(self) -> Floats:
        """Every moment at which it comes to rest or moves off."""
        times_s, _, speeds_m_s = self._columns()
        return np.asarray(times_s[speeds_m_s == 0])
