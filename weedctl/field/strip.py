"""Decisions along a row, cut into one raster for each photo's ground."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.control.steady import Wetted
from weedctl.events import Cell, Sighting
from weedctl.field.photos import PhotoFolder


class _Piece(NamedTuple):
    sighting: Sighting
    odo_mm: float
    half_mm: float


class Strip:
    """y is on the folder's axis, and rasters have the photos' own size."""

    def __init__(self, photos: PhotoFolder) -> None:
        self._photos = photos
        rows, columns = photos.shape
        self._x_mm = (np.arange(columns) + 0.5 - columns / 2) * photos.spec.mm_per_px
        self._behind_mm = (np.arange(rows) + 0.5 - rows / 2) * photos.spec.mm_per_px
        self._pieces: deque[_Piece] = deque()
        self._wetted: list[Wetted] = []

    def add_sighting(self, sighting: Sighting, odo_mm: float, decided_mm: float) -> None:
        """The frame's middle `decided_mm` is kept. Sightings come in driving order."""
        self._pieces.append(_Piece(sighting, odo_mm, decided_mm / 2))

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
        for sighting, odo_mm, half_mm in self._pieces:
            if abs(odo_mm - centre_mm) > half_mm + self._photos.length_mm / 2:
                continue
            y_mm = centre_mm - self._behind_mm - odo_mm
            own = np.abs(y_mm) <= half_mm
            rows = (sighting.front_mm - y_mm[own]) // sighting.cell_mm
            columns = (self._x_mm - sighting.left_mm) // sighting.cell_mm
            rimmed = np.pad(sighting.cells, 1, constant_values=Cell.UNSEEN)
            picked = rimmed.take(rows.astype(np.intp) + 1, axis=0, mode="clip")
            raster[own] = picked.take(columns.astype(np.intp) + 1, axis=1, mode="clip")
        return raster

    def spray(self, index: int) -> NDArray[np.bool_]:
        raster = np.zeros(self._photos.shape, np.bool_)
        centre_mm = self._photos.centre_mm(index)
        for x_mm, width_mm, start_mm, end_mm in self._wetted:
            top, bottom = self._behind_mm.searchsorted((centre_mm - end_mm, centre_mm - start_mm))
            left, right = self._x_mm.searchsorted((x_mm - width_mm / 2, x_mm + width_mm / 2))
            raster[top:bottom, left:right] = True
        return raster
