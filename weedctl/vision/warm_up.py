"""Short drives over a sketched field, on objects that are then thrown away, so that every kernel gets compiled.

numba compiles on one core. So when a kernel is not in its cache, helper processes take some of the steps, and leave
what they compile in the cache.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from weedctl.config.schema.settings import Settings
from weedctl.messages.perception import Frame, Row, Trigger
from weedctl.process import die_with_parent
from weedctl.vision.classifiers.adaptive.graph import link_up
from weedctl.vision.classifiers.adaptive.leaves import Leaves, find_leaves, measure
from weedctl.vision.classifiers.adaptive.model import load_model
from weedctl.vision.classifiers.fallow import FallowClassifier
from weedctl.vision.classifiers.methods import ClassifierFactory
from weedctl.vision.ground_motion.meter import MotionMeter
from weedctl.vision.kernel import on_first_compile
from weedctl.vision.rectify.rectifier import Rectifier
from weedctl.vision.rows.crossing import CrossingRows
from weedctl.vision.rows.drilled import DrilledRowWatch
from weedctl.vision.rows.finder import RowFinder
from weedctl.vision.rows.rivals import RivalWatch
from weedctl.vision.rows.tracker import RowTracker
from weedctl.vision.vegetation import find_vegetation
from weedctl.vision.view import CELL_PX, PIXEL_MM, GroundView, Vegetation

VIEWS = 24  # far enough for a classifier to finish learning and to refit
SIZE_PX = (800, 400)
ROW = Row(0.0, 0.0, 1.0)
MOST_HELPERS = 2  # the classifier's step takes about as long as two others' shares, and each helper needs 300 MB

Step = Callable[[Settings, GroundView, Vegetation], object]


def warm_up(settings: Settings, factory: ClassifierFactory, meanwhile: Callable[[], object] | None) -> None:
    view, vegetation = _sketch()
    # A pipe is the queue: whoever reads a step's number takes that step.
    queue, end = os.pipe()
    left = [step for step in STEPS if step is not _find_rows_ahead or settings.row_camera.enabled]
    os.write(end, bytes(map(STEPS.index, left)))
    os.close(end)
    with ExitStack() as stack:
        stack.callback(os.close, queue)
        if gc.isenabled():  # it would take a tenth of the time
            gc.disable()
            stack.callback(gc.enable)
        helpers: list[subprocess.Popen[bytes]] = []
        stack.enter_context(on_first_compile(lambda: helpers.extend(_start_helpers(queue, stack))))
        _find_leaves(view, vegetation)
        factory.warm_up(view.bgr)
        classifier = factory.new_classifier()
        for index in range(VIEWS):
            classifier.classify(replace(view, odo_mm=500.0 * index), vegetation, ROW)
        if helpers and meanwhile:
            meanwhile()
        for step in _steps_from(queue):
            step(settings, view, vegetation)
            left.remove(step)
        for helper in helpers:
            helper.wait()
        for step in left:  # loads what the helpers compiled, or compiles what they failed to
            step(settings, view, vegetation)
        FallowClassifier(settings).classify(view, vegetation, None)  # any job may ask for it


def _start_helpers(queue: int, stack: ExitStack) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", __name__, str(os.getpid())]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    for _ in range(min((os.cpu_count() or 1) - 1, MOST_HELPERS)):
        yield (helper := subprocess.Popen(command, env=environment, stdin=queue, stderr=subprocess.DEVNULL))
        stack.callback(helper.kill)


def _steps_from(queue: int) -> Iterator[Step]:
    return (STEPS[number] for (number,) in iter(partial(os.read, queue, 1), b""))


def _find_leaves(view: GroundView, vegetation: Vegetation) -> Leaves:
    return find_leaves(measure(view, vegetation), load_model())


def _link_leaves(_: Settings, view: GroundView, vegetation: Vegetation) -> None:
    leaves = _find_leaves(view, vegetation)
    link_up(leaves.neighbours, leaves.leaf_mm2, leaves.appearance[0])


def _measure_motion(settings: Settings, view: GroundView, vegetation: Vegetation) -> None:
    motion = MotionMeter(settings)
    for _ in range(2):
        motion.measure(0, view, vegetation)


def _track_rows(settings: Settings, view: GroundView, vegetation: Vegetation) -> None:
    tracker = RowTracker(settings)
    for odo_mm in (0.0, 500.0):
        tracker.update(replace(view, odo_mm=odo_mm), vegetation)


def _find_crossing_rows(settings: Settings, view: GroundView, vegetation: Vegetation) -> None:
    looks = np.ones(view.seen.shape, np.float32)
    CrossingRows(settings.crop).spared(view, ROW, vegetation.cover, looks, view.seen)


def _find_rows_ahead(settings: Settings, *_: object) -> None:
    RowFinder(settings).find(sketch_rows(settings), "BayerRG8")


def _rectify(settings: Settings, *_: object) -> None:
    rectifier, trigger = Rectifier(settings), Trigger(0, False, 0.0, 0.0)
    rectifier.rectify(Frame("crop", trigger, 0, "BayerRG8", np.zeros(rectifier.sensor_shape, np.uint8)))
    rectifier.rectify(Frame("crop", trigger, 0, "RGB8", np.zeros((*rectifier.sensor_shape, 3), np.uint8)))


STEPS: tuple[Step, ...] = (
    # The classifier's step is the longest, so helpers first take parts of it, in time for when it needs them.
    lambda settings, view, vegetation: RivalWatch(settings.crop).sees_rival(view, vegetation, ROW),
    _find_crossing_rows,
    _measure_motion,
    _link_leaves,
    _track_rows,
    lambda _, view, __: find_vegetation(view),
    _rectify,
    _find_rows_ahead,
    lambda _, view, vegetation: DrilledRowWatch().odds(view, vegetation.cover),
)


def _sketch() -> tuple[GroundView, Vegetation]:
    """The vegetation is sketched too, so that no step waits for another's kernels."""
    bgr, (height, width) = sketch_ground(), SIZE_PX
    seen = np.ones((height // CELL_PX, width // CELL_PX), np.bool_)
    leaf = (bgr[..., 1] > bgr[..., 2]).astype(np.uint8)
    cover = leaf.reshape(len(seen), CELL_PX, -1, CELL_PX).sum((1, 3), np.uint8)
    soil_bgr, soil_spread = np.tile(np.float32(bgr[0, 0]), (len(seen), 1)), np.ones(len(seen), np.float32)
    view = GroundView(bgr, seen, -width * PIXEL_MM / 2, height * PIXEL_MM / 2, 0.0, 250.0)
    return view, Vegetation(leaf, cover, leaf * bgr[..., 1], cover, soil_bgr, soil_spread)


def sketch_ground() -> NDArray[np.uint8]:
    height, width = SIZE_PX
    bgr = np.full((height, width, 3), (80, 100, 120), np.uint8)
    for y in range(66, height, 133):
        cv2.circle(bgr, (width // 2, y), 32, (60, 150, 80), cv2.FILLED)
        cv2.circle(bgr, (width // 2 + (150 if y % 2 else -150), y), 24, (70, 110, 50), cv2.FILLED)
    cv2.circle(bgr, (width // 2 + 30, height // 2), 40, (70, 110, 50), cv2.FILLED)  # a weed that touches the crop
    bgr += np.random.default_rng(0).integers(0, 16, (height, width, 1), np.uint8)
    return bgr


def sketch_rows(settings: Settings) -> NDArray[np.uint8]:
    camera = settings.row_camera
    mosaic = np.full((camera.height_px, camera.width_px), 30, np.uint8)
    for eighth in (1, 4, 7):
        left = camera.width_px * eighth // 16 * 2 - 8
        mosaic[0::2, left + 1 : left + 16 : 2] = mosaic[1::2, left : left + 16 : 2] = 80
    return mosaic


if __name__ == "__main__":
    die_with_parent()
    if os.getppid() != int(sys.argv[1]):  # it went while this process was starting
        sys.exit(1)
    gc.disable()
    for taken in _steps_from(sys.stdin.fileno()):
        taken(Settings(), *_sketch())
    os._exit(0)  # taking numba apart takes longer than some steps
