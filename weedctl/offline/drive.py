"""The daemon's own perception and planner, driven over a folder of photos."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from weedctl.config.schema.settings import Settings
from weedctl.control.planning.shots import SteadyPass, Wetted
from weedctl.messages.perception import Cell, ClassifiedFrame, Frame, Trigger
from weedctl.messages.reasons import Reason
from weedctl.offline.photos import Framing, PhotoFolder, Photos, mostly_unusable
from weedctl.offline.species.model_file import build_perception

SPEED_M_S = 2.0
LEAST_WEED_MM2 = 200  # of cells, which is about 100 mm² of leaf
NO_PICTURE = {Reason.NO_FRAME, Reason.TOO_DARK, Reason.TOO_BRIGHT}
NO_ROW = {Reason.NO_ROW, Reason.SECOND_ROW, Reason.BARE_SOIL, Reason.SOLID_COVER}
ROWLESS_SHARE = 0.8
WORDS = {  # in place of those that speak to a driver
    Reason.NO_FRAME: "No usable picture shows this ground.",
    Reason.NO_ROW: "No crop row was found. Keep it in the middle, and for small seedlings take photos and not video. "
    "With no crop, use --method fallow.",
    Reason.SECOND_ROW: "A second line of plants runs beside the row. Check --width-mm, and set crop.row_spacing_mm "
    "or, for twin rows, crop.row_offsets_mm.",
}


@dataclass(frozen=True)
class PhotoResult:
    name: str
    photo: NDArray[np.uint8] | None
    cells: NDArray[np.uint8]
    spray: NDArray[np.bool_]
    note: str


class Drive:
    """Only the photos within reach of the current frame are held, however long the row."""

    def __init__(self, settings: Settings, photos: Photos) -> None:
        self._photos = photos
        self._framing = Framing(photos)
        rig = self._framing.rig(settings)
        self._method = rig.vision.method
        self._speed_m_s = min(max(SPEED_M_S, rig.speed.min_m_s), rig.speed.max_m_s)
        self._perception = build_perception(rig)
        self._planner = SteadyPass(rig, self._speed_m_s)
        self._raster = RowRaster(photos)
        self._frame_ms: list[float] = []
        self._weeds = WeedCount()
        self._pitch_mm, self._bar_mm = rig.nozzles.pitch_mm, rig.nozzles.count * rig.nozzles.pitch_mm
        self._shots = self._row_frames = self._wet_pixels = self._pixels = 0
        self._wet_mm2 = self._treated_mm2 = 0.0
        self.is_fallow = self._method == "fallow"
        self.notes: list[str] = []
        """What a person should be told about each photo."""
        self.left_dry: Counter[Reason] = Counter()
        self.held_back: Counter[Reason] = Counter()

    def results(self) -> Iterator[PhotoResult]:
        photos = self._photos
        self._perception.warm()
        waiting: deque[tuple[int, NDArray[np.uint8] | None]] = deque()
        for index, decoded in enumerate(self._framing.windows()):
            self.notes.append(self._decide(index, decoded))
            waiting.append((index, decoded[index]))
            while photos.centre_mm(index - waiting[0][0]) > photos.length_mm / 2:  # all its ground is decided
                yield self._result(*waiting.popleft())
        while waiting:
            yield self._result(*waiting.popleft())

    def figures(self) -> dict[str, Any]:
        """Once `results` has run out."""
        photos = self._photos
        p50, p99 = np.percentile(self._frame_ms or [0.0], (50, 99)).round(3).tolist()
        saved_pct = round(100 * max(1 - self._wet_mm2 / self._treated_mm2, 0), 1) if self._treated_mm2 else None
        return {
            "method": self._method,
            "speed_m_s": self._speed_m_s,
            "frames": len(photos),
            "length_m": round(photos.row_mm / 1000, 3),
            "shots": self._shots,
            "weeds_found": self._weeds.count,
            "ground_wetted_pct": round(100 * self._wet_pixels / max(self._pixels, 1), 2),
            "herbicide_saved_pct": saved_pct,
            "ms_per_frame_p50": p50,
            "ms_per_frame_p99": p99,
            "frames_left_dry": dict(self.left_dry),
            "frames_with_row_left_dry": dict(self.held_back),
            "unusable_photos": photos.problems,
            "remarks": self.remarks(),
        }

    def remarks(self) -> list[str]:
        photos = self._photos
        unusable = [
            f"Not used: {count} of {photos.taken} pictures. Each {problem}."
            for problem, count in (+photos.unusable).most_common(3)
        ]
        row_m = self._row_frames * photos.spec.advance_mm / 1000
        row = f"A drilled row shows along {row_m:g} m. Fallow would kill it, so a rig would stop and ask."
        return [*photos.remarks, *unusable, *([row] if row_m else [])]

    def failure(self) -> str | None:
        """Why most of the input could not be used, if so."""
        photos = self._photos
        if failure := mostly_unusable(photos.unusable, photos.taken):
            return failure
        dry = Counter({reason: count for reason, count in self.left_dry.items() if reason in NO_PICTURE | NO_ROW})
        # A row that comes and goes is a result. So is none at all, for whoever wrote a field.yaml to test just that.
        has_no_row = dry.total() >= ROWLESS_SHARE * len(photos) and not isinstance(photos, PhotoFolder)
        if not has_no_row and 2 * sum(dry[reason] for reason in NO_PICTURE) <= len(photos):
            return None
        reason = dry.most_common(1)[0][0]
        return f"{dry.total() / len(photos):.0%} of the row could not be used. {WORDS.get(reason, reason.words)}"

    def _decide(self, index: int, decoded: dict[int, NDArray[np.uint8] | None]) -> str:
        """Returns what a person should be told about this photo."""
        if decoded[index] is None:
            self.left_dry[Reason.NO_FRAME] += 1
            return f"Left dry: {self._photos.problem(index)}."
        odo_mm = self._photos.centre_mm(index)
        trigger = Trigger(index, False, odo_mm, self._speed_m_s)
        start_s = time.perf_counter()
        pixels, shown = self._framing.compose(index, decoded)
        frame = Frame("crop", trigger, round(odo_mm / self._speed_m_s * 1e6), "sRGB", pixels)
        classified = self._perception.classify_photo(frame, shown)
        wetted = self._planner.add(classified, odo_mm)
        self._frame_ms.append(1e3 * (time.perf_counter() - start_s))
        self._shots += len(wetted)
        self._raster.add_classified(classified, odo_mm, self._framing.decided_mm)
        self._raster.add_wetted(wetted)
        self._row_frames += classified.shows_row
        if classified.dry_reason:
            self.left_dry[classified.dry_reason] += 1
            return f"Left dry: {classified.dry_reason}."
        rows = np.abs(classified.front_mm - (np.arange(len(classified.cells)) + 0.5) * classified.cell_mm)
        own = classified.cells[rows <= self._framing.decided_mm / 2]
        self._weeds.add(own, classified.cell_mm)
        if classified.caution:  # a row that is kept dry saves nothing, as in the report of a job
            self.held_back[classified.caution] += 1
            return classified.caution.words
        seen_mm = np.count_nonzero(own != Cell.UNSEEN, axis=1) * classified.cell_mm
        self._treated_mm2 += float(np.minimum(seen_mm, self._bar_mm).sum()) * classified.cell_mm
        self._wet_mm2 += sum(min(shot.width_mm, self._pitch_mm) * (shot.end_mm - shot.start_mm) for shot in wetted)
        return ""

    def _result(self, index: int, photo: NDArray[np.uint8] | None) -> PhotoResult:
        self._raster.forget_before(index)
        spray = self._raster.spray(index)
        self._wet_pixels += int(np.count_nonzero(spray))
        if photo is not None and photo.shape[2] == 4:
            self._pixels += int(np.count_nonzero(photo[..., 3]))
            photo = np.ascontiguousarray(photo[..., :3])
        else:
            self._pixels += spray.size
        return PhotoResult(self._photos.names[index], photo, self._raster.cells(index), spray, self.notes[index])


class WeedCount:
    """Leaves within two cells of each other are one weed. One that reaches on from the piece before counts once."""

    def __init__(self) -> None:
        self.count = 0
        self._is_counted_ahead: NDArray[np.bool_] | None = None  # along the last piece's front edge

    def add(self, cells: NDArray[np.uint8], cell_mm: float) -> None:
        is_weed = cells == Cell.WEED
        count, found = cv2.connectedComponents(cv2.dilate(is_weed.view(np.uint8), np.ones((3, 3), np.uint8)))
        labels = np.asarray(found, np.intp)
        is_counted = np.bincount(labels[is_weed], minlength=count) * cell_mm**2 >= LEAST_WEED_MM2
        is_old = np.zeros(count, np.bool_)
        if self._is_counted_ahead is not None:
            is_old[labels[-1, self._is_counted_ahead]] = True
        is_old[0] = False
        self.count += int(np.count_nonzero(is_counted & ~is_old))
        self._is_counted_ahead = (is_counted | is_old)[labels[0]]


class _Piece(NamedTuple):
    classified: ClassifiedFrame
    odo_mm: float
    half_mm: float


class RowRaster:
    """Cuts the decisions along a row into one raster a photo, at the photo's size. y is on the folder's axis."""

    def __init__(self, photos: Photos) -> None:
        self._photos = photos
        rows, columns = photos.shape
        self._x_mm = (np.arange(columns) + 0.5 - columns / 2) * photos.spec.mm_per_px
        self._behind_mm = (np.arange(rows) + 0.5 - rows / 2) * photos.spec.mm_per_px
        self._pieces: deque[_Piece] = deque()
        self._wetted: list[Wetted] = []

    def add_classified(self, classified: ClassifiedFrame, odo_mm: float, decided_mm: float) -> None:
        """The frame's middle `decided_mm` is kept. Frames come in driving order."""
        self._pieces.append(_Piece(classified, odo_mm, decided_mm / 2))

    def add_wetted(self, wetted: Iterable[Wetted]) -> None:
        self._wetted += wetted

    def forget_before(self, index: int) -> None:
        """Frees what only earlier photos need."""
        rear_mm = self._photos.centre_mm(index) - self._photos.length_mm / 2
        while self._pieces and self._pieces[0].odo_mm + self._pieces[0].half_mm < rear_mm:
            self._pieces.popleft()
        self._wetted = [shot for shot in self._wetted if shot.end_mm > rear_mm]

    def cells(self, index: int) -> NDArray[np.uint8]:
        raster = np.full(self._photos.shape, Cell.UNSEEN, np.uint8)
        centre_mm = self._photos.centre_mm(index)
        for classified, odo_mm, half_mm in self._pieces:
            if abs(odo_mm - centre_mm) > half_mm + self._photos.length_mm / 2:
                continue
            y_mm = centre_mm - self._behind_mm - odo_mm
            own = np.abs(y_mm) <= half_mm
            rows = (classified.front_mm - y_mm[own]) // classified.cell_mm
            columns = (self._x_mm - classified.left_mm) // classified.cell_mm
            padded = np.pad(classified.cells, 1, constant_values=Cell.UNSEEN)
            picked = padded.take(rows.astype(np.intp) + 1, axis=0, mode="clip")
            raster[own] = picked.take(columns.astype(np.intp) + 1, axis=1, mode="clip")
        return raster

    def spray(self, index: int) -> NDArray[np.bool_]:
        raster = np.zeros(self._photos.shape, np.bool_)
        centre_mm = self._photos.centre_mm(index)
        for x_mm, width_mm, start_mm, end_mm in map(astuple, self._wetted):
            top, bottom = self._behind_mm.searchsorted((centre_mm - end_mm, centre_mm - start_mm))
            left, right = self._x_mm.searchsorted((x_mm - width_mm / 2, x_mm + width_mm / 2))
            raster[top:bottom, left:right] = True
        return raster
