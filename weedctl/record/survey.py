"""The few figures of a frame that the report needs, so that they outlast its classified ground."""

import math

import numpy as np

from weedctl.config.settings import Settings
from weedctl.events import Cell, Sighting
from weedctl.record.format import Survey


def survey(settings: Settings, sighting: Sighting, odo_mm: float, board_level: float | None) -> Survey:
    """`odo_mm` is the reading at its trigger. Unfit ground counts as unseen."""
    half_mm, cell_mm = settings.wheel.trigger_every_mm / 2, sighting.cell_mm
    top, bottom = (max(0, round((sighting.front_mm - y_mm) / cell_mm)) for y_mm in (half_mm, -half_mm))
    seen = 0 if sighting.unfit else int(np.count_nonzero(sighting.cells[top:bottom] != Cell.UNSEEN.value))
    row = sighting.row
    return Survey(
        odo_mm=round(odo_mm + settings.nozzles.behind_camera_mm),
        ground_m2=round(seen * cell_mm**2 / 1e6, 3),
        weeds=_weeds(sighting, top, bottom) if seen else 0,
        row_width_mm=round(row.width_mm) if row and row.width_mm else None,
        board_level=None if board_level is None else round(board_level, 1),
        feature_means={
            name: (_short(crop), _short(weed), _short(spread))
            for name, (crop, weed, spread) in sighting.feature_means.items()
            if math.isfinite(crop + weed + spread)
        },
    )


def _weeds(sighting: Sighting, top: int, bottom: int) -> int:
    """Patches of weed cells with their middles in these rows. Not every method lists its plants."""
    import cv2  # not until the rig moves: it is a third of the side process's memory

    middles = cv2.connectedComponentsWithStats((sighting.cells == Cell.WEED.value).view(np.uint8))[3][1:, 1]
    return int(np.count_nonzero((middles >= top) & (middles < bottom)))


def _short(value: float) -> float:
    return float(f"{value:.4g}")
