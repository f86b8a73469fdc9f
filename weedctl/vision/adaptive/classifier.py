"""Looks and position, summed as log odds. Position alone chooses the samples from which looks are learned."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from weedctl.config.settings import Settings
from weedctl.config.vision import Sensitivity
from weedctl.events import Cell, Plant, Row
from weedctl.reasons import Reason
from weedctl.vision.adaptive.appearance import Appearance
from weedctl.vision.adaptive.clusters import Clusters, pool
from weedctl.vision.adaptive.features import describe
from weedctl.vision.adaptive.parts import Parts, find_parts
from weedctl.vision.adaptive.position import Position, Setting, locate
from weedctl.vision.adaptive.stand import Stand
from weedctl.vision.row_track import off_row_mm
from weedctl.vision.view import CELL_MM, GroundView, Vegetation, Verdict

WEED_ODDS: dict[Sensitivity, float] = {"careful": 3.5, "normal": 1.5, "eager": 0.0}
"""A part is sprayed when its log odds of being weed pass this."""
LEAST_WEED_MM2 = 80.0
SPECK_MM2 = 40.0  # a blob smaller than this is not protected, unless the crop itself is tiny

SCATTER_MM = 11.0  # of roots about the row's line
DOUBT_SCATTER_MM, DOUBT_REACH_MM = 44.0, 60.0  # added for a row of no confidence
USUAL_MM2, MOST_MM2, BY_AREA = 1000.0, 8000.0, 0.12  # looking like a weed means more in a large cluster
# The row's own plants should look like crop by these log odds. Any shortfall is made up for every part.
ROW_LOOKS, ROW_QUANTILE, MOST_LIFT = 4.0, 0.7, 4.0

ON_ROW_MM = 33.0  # a cluster centred this near the line is a crop sample
LEAST_PLANT_MM2 = 100.0
BLOB_CLEAR, PART_CLEAR = 0.6, 0.9  # shares of the reach that a weed sample keeps from the line
OUT_OF_PLACE = -2.0  # position odds below this make a weed sample too
LARGE_PLANT_MM2 = 5000.0  # no plant weighs more than this, or one thistle would become the crop
LEARN_AHEAD_MM, VIEW_EDGE_MM = 200.0, 40.0
LEAST_TRUST = 0.3
MOST_EXPLAINED = 24


class _Judgement(NamedTuple):
    clusters: Clusters
    position: Position
    on_row: NDArray[np.bool_]
    weights: NDArray[np.float32]  # as samples; one is 100 mm² of a small plant


class AdaptiveClassifier:
    def __init__(self, settings: Settings) -> None:
        self.sensitivity = settings.vision.sensitivity
        self._spacing_mm = settings.crop.row_spacing_mm
        self._appearance, self._stand = Appearance(), Stand(settings)
        self._has_learned = False

    def classify(self, view: GroundView, vegetation: Vegetation, row: Row | None) -> Verdict:
        parts = find_parts(view, vegetation)
        cells = ~view.seen * np.uint8(Cell.UNSEEN)
        if row is None:
            cells.ravel()[parts.cells] = Cell.DOUBT
            return Verdict(cells, None, Reason.NO_ROW)
        features = describe(view, vegetation, parts)
        off_mm = off_row_mm(row, self._spacing_mm, parts.x_mm, parts.y_mm)
        # The view is learned from before it is decided, so that a change of light is met at once.
        self._learn(view, parts, features, off_mm, self._judge(view, row, parts, features, off_mm))
        judgement = self._judge(view, row, parts, features, off_mm)
        verdicts = self._decide(parts, judgement)
        cells.ravel()[parts.cells] = verdicts[parts.part_of]
        caution = None
        if self._appearance.trust < LEAST_TRUST:
            caution = Reason.NO_WEEDS if self._appearance.lacks_weeds else Reason.LEARNING
        return Verdict(
            cells,
            Row(row.offset_mm, row.heading_deg, row.confidence, 2 * self._stand.reach_mm),
            caution=caution,
            plants=_explain(view, parts, judgement, verdicts),
            feature_means=self._appearance.feature_means(),
        )

    def _judge(
        self, view: GroundView, row: Row, parts: Parts, features: NDArray[np.float32], off_mm: NDArray[np.float32]
    ) -> _Judgement:
        doubt = 1 - row.confidence
        setting = Setting(
            self._stand.reach_mm + doubt * DOUBT_REACH_MM,
            SCATTER_MM + doubt * DOUBT_SCATTER_MM,
            self._stand.clean_odds,
            float(view.left_mm),
            view.left_mm + view.seen.shape[1] * CELL_MM,
        )
        clusters = pool(parts, self._appearance.crop_odds(features), off_mm, setting.reach_mm)
        on_row = (np.abs(clusters.off_row_mm) < ON_ROW_MM) & (
            clusters.blob_mm2 > min(LEAST_PLANT_MM2, setting.reach_mm)
        )
        weights = parts.area_mm2 / (100 + clusters.crowd_mm2 * (100 / LARGE_PLANT_MM2))
        looks = clusters.looks
        looks += _shortfall(looks[on_row], weights[on_row])
        looks *= np.where(looks < 0, (np.minimum(clusters.area_mm2, MOST_MM2) / USUAL_MM2) ** BY_AREA, 1)
        return _Judgement(clusters, locate(parts, clusters, off_mm, setting), on_row, weights)

    def _learn(
        self,
        view: GroundView,
        parts: Parts,
        features: NDArray[np.float32],
        off_mm: NDArray[np.float32],
        judgement: _Judgement,
    ) -> None:
        clusters, position, on_row, weights = judgement
        ahead_mm = min(max(view.front_mm - view.fresh_mm - VIEW_EDGE_MM, 0), LEARN_AHEAD_MM)
        is_new = np.abs(parts.y_mm - ahead_mm) <= view.fresh_mm if self._has_learned else np.ones(len(off_mm), np.bool_)
        self._has_learned = True
        reach_mm = self._stand.reach_mm
        clear = is_new & (clusters.blob_gap_mm > BLOB_CLEAR * reach_mm) & (np.abs(off_mm) > PART_CLEAR * reach_mm)
        clear &= position.attached < self._stand.clean_odds - 1
        usable = is_new & (parts.area_mm2 > self._speck_mm2)
        weeds = usable & ~on_row & (clear | (position.odds < OUT_OF_PLACE))
        self._appearance.learn(features, weights, usable & on_row, weeds, 2 * view.fresh_mm)
        is_crop = clusters.looks + np.maximum(position.rooted, position.attached) > 0
        is_crop &= clusters.blob_mm2 > min(LEAST_PLANT_MM2, reach_mm)
        self._stand.learn(view, parts, off_mm, is_crop, float(parts.area_mm2[clear].sum()))

    @property
    def _speck_mm2(self) -> float:
        return min(SPECK_MM2, self._stand.reach_mm**2 / 50)

    def _decide(self, parts: Parts, judgement: _Judgement) -> NDArray[np.uint8]:
        odds = judgement.clusters.looks + judgement.position.odds
        is_weed = odds < -WEED_ODDS[self.sensitivity]
        weed_mm2 = np.bincount(parts.blob, parts.area_mm2 * is_weed, len(odds))[parts.blob]
        verdicts = np.where(odds > 0, np.uint8(Cell.CROP), np.uint8(Cell.DOUBT))
        verdicts[is_weed | (judgement.clusters.blob_mm2 < self._speck_mm2)] = Cell.SOIL.value
        verdicts[is_weed & (weed_mm2 >= LEAST_WEED_MM2)] = Cell.WEED.value
        return verdicts


def _shortfall(looks: NDArray[np.float32], weights: NDArray[np.float32]) -> float:
    """Looks fail when nothing is learned yet, when the light changes, and when crop and weed are alike."""
    if len(looks) == 0:
        return 0.0
    order = looks.argsort()
    running = weights[order].cumsum()
    usual = float(looks[order[running.searchsorted(ROW_QUANTILE * running[-1])]])
    return min(max(ROW_LOOKS - usual, 0), MOST_LIFT)


def _explain(view: GroundView, parts: Parts, judgement: _Judgement, verdicts: NDArray[np.uint8]) -> tuple[Plant, ...]:
    """The parts of a blob that share a verdict are one plant, and the largest of them speaks for it."""
    clusters, position = judgement.clusters, judgement.position
    shown = np.flatnonzero((verdicts != Cell.SOIL.value) & (np.abs(parts.y_mm) <= view.fresh_mm + VIEW_EDGE_MM))
    shown = shown[np.argsort(-parts.area_mm2[shown], kind="stable")]
    _, first, plant_of = np.unique(parts.blob[shown] * len(Cell) + verdicts[shown], True, True)
    area_mm2 = parts.area_mm2[shown]
    whole_mm2, x_mm, y_mm = (np.bincount(plant_of, area_mm2 * by) for by in (1, parts.x_mm[shown], parts.y_mm[shown]))
    largest = np.argsort(-whole_mm2, kind="stable")[:MOST_EXPLAINED]
    leads = shown[first[largest]]
    columns = [(x_mm / whole_mm2)[largest], (y_mm / whole_mm2)[largest], whole_mm2[largest], verdicts[leads]]
    columns += [values[leads] for values in (clusters.looks, position.odds, clusters.off_row_mm)]
    return tuple(
        Plant(x, y, area, Cell(verdict), {"crop_by_looks": looks, "crop_by_position": place, "off_row_mm": off})
        for x, y, area, verdict, looks, place, off in zip(*(column.tolist() for column in columns), strict=True)
    )
