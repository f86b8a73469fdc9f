"""Which trigger a picture answers. A picture paired with the wrong one would be sprayed half a metre out."""

from collections import deque
from typing import NamedTuple

from weedctl.events import Exposure, Trigger

CLOCKS_AGREE_NS = 3_000_000
CLOCK_DRIFT = 0.001
SURE_NS = 2_000_000  # a firing that took longer than this does not tell when the shutter opened
KEPT_FIRINGS = 64


class Firing(NamedTuple):
    """The shutter was told to open between the two times."""

    trigger: Trigger
    earliest_ns: int
    latest_ns: int
    exposure: Exposure | None


class Pair(NamedTuple):
    firing: Firing
    opened_ns: int


class _Anchor(NamedTuple):
    frame_id: int
    camera_ns: int | None
    earliest_ns: int
    latest_ns: int


class Pairing:
    """Frame ids count exposures, so they show a frame that was lost on the way. They do not show a trigger that
    the camera missed, or one that was only noise on the wire. The camera's clock does.

    The first picture can only be paired if one firing alone went before it.
    """

    def __init__(self) -> None:
        self._firings: deque[Firing] = deque(maxlen=KEPT_FIRINGS)
        self._anchor: _Anchor | None = None

    @property
    def waiting(self) -> bool:
        return bool(self._firings)

    def fired(self, firing: Firing) -> None:
        self._firings.append(firing)

    def pair(self, frame_id: int, camera_ns: int | None) -> Pair | None:
        """None for a picture whose trigger, or whose moment, is in doubt."""
        anchor, firings = self._anchor, self._firings
        place = frame_id - anchor.frame_id - 1 if anchor else 0
        if anchor is None or anchor.camera_ns is None or camera_ns is None:
            # With no clock, a late picture cannot be told from one that follows a missed trigger.
            if not firings or place != len(firings) - 1:
                return None
            earliest_ns, latest_ns = firings[place].earliest_ns, firings[place].latest_ns
        else:
            since_ns = camera_ns - anchor.camera_ns
            earliest_ns, latest_ns = anchor.earliest_ns + since_ns, anchor.latest_ns + since_ns
            slack_ns = CLOCKS_AGREE_NS + CLOCK_DRIFT * abs(since_ns)
            agreeing = [
                at
                for at, firing in enumerate(firings)
                if firing.earliest_ns - slack_ns <= latest_ns and earliest_ns <= firing.latest_ns + slack_ns
            ]
            if place not in agreeing:
                if len(agreeing) != 1:
                    return None
                place = agreeing[0]
            firing = firings[place]
            if firing.latest_ns - firing.earliest_ns < max(SURE_NS, latest_ns - earliest_ns):
                earliest_ns, latest_ns = firing.earliest_ns, firing.latest_ns
        firing = firings[place]
        for _ in range(place + 1):
            firings.popleft()
        self._anchor = _Anchor(frame_id, camera_ns, earliest_ns, latest_ns)
        return Pair(firing, (earliest_ns + latest_ns) // 2) if latest_ns - earliest_ns <= 2 * SURE_NS else None
