"""Photos of one row from above, in driving order, and the frames that are made of them."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from weedctl.config.loading.reader import read_file
from weedctl.config.schema.cameras import GreyBoard
from weedctl.config.schema.section import Section
from weedctl.config.schema.settings import Settings
from weedctl.config.schema.sprayer import Crop, RowOffsets
from weedctl.errors import InputError

SUFFIXES = {".jpg", ".jpeg", ".png"}
OTHER_PHOTO_SUFFIXES = {".heic", ".heif", ".avif", ".webp", ".dng", ".tif", ".tiff", ".bmp"}
SYSTEM_FILES = {"thumbs.db", "desktop.ini"}
SIDE_MM = (100, 4000)
SIZE_VOTERS = 7
SIZE_TOLERANCE = 0.03
SPEC_NAME = "field.yaml"
UNREADABLE = "cannot be read as a JPEG or PNG"

CONTEXT_MM = 250
GAP_PX = 1.5  # photos nearer than this abut: `mm_per_px` is rounded


class PhotoLayout(Section):
    """How the photos lie on the ground."""

    mm_per_px: float = Field(ge=0.05, le=10)
    """Ground covered by one pixel."""
    advance_mm: float = Field(ge=20, le=100_000)
    """Travel from one photo to the next."""
    row_spacing_mm: float = Field(ge=100, le=2000)
    """Distance between rows."""
    row_offsets_mm: RowOffsets = (0.0,)
    """The rows' places within one `row_spacing_mm`, to the right of the photos' middle."""

    @classmethod
    def under(cls, crop: Crop, mm_per_px: float, advance_mm: float) -> "PhotoLayout":
        """For photos that come with no `field.yaml`, whose rows are those of the settings."""
        return cls.model_construct(
            mm_per_px=mm_per_px,
            advance_mm=advance_mm,
            row_spacing_mm=crop.row_spacing_mm,
            row_offsets_mm=crop.row_offsets_mm,
        )


class Photos:
    """Photo `i` is centred at `i * spec.advance_mm`, with its top forward. Photos are made only when asked for."""

    spec: PhotoLayout
    shape: tuple[int, int]
    names: list[str]

    def __init__(self) -> None:
        self.ignored: list[Path] = []
        self.problems: dict[str, str] = {}
        """By file name, why `read` gave nothing."""
        self.taken = 0
        """How many pictures the user gave."""
        self.unusable: Counter[str] = Counter()
        """How many of those could not be used, by what is wrong with each."""
        self.remarks: list[str] = []

    def __len__(self) -> int:
        return len(self.names)

    @property
    def length_mm(self) -> float:
        return self.shape[0] * self.spec.mm_per_px

    @property
    def width_mm(self) -> float:
        return self.shape[1] * self.spec.mm_per_px

    @property
    def row_mm(self) -> float:
        """The length of row that the photos stand for."""
        return len(self) * self.spec.advance_mm

    def centre_mm(self, index: int) -> float:
        return index * self.spec.advance_mm

    def read(self, index: int) -> NDArray[np.uint8] | None:
        """8-bit sRGB in B, G, R order, or None if it cannot be used. A fourth channel is 0 off the picture."""
        raise NotImplementedError

    def note_ignored(self, ignored: list[Path], used: list[Path]) -> None:
        """A photo in another format is one that could not be used, unless it was saved as a JPEG or PNG too."""
        others = {path.stem for path in ignored if path.suffix.lower() in OTHER_PHOTO_SUFFIXES}
        count = len(others - {path.stem for path in used})
        self.ignored, self.taken = ignored, self.taken + count
        self.unusable["is in another format, and must be saved as JPEG"] += count

    def problem(self, index: int) -> str:
        """Why `read` gave nothing."""
        return "no picture shows this ground"

    def close(self) -> None:
        pass


class PhotoFiles(Photos):
    """Each file of a folder is one photo."""

    is_any_size = False  # if so, each covers the same ground, whatever its pixels and whichever way up it was saved

    def __init__(self, frames: Path) -> None:
        super().__init__()
        self._frames = frames
        self.paths, ignored = list_photos(frames)
        self.names, self.taken = [path.stem for path in self.paths], len(self.paths)
        self.note_ignored(ignored, self.paths)
        self.shape = self._saved_shape = self._usual_shape()

    def check_sides(self, scale: str) -> None:
        if not all(SIDE_MM[0] <= side_mm <= SIDE_MM[1] for side_mm in (self.length_mm, self.width_mm)):
            raise InputError(
                f"{scale}, a photo of {_pixels(self.shape)} covers "
                f"{self.width_mm:.0f} × {self.length_mm:.0f} mm. Each side must be {SIDE_MM[0]} to {SIDE_MM[1]} mm."
            )

    def read(self, index: int) -> NDArray[np.uint8] | None:
        path = self.paths[index]
        if (photo := self._decode(path)) is None:
            self._refuse(path, UNREADABLE)
            return None
        if photo.shape[:2] == self.shape:
            return photo
        for turned in (photo, np.rot90(photo))[: 2 if self.is_any_size else 1]:
            scales = np.divide(turned.shape[:2], self.shape)
            if np.abs(scales / (scales.mean() if self.is_any_size else 1) - 1).max() <= SIZE_TOLERANCE:
                return np.asarray(cv2.resize(turned, self.shape[::-1], interpolation=cv2.INTER_AREA), np.uint8)
        self._refuse(path, f"is {_pixels(photo.shape)}, where the others are {_pixels(self._saved_shape)}")
        return None

    def problem(self, index: int) -> str:
        return f"the photo {self.problems[self.paths[index].name]}"

    def _decode(self, path: Path) -> NDArray[np.uint8] | None:
        return decode_photo(path)

    def _refuse(self, path: Path, problem: str) -> None:
        self.unusable[problem] += path.name not in self.problems
        self.problems[path.name] = problem

    def _usual_shape(self) -> tuple[int, int]:
        """By a vote of a few photos from all along the row, because the first may be the odd one."""
        stride = max(1, len(self) // SIZE_VOTERS)
        votes: Counter[tuple[int, int]] = Counter()
        for index in sorted(range(len(self)), key=lambda index: index % stride):
            if (photo := decode_photo(self.paths[index])) is not None:
                votes[photo.shape[0], photo.shape[1]] += 1
            if votes.total() == SIZE_VOTERS:
                break
        if not votes:
            raise InputError(f"{self._frames}: none of its {len(self)} photos can be read as a JPEG or PNG.")
        return votes.most_common(1)[0][0]


class PhotoFolder(PhotoFiles):
    """Holds `field.yaml` and `frames/`."""

    def __init__(self, folder: Path) -> None:
        spec_path, frames = folder / SPEC_NAME, folder / "frames"
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the one that holds field.yaml and frames/.")
        if not spec_path.is_file():
            raise InputError(f"{spec_path} is missing. It must give mm_per_px, advance_mm and row_spacing_mm.")
        if not frames.is_dir():
            raise InputError(f"{frames} is missing. Put the photos there, named in driving order.")
        self.spec = read_file(spec_path, PhotoLayout)
        super().__init__(frames)
        self.check_sides(f"{spec_path}: with mm_per_px: {self.spec.mm_per_px:g}")


def mostly_unusable(unusable: Counter[str], taken: int) -> str | None:
    """Says so, with the commonest cause, if more than half of the pictures could not be used."""
    if 2 * unusable.total() <= taken:
        return None
    return f"{unusable.total()} of {taken} pictures could not be used. The usual one {unusable.most_common(1)[0][0]}."


def list_photos(folder: Path) -> tuple[list[Path], list[Path]]:
    """The photos in natural order (2 before 10), and the other entries that a person may have meant as photos."""
    visible = [path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in SYSTEM_FILES]
    photos: dict[str, Path] = {}
    others = []
    for path in sorted(visible, key=_natural_key):
        if path.suffix.lower() not in SUFFIXES or path.is_dir():
            others.append(path)
        elif (twin := photos.setdefault(path.stem.casefold(), path)) != path:
            raise InputError(f"{folder}: {twin.name} and {path.name} have the same name. Remove or rename one.")
    if not photos:
        found = f", but {others[0].name}. Give a video by its own name, and save other photos as JPEG" if others else ""
        raise InputError(f"{folder} holds no JPEG or PNG photos{found}.")
    return list(photos.values()), others


def decode_photo(path: Path) -> NDArray[np.uint8] | None:
    """Any depth or number of channels becomes 8-bit B, G, R, turned as the photo's EXIF tag says."""
    try:
        photo = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except (OSError, cv2.error):
        return None
    return None if photo is None else np.asarray(photo, np.uint8)


def _natural_key(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _pixels(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} × {shape[0]} pixels"


class Framing:
    """Makes a frame of each photo: the ground to decide, with context from its neighbours before and behind."""

    def __init__(self, photos: Photos) -> None:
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
            "crop": {
                "row_spacing_mm": spec.row_spacing_mm,
                "row_offsets_mm": spec.row_offsets_mm,
                "canopy_height_mm": 0.0,
            },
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
        """The frame centred on a readable photo, and where it holds a picture: by pixel, or in one column by row."""
        frame, shown_rows = self._stack(index, decoded)
        if frame.shape[2] == 3:
            return frame, shown_rows[:, None]
        return np.ascontiguousarray(frame[..., :3]), frame[..., 3] > 0

    def _stack(
        self, index: int, decoded: Mapping[int, NDArray[np.uint8] | None]
    ) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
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
