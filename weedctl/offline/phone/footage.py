"""The pictures of a walk, in order: the frames of a video, or the photos of a plain folder."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.errors import InputError
from weedctl.offline.photos import UNREADABLE, decode_photo

LEAST_FRAMES_PER_S = 19  # enough to follow a brisk walk; the frames between are decoded, but not looked at
MOST_BAD_FRAMES = 100  # in a row, before the rest of a video is given up


class Footage:
    is_video = False

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self.count = len(paths)
        self.unusable: Counter[str] = Counter()
        """How many pictures could not be used, by what is wrong with each."""
        self.problems: dict[str, str] = {}
        """The same by file name, for photos."""

    def __iter__(self) -> Iterator[NDArray[np.uint8] | None]:
        """8-bit B, G, R, or None in the place of one that cannot be read."""
        for path in self._paths:
            photo = decode_photo(path)
            if photo is None:
                self.unusable[UNREADABLE] += 1
                self.problems[path.name] = UNREADABLE
            yield photo


class Video(Footage):
    is_video = True

    def __init__(self, path: Path) -> None:
        super().__init__([])
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # damage is reported once, in our own words
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        # FFmpeg would read some names as a pattern or an address, so it is given the open file.
        self._file = path.open("rb")
        self._capture = cv2.VideoCapture(self._file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        if not self._capture.isOpened():
            raise InputError(f"{path} cannot be read as a video. If it was copied from a phone, copy it again.")
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self._stride = max(1, int(rate / LEAST_FRAMES_PER_S)) if rate <= 240 else 1
        self.count = max(0, round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT) / self._stride))  # as its header says
        self._stretch = _stretch(self._capture)

    def __iter__(self) -> Iterator[NDArray[np.uint8] | None]:
        given = bad = 0
        with self._file:
            while bad < MOST_BAD_FRAMES:
                is_read, frame = self._capture.read()
                if not is_read:
                    bad += 1
                    continue
                yield from [None] * bad
                if self._stretch != (1, 1):
                    frame = cv2.resize(frame, None, None, *self._stretch, cv2.INTER_CUBIC)
                yield np.asarray(frame, np.uint8)
                self.unusable["is damaged"] += bad
                given, bad = given + bad + 1, 0
                for _ in range(self._stride - 1):
                    self._capture.grab()
            self._capture.release()
        if given < 0.9 * self.count:  # a header's count is only an estimate
            self.unusable["is missing, as the file is cut short"] += self.count - given
        else:
            self.count = given


def _stretch(capture: cv2.VideoCapture) -> tuple[float, float]:
    """The factors for a frame's width and height that make its pixels square. Neither shrinks, so no detail is lost."""
    wide, high = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
    if min(wide, high) <= 0:  # the file does not say
        return 1, 1
    # OpenCV turns each frame by the rotation tag, but gives the shape of a pixel as it is stored.
    if capture.get(cv2.CAP_PROP_ORIENTATION_AUTO) and capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90:
        wide, high = high, wide
    return max(wide / high, 1), max(high / wide, 1)
