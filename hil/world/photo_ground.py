"""A folder's photos, laid down flat as the ground."""

import math
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from hil.field.soil import Texture, distance_bands, joined, shrunk
from hil.world.ground import Reflectance, View, scene_from_srgb
from hil.world.light import Light
from weedctl.offline.photos import PhotoFolder

_BANDS_KEPT = 24
_BESIDE_AHEAD = 3  # photos. Copies of a weed that stood side by side would be a row across the rig's own.


class PhotoGround:
    """Photo `i` is centred on x = 0, y = `centre_mm(i)`, and gives the ground within half an advance of there.

    A later stretch of the strip lies on each side as the next rows. Beyond its ends it is mirrored, so the row runs on.
    A photo's linear values are taken as reflectance, so a well exposed frame under an overcast sky shows the photo.
    Ground that no readable photo shows is black.
    """

    def __init__(self, folder: Path, steered_mm: float = 0.0) -> None:
        """The rig's middle is steered along x = `steered_mm`."""
        self._steered_mm = steered_mm
        self.photos = PhotoFolder(folder)
        spec = self.photos.spec
        self.length_mm = len(self.photos) * spec.advance_mm
        # A photo a little wider than a whole number of rows is trimmed; one narrower is filled out with its mirror.
        rows = max(1, math.ceil(self.photos.width_mm / spec.row_spacing_mm - 0.05))
        self._repeat_mm = rows * spec.row_spacing_mm
        self._decoded = lru_cache(_BANDS_KEPT)(self._decode)
        self._band = lru_cache(2 * _BANDS_KEPT)(self._shrunk_band)

    def centre_mm(self, index: int) -> float:
        return self.photos.centre_mm(index)

    def row_x_mm(self, y_mm: float) -> float:
        return self._steered_mm

    def row_heading_deg(self, y_mm: float) -> float:
        return 0.0

    def paint(self, view: View, light: Light) -> Reflectance:
        bands = distance_bands(view, self.photos.spec.mm_per_px)
        return joined([self._paint(view.band(rows), shrink) for rows, shrink in bands])

    def _paint(self, view: View, shrink: int) -> Reflectance:
        advance_mm, spare_mm = self.photos.spec.advance_mm, shrink * self.photos.spec.mm_per_px
        start_mm, end_mm = view.span_mm
        first, last = round((start_mm - spare_mm) / advance_mm), round((end_mm + spare_mm) / advance_mm)
        indices = range(last, first - 1, -1)
        strips = [np.vstack([self._band(index + ahead, shrink) for index in indices]) for ahead in (0, _BESIDE_AHEAD)]
        texture = Texture.of(np.hstack(strips), 2 * self._repeat_mm, len(indices) * advance_mm)
        return texture.paint(view, -self._repeat_mm / 2, (last + 0.5) * advance_mm)

    def _shrunk_band(self, index: int, shrink: int) -> Reflectance:
        laps, place = divmod(index, len(self.photos))
        if laps % 2:
            return shrunk(self._decoded(len(self.photos) - 1 - place), shrink)[::-1]
        return shrunk(self._decoded(place), shrink)

    def _decode(self, index: int) -> Reflectance:
        spec = self.photos.spec
        # A band is a whole number of texels each way, so the photo is resampled to keep its scale exact.
        size_px = np.array([self._repeat_mm, spec.advance_mm]) / spec.mm_per_px
        width, height = (max(1, round(side)) for side in size_px)
        photo = self.photos.read(index)
        if photo is None:
            return scene_from_srgb(np.zeros((height, width, 3), np.uint8))
        step = size_px / (width, height)
        corner = (np.array(photo.shape[1::-1]) - size_px + step - 1) / 2
        to_photo = np.column_stack([np.diag(step), corner])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        band = cv2.warpAffine(photo, to_photo, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
        unseen = max(0, round((height - photo.shape[0]) / 2))
        band[:unseen] = band[height - unseen :] = 0
        return scene_from_srgb(np.asarray(band, np.uint8))
