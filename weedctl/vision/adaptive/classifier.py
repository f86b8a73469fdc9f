"""Plants well clear of the row are weeds."""

import math

import cv2
import numpy as np

from weedctl.config.settings import Settings
from weedctl.events import Cell, Row
from weedctl.reasons import Reason
from weedctl.vision.view import CELL_MM, GroundView, Vegetation, Verdict


class AdaptiveClassifier:
    def __init__(self, settings: Settings) -> None:
        self.sensitivity = settings.vision.sensitivity
        self._spacing_mm = settings.crop.row_spacing_mm

    def classify(self, view: GroundView, vegetation: Vegetation, row: Row | None) -> Verdict:
        plant = vegetation.cover >= 3
        cells = np.where(view.seen, Cell.SOIL, Cell.UNSEEN).astype(np.uint8)
        if row is None:
            cells[plant] = Cell.DOUBT
            return Verdict(cells, None, unfit=Reason.NO_ROW)
        count, blobs = cv2.connectedComponents(cv2.dilate(plant.astype(np.uint8), np.ones((2, 2), np.uint8)))
        ys, xs = np.nonzero(plant)
        row_mm = row.offset_mm + math.tan(math.radians(row.heading_deg)) * (view.front_mm - (ys + 0.5) * CELL_MM)
        half_mm = self._spacing_mm / 2
        away_mm = np.abs((view.left_mm + (xs + 0.5) * CELL_MM - row_mm + half_mm) % self._spacing_mm - half_mm)
        in_row = np.bincount(blobs[plant], away_mm < 75, count) > 0
        cells[plant] = np.where(in_row[blobs[plant].astype(np.intp)], Cell.CROP, Cell.WEED)
        return Verdict(cells, row)
