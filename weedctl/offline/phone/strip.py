"""The ground of a walk as one straight strip, cut into the abutting photos that `classify` works on."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.config.schema.sprayer import Crop
from weedctl.errors import InputError, RunError
from weedctl.offline.phone.footage import Footage, Video
from weedctl.offline.phone.matching import Move, to_pixels
from weedctl.offline.phone.path import lay_out, sides
from weedctl.offline.phone.restoring import restored
from weedctl.offline.phone.separate import SeparatePhotos
from weedctl.offline.phone.walk import UNMATCHED, Walk
from weedctl.offline.photos import PhotoLayout, Photos, list_photos, mostly_unusable

MM_PER_PX = 1.0
PIECE_MM = 500
SHORTEST_PIECE_MM = 50  # a last piece with less ground than this is left off
LEAST_TRAVEL = 0.5  # of the picture's shorter side
NO_PICTURE = (90, 90, 90, 0)

Progress = Callable[[Footage], Iterable[NDArray[np.uint8] | None]]


def read_walk(source: Path, width_mm: float, crop: Crop, progress: Progress) -> Photos:
    """A video, or a folder of photos. Raises `RunError` if no ground can be followed in a video."""
    paths, ignored = list_photos(source) if source.is_dir() else ([], [])
    footage = Footage(paths) if paths else Video(source)
    walk = Walk(max(width_mm / MM_PER_PX, 540), footage.is_video)
    walk.follow(progress(footage))
    joins = sum(key.move is not None for key in walk.keys)
    if paths and 2 * joins < max(len(walk.keys) + walk.unusable[UNMATCHED], 1):
        walk.close()
        return SeparatePhotos(source, width_mm, crop)
    if not footage.count:
        raise InputError(f"{source} holds no frames that can be read.")
    moves = lay_out(walk.keys, footage.is_video) if joins else []
    if not moves or np.ptp([move.shift.imag for move in moves]) < LEAST_TRAVEL:
        walk.close()
        problem = mostly_unusable(footage.unusable + walk.unusable, footage.count)
        raise RunError(
            problem or f"the ground does not move in {source}. Walk along the row with the phone pointing down."
        )
    strip = Strip(walk, moves, width_mm, crop)
    strip.taken, strip.unusable = footage.count, footage.unusable + walk.unusable
    strip.note_ignored(ignored, paths)
    strip.problems = footage.problems
    return strip


class Strip(Photos):
    """Each spot is taken from the key picture whose middle was nearest, as that looks most nearly straight down."""

    def __init__(self, walk: Walk, moves: list[Move], width_mm: float, crop: Crop) -> None:
        super().__init__()
        self._walk, self._picture = walk, lru_cache(12)(self._with_alpha)
        across, along = np.array([sides(key, move.turn) for key, move in zip(walk.keys, moves, strict=True)]).T
        side_px = width_mm / MM_PER_PX / float(np.median(across))
        middles_px = side_px * np.array([move.shift.imag for move in moves])
        halves_px = side_px * along * np.abs([move.turn for move in moves]) / 2
        rear_px, front_px = float(np.max(middles_px + halves_px)), float(np.min(middles_px - halves_px))
        self.spec = PhotoLayout.under(crop, MM_PER_PX, PIECE_MM)
        self.shape = round(PIECE_MM / MM_PER_PX), round(width_mm / MM_PER_PX)
        # In the strip's pixels, whose rows count up from 0 at its rear edge, and so are all negative.
        to_strip = Move(side_px, complex((self.shape[1] - 1) / 2, -rear_px - 0.5))
        self._moves = [to_strip.after(move) for move in moves]
        self._middles_px, self._halves_px = middles_px - rear_px, halves_px
        self._ground_mm = (rear_px - front_px) * MM_PER_PX
        count = math.ceil((self._ground_mm - SHORTEST_PIECE_MM) / PIECE_MM)
        self.names = [f"{index:03}" for index in range(count)]
        if breaks := sum(key.move is None for key in walk.keys[1:]):
            self.remarks = [f"Places where the ground was lost from sight, so that the length is a guess: {breaks}."]

    @property
    def row_mm(self) -> float:
        return self._ground_mm

    def close(self) -> None:
        self._walk.close()

    def read(self, index: int) -> NDArray[np.uint8] | None:
        rows, columns = self.shape
        top_px = -(index + 1) * rows
        near = np.flatnonzero(np.abs(self._middles_px - top_px - rows / 2) < self._halves_px + rows / 2)
        piece, nearest_px = np.full((rows, columns, 4), NO_PICTURE, np.uint8), np.full(self.shape, np.inf, np.float32)
        for key in near.tolist():
            picture = self._picture(key)
            move = Move(1, -1j * top_px).after(self._moves[key]).after(to_pixels(picture.shape).undone())
            laid = np.asarray(cv2.warpAffine(picture, move.matrix(), (columns, rows), flags=cv2.INTER_CUBIC), np.uint8)
            away_px = np.abs(np.arange(rows, dtype=np.float32) + top_px - np.float32(self._middles_px[key]))[:, None]
            is_better = (laid[..., 3] == 255) & (away_px < nearest_px)
            cv2.copyTo(laid, is_better.view(np.uint8), piece)
            np.copyto(nearest_px, away_px, where=is_better)
        if self._walk.is_video:
            piece[..., :3] = restored(piece[..., :3], index)
        return piece if piece[..., 3].any() else None

    def _with_alpha(self, key: int) -> NDArray[np.uint8]:
        return np.asarray(cv2.cvtColor(self._walk.picture(self._walk.keys[key]), cv2.COLOR_BGR2BGRA), np.uint8)
