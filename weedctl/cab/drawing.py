"""Turns a camera's frame, and what was decided about it, into a JPEG."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl import palette
from weedctl.cab.pictures import Mark
from weedctl.config.settings import Settings
from weedctl.events import Cell, Frame, Row, Sighting
from weedctl.vision.overlay import draw_overlay
from weedctl.vision.row_lens import to_picture_px

Image = NDArray[np.uint8]
Floats = NDArray[np.float64]

WIDTH_PX = 560
CLOSE_UP_MM, CLOSE_UP_PX = 240.0, 320
ROW_AHEAD_MM = np.linspace(300, 2500, 12)
QUALITY = 75
TO_BGR = {
    "BayerRG8": cv2.COLOR_BayerRGGB2BGR,
    "BayerGR8": cv2.COLOR_BayerGRBG2BGR,
    "BayerGB8": cv2.COLOR_BayerGBRG2BGR,
    "BayerBG8": cv2.COLOR_BayerBGGR2BGR,
    "RGB8": cv2.COLOR_RGB2BGR,
}
GAMMA = np.rint(255 * np.linspace(0, 1, 256) ** (1 / 2.2)).astype(np.uint8)


class Artist:
    def __init__(self, settings: Settings) -> None:
        cv2.setNumThreads(1)
        self._settings = settings
        camera = self._camera = settings.crop_camera
        self._mm_per_px = (camera.height_mm - settings.crop.canopy_height_mm / 2) / camera.focal_length_px

    def ground(self, frame: Frame, sighting: Sighting | None, marks: list[Mark]) -> bytes:
        """The middle of a crop frame, with its plants, its row and its shots."""
        width_mm = self._camera.across_px * self._mm_per_px
        window = Window((0.0, 0.0), width_mm / WIDTH_PX, (WIDTH_PX, WIDTH_PX * 3 // 4))
        picture = self._sample(frame, window)
        if sighting is None:
            return _jpeg(picture)
        x_mm, y_mm = window.grid_mm()
        columns, rows = (x_mm - sighting.left_mm) / sighting.cell_mm, (sighting.front_mm - y_mm) / sighting.cell_mm
        cells = sighting.cells.take(rows.astype(int), 0, mode="clip").take(columns.astype(int), 1, mode="clip")
        if sighting.row:
            for line_mm in self._row_lines(sighting.row, y_mm[[0, -1]]):
                _line(picture, *window.to_px(line_mm, y_mm[[0, -1]]))
        return _jpeg(draw_overlay(picture, cells, self._spray(window, marks)))

    def close_up(self, frame: Frame, marks: list[Mark], centre_mm: tuple[float, float]) -> bytes:
        """Untinted: the operator is to judge the plant, not the rig's opinion of it."""
        window = Window(centre_mm, CLOSE_UP_MM / CLOSE_UP_PX, (CLOSE_UP_PX, CLOSE_UP_PX))
        spray = self._spray(window, marks)
        return _jpeg(draw_overlay(self._sample(frame, window), np.full_like(spray, Cell.SOIL), spray))

    def whole(self, frame: Frame) -> bytes:
        """A crop frame with the box in which the grey board must lie."""
        upright = self._upright(frame)
        scale = WIDTH_PX / upright.shape[1]
        picture = np.asarray(cv2.resize(upright, None, fx=scale, fy=scale), np.uint8)
        box = self._camera.grey_board
        if box.enabled:
            columns = box.left_px + box.width_px * np.array([0.0, 1, 1, 0, 0])
            _line(picture, scale * columns, scale * (box.top_px + box.height_px * np.array([0.0, 0, 1, 1, 0])))
        return _jpeg(picture)

    def rows(self, frame: Frame, row: Row | None) -> bytes:
        developed = _develop(frame)
        scale = WIDTH_PX / developed.shape[1]
        picture = np.asarray(cv2.resize(developed, None, fx=scale, fy=scale), np.uint8)
        for line_mm in self._row_lines(row, ROW_AHEAD_MM) if row else ():
            columns, rows = to_picture_px(self._settings.row_camera, line_mm, ROW_AHEAD_MM)
            _line(picture, scale * columns, scale * rows)
        return _jpeg(picture)

    def _row_lines(self, row: Row, y_mm: Floats) -> list[Floats]:
        x_mm = row.offset_mm + y_mm * math.tan(math.radians(row.heading_deg))
        spacing_mm = self._settings.crop.row_spacing_mm
        beside = max(1, int(self._camera.across_px * self._mm_per_px / 2 / spacing_mm))
        return [x_mm + place * spacing_mm for place in range(-beside, beside + 1)]

    def _upright(self, frame: Frame) -> Image:
        return np.ascontiguousarray(np.rot90(_develop(frame), -self._camera.turn_deg // 90))

    def _sample(self, frame: Frame, window: "Window") -> Image:
        x_mm, y_mm = np.meshgrid(*window.grid_mm())
        columns = self._camera.across_px / 2 + x_mm / self._mm_per_px
        rows = self._camera.along_px / 2 - y_mm / self._mm_per_px
        maps = np.dstack([columns, rows]).astype(np.float32) - 0.5  # OpenCV counts from the first pixel's centre
        return np.asarray(cv2.remap(self._upright(frame), maps[..., 0], maps[..., 1], cv2.INTER_LINEAR), np.uint8)

    def _spray(self, window: "Window", marks: list[Mark]) -> Image:
        spray = np.zeros(window.size_px[::-1], np.uint8)
        sides_mm = np.array([-0.5, 0.5]) * self._settings.nozzles.jet_across_mm
        for mark in marks:
            corners = np.rint(window.to_px(mark.x_mm + sides_mm, np.array([mark.start_mm, mark.end_mm]))).astype(int)
            cv2.rectangle(spray, corners[:, 0].tolist(), corners[:, 1].tolist(), (1,), cv2.FILLED)
        return spray


class Window:
    """A rectangle of a frame's ground, as a picture with forward at the top."""

    def __init__(self, centre_mm: tuple[float, float], mm_per_px: float, size_px: tuple[int, int]) -> None:
        self.size_px, self._mm_per_px = size_px, mm_per_px
        self._left_mm = centre_mm[0] - mm_per_px * size_px[0] / 2
        self._front_mm = centre_mm[1] + mm_per_px * size_px[1] / 2

    def grid_mm(self) -> tuple[Floats, Floats]:
        """x of each column and y of each row."""
        across_mm, down_mm = ((np.arange(count) + 0.5) * self._mm_per_px for count in self.size_px)
        return self._left_mm + across_mm, self._front_mm - down_mm

    def to_px(self, x_mm: Floats, y_mm: Floats) -> tuple[Floats, Floats]:
        return (x_mm - self._left_mm) / self._mm_per_px, (self._front_mm - y_mm) / self._mm_per_px


def _develop(frame: Frame) -> Image:
    bgr = cv2.cvtColor(frame.pixels, TO_BGR[frame.pixel_format]) if frame.pixel_format in TO_BGR else frame.pixels
    return np.asarray(bgr if frame.pixel_format == "sRGB" else cv2.LUT(bgr, GAMMA), np.uint8)


def _line(picture: Image, columns: Floats, rows: Floats) -> None:
    points = np.column_stack([columns, rows])
    points = np.rint(points[(np.abs(points) < 30_000).all(axis=1)]).astype(np.int32)
    for colour, thickness in (((0, 0, 0), 4), (palette.ROW.bgr, 2)):
        cv2.polylines(picture, [points], False, colour, thickness, cv2.LINE_AA)


def _jpeg(picture: Image) -> bytes:
    return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()
