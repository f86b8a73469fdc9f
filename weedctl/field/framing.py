"""Frames for Perception from a folder's photos: the ground to decide, with context before and behind it."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from weedctl.config.cameras import GreyBoard
from weedctl.config.settings import Settings
from weedctl.field.photos import PhotoFolder

CONTEXT_MM = 250
GAP_PX = 1.5  # photos nearer than this abut: `mm_per_px` is rounded


class Framing:
    """A photo that overlaps its neighbours by less than the context borrows the rest from them."""

    def __init__(self, photos: PhotoFolder) -> None:
        self._photos, spec = photos, photos.spec
        self._advance_px = spec.advance_mm / spec.mm_per_px
        has_gaps = self._advance_px > photos.shape[0] + GAP_PX
        self.decided_mm = photos.length_mm if has_gaps else spec.advance_mm
        """How much of each photo's middle is decided from its frame."""
        self._added_px = round(((self.decided_mm - photos.length_mm) / 2 + CONTEXT_MM) / spec.mm_per_px)
        self._rows = photos.shape[0] + 2 * self._added_px
        self.neighbours = 0 if has_gaps else max(0, math.ceil(self._added_px / self._advance_px))
        """How many photos on each side a frame draws on."""

    def rig(self, settings: Settings) -> Settings:
        """The rig that would have taken these frames. Photos are flat maps, with no grey board and no row camera."""
        spec, camera = self._photos.spec, settings.crop_camera
        changes: dict[str, dict[str, object]] = {
            "crop": {"row_spacing_mm": spec.row_spacing_mm, "canopy_height_mm": 0.0},
            "wheel": {"trigger_every_mm": self.decided_mm},
            "row_camera": {"enabled": False},
            "crop_camera": {
                "along_px": self._rows,
                "across_px": self._photos.shape[1],
                **dict.fromkeys(("turn_deg", "distortion", "twist_deg", "tilt_ahead_deg", "tilt_right_deg"), 0),
                "focal_length_px": camera.height_mm / spec.mm_per_px,
                "grey_board": GreyBoard(enabled=False),
            },
        }
        return settings.model_copy(
            update={name: getattr(settings, name).model_copy(update=change) for name, change in changes.items()}
        )

    def windows(self) -> Iterator[dict[int, NDArray[np.uint8] | None]]:
        """For each photo in turn, it and the neighbours that its frame draws on, by index. Each is decoded once."""
        photos, neighbours = self._photos, self.neighbours
        decoded = {index: photos.read(index) for index in range(min(neighbours, len(photos)))}
        for index in range(len(photos)):
            if index + neighbours < len(photos):
                decoded[index + neighbours] = photos.read(index + neighbours)
            yield decoded
            decoded.pop(index - neighbours, None)

    def compose(
        self, index: int, decoded: Mapping[int, NDArray[np.uint8] | None]
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        """The frame centred on a readable photo, and which of its rows hold a picture."""
        own = decoded[index]
        assert own is not None
        if self._added_px <= 0:
            return own[-self._added_px : -self._added_px + self._rows], np.ones(self._rows, np.bool_)
        frame, shown = np.zeros((self._rows, *own.shape[1:]), np.uint8), np.zeros(self._rows, np.bool_)
        for step in sorted(range(-self.neighbours, self.neighbours + 1), key=abs, reverse=True):  # nearest on top
            if (photo := decoded.get(index + step)) is not None:
                top = self._added_px - round(step * min(self._advance_px, len(own)))
                first = min(max(top, 0), self._rows)
                last = max(min(top + len(own), self._rows), first)
                frame[first:last], shown[first:last] = photo[first - top : last - top], True
        return frame, shown
