"""Takes the bounce of the camera out of distances measured in its pictures."""

import math

BOUNCE = 0.002  # the spread of the camera's height, as a share of it
TILT = 0.003  # a camera that looks a little ahead sees soil shrink as it passes, which is no change of height
TILT_DRIFT = 0.0001  # a frame
ROCKING = 0.0003  # changes of tilt from frame to frame, which pass for changes of height
MAX_BOUNCE = 0.01


class Bounce:
    """The camera's height, from the change of scale between frames and the rule that it bounces about its setting.

    A Kalman filter on the logarithm of the height over that setting, and on the false rise that a tilt adds.
    """

    def __init__(self) -> None:
        self._lift, self._tilt = 0.0, 0.0
        self._ll, self._lt, self._tt = BOUNCE**2, 0.0, TILT**2

    def lose_track(self) -> None:
        self._lift, self._ll, self._lt = 0.0, BOUNCE**2, 0.0

    def follow(self, rise: float, error: float) -> tuple[float, float]:
        """Takes the rise from the frame before to this one. Gives the two frames' mean lift, and its error."""
        self._tt += TILT_DRIFT**2
        with_before, with_now, with_tilt = self._lt - self._ll, BOUNCE**2, self._tt - self._lt
        variance = with_now - with_before + with_tilt + error**2 + ROCKING**2
        surprise = (rise + self._lift - self._tilt) / variance
        with_mean = (with_before + with_now) / 2
        mean = min(max(self._lift / 2 + with_mean * surprise, -MAX_BOUNCE), MAX_BOUNCE)
        mean_error = math.sqrt((self._ll + with_now) / 4 - with_mean**2 / variance)
        self._lift, self._tilt = with_now * surprise, self._tilt + with_tilt * surprise
        self._ll, self._lt = with_now - with_now**2 / variance, -with_now * with_tilt / variance
        self._tt -= with_tilt**2 / variance
        return mean, mean_error
