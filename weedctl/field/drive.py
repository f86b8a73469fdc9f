"""The daemon's own perception and planner, driven over a folder of photos."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from weedctl.config.settings import Settings
from weedctl.control.steady import SteadyPass
from weedctl.events import Frame, Trigger
from weedctl.field.framing import Framing
from weedctl.field.photos import PhotoFolder
from weedctl.field.strip import Strip
from weedctl.reasons import WORDS, Reason
from weedctl.species.loading import build_perception

SPEED_M_S = 2.0


@dataclass(frozen=True)
class PhotoResult:
    name: str
    photo: NDArray[np.uint8] | None
    cells: NDArray[np.uint8]
    spray: NDArray[np.bool_]
    note: str


class Drive:
    """Only the photos within reach of the frame in hand are held, however long the row."""

    def __init__(self, settings: Settings, photos: PhotoFolder) -> None:
        self._photos = photos
        self._framing = Framing(photos)
        rig = self._framing.rig(settings)
        self._method = rig.vision.method
        self._speed_m_s = min(max(SPEED_M_S, rig.speed.min_m_s), rig.speed.max_m_s)
        self._perception = build_perception(rig, as_published=True)
        self._planner = SteadyPass(rig, self._speed_m_s)
        self._strip = Strip(photos)
        self._frame_ms: list[float] = []
        self._shots = self._wet_pixels = 0
        self.left_dry: Counter[Reason] = Counter()
        self._held_back: Counter[Reason] = Counter()

    def results(self) -> Iterator[PhotoResult]:
        photos = self._photos
        self._perception.warm()
        waiting: deque[tuple[int, NDArray[np.uint8] | None, str]] = deque()
        for index, decoded in enumerate(self._framing.windows()):
            waiting.append((index, decoded[index], self._decide(index, decoded)))
            while photos.centre_mm(index - waiting[0][0]) > photos.length_mm / 2:  # all its ground is decided
                yield self._result(*waiting.popleft())
        while waiting:
            yield self._result(*waiting.popleft())

    def figures(self) -> dict[str, object]:
        """Once `results` has run out."""
        photos = self._photos
        p50, p99 = np.percentile(self._frame_ms, (50, 99)).round(3).tolist()
        return {
            "method": self._method,
            "speed_m_s": self._speed_m_s,
            "frames": len(photos),
            "length_m": round(len(photos) * photos.spec.advance_mm / 1000, 3),
            "shots": self._shots,
            "ground_wetted_pct": round(100 * self._wet_pixels / (len(photos) * photos.shape[0] * photos.shape[1]), 2),
            "ms_per_frame_p50": p50,
            "ms_per_frame_p99": p99,
            "frames_left_dry": dict(self.left_dry),
            "frames_with_row_left_dry": dict(self._held_back),
            "unusable_photos": photos.problems,
        }

    def _decide(self, index: int, decoded: dict[int, NDArray[np.uint8] | None]) -> str:
        """Returns what a person should be told about this photo."""
        if decoded[index] is None:
            self.left_dry[Reason.NO_FRAME] += 1
            return f"Left dry: the photo {self._photos.problems[self._photos.paths[index].name]}."
        odo_mm = self._photos.centre_mm(index)
        trigger = Trigger(index, False, odo_mm, self._speed_m_s)
        start_s = time.perf_counter()
        pixels, shown_rows = self._framing.compose(index, decoded)
        frame = Frame("crop", trigger, round(odo_mm / self._speed_m_s * 1e6), "sRGB", pixels)
        sighting = self._perception.sight_photo(frame, shown_rows)
        wetted = self._planner.add(sighting, odo_mm)
        self._frame_ms.append(1e3 * (time.perf_counter() - start_s))
        self._shots += len(wetted)
        self._strip.add_sighting(sighting, odo_mm, self._framing.decided_mm)
        self._strip.add_wetted(wetted)
        if sighting.unfit:
            self.left_dry[sighting.unfit] += 1
            return f"Left dry: {sighting.unfit}."
        if sighting.caution:
            self._held_back[sighting.caution] += 1
            return WORDS[sighting.caution]
        return ""

    def _result(self, index: int, photo: NDArray[np.uint8] | None, note: str) -> PhotoResult:
        self._strip.forget_before(index)
        spray = self._strip.spray(index)
        self._wet_pixels += int(np.count_nonzero(spray))
        return PhotoResult(self._photos.names[index], photo, self._strip.cells(index), spray, note)
