"""A triggered GenICam camera: triggers and exposures in, frames out."""

import time

from weedctl.devices.camera_plan import CameraPlan
from weedctl.devices.features import FORMATS, Features
from weedctl.devices.gentl import CameraError, Producer
from weedctl.devices.pairing import Firing, Pairing
from weedctl.events import Exposure, Frame, Trigger

FIRST_EXPOSURE_US = 500.0
OVERDUE_NS = 200_000_000
SILENT_NS = 2_000_000_000


class TriggeredCamera:
    """Raises `CameraError` once it is useless. Until its first frame, fire it only when it is not `busy`."""

    def __init__(self, producer: Producer, plan: CameraPlan) -> None:
        self._plan = plan
        self._stream = producer.open(plan.serial_number)
        self._features = Features(self._stream.nodes, plan.camera, plan.gain_raw_step_db)
        self._pairing = Pairing()
        self._wanted: Exposure | None = None
        self._written_ns = self._fired_ns = self._answered_ns = 0
        self._unanswered_ns: int | None = None  # since when it has been fired in vain
        try:
            self._features.set_up(plan.shape, plan.trigger_input)
            self._exposure = self._features.expose(Exposure(plan.camera, FIRST_EXPOSURE_US, 1.0, 1.0, 1.0))
            self._stream.start()
        except CameraError:
            self.close()
            raise

    @property
    def busy(self) -> bool:
        """Whether `poll` has work."""
        return self._pairing.waiting or self._wanted is not None

    def fire(self, trigger: Trigger, edge_ns: int | None) -> None:
        """`edge_ns` is when its line went high. With none, it is fired now, by software."""
        earliest_ns = latest_ns = edge_ns or time.monotonic_ns()
        if edge_ns is None:
            self._features.fire()
            latest_ns = time.monotonic_ns()
        exposure = self._exposure if earliest_ns > self._written_ns else None
        self._pairing.fired(Firing(trigger, earliest_ns, latest_ns, exposure))
        self._fired_ns = time.monotonic_ns()
        self._unanswered_ns = self._unanswered_ns or self._fired_ns

    def set_exposure(self, wanted: Exposure) -> None:
        """It is written between frames, so that each frame says what it was really taken with."""
        self._wanted = wanted

    def poll(self) -> Frame | None:
        """Waits a few ms at most."""
        frame = self._fetch() if self._pairing.waiting else None
        now_ns = time.monotonic_ns()
        if self._wanted and (not self._pairing.waiting or now_ns - self._fired_ns > OVERDUE_NS):
            self._exposure, self._wanted = self._features.expose(self._wanted), None
            self._written_ns = time.monotonic_ns()
        if frame or not self._pairing.waiting:
            self._unanswered_ns = now_ns if self._pairing.waiting else None
        elif self._unanswered_ns is not None:
            if now_ns - max(self._unanswered_ns, self._answered_ns) > OVERDUE_NS:
                self._features.check_present()
                self._answered_ns = now_ns
            if now_ns - self._unanswered_ns > SILENT_NS:
                raise CameraError("gives no picture when it is triggered")
        return frame

    def close(self) -> None:
        self._stream.close()

    def _fetch(self) -> Frame | None:
        picture = self._stream.fetch()
        if picture is None:
            return None
        if (shape := picture.pixels.shape[:2]) != self._plan.shape:
            got, wanted = (f"{width} x {height}" for height, width in (shape, self._plan.shape))
            raise CameraError(f"gives pictures of {got} pixels, though it was set to {wanted}")
        if picture.camera_ns is None and self._plan.trigger_input:
            raise CameraError("has no clock to tell a trigger from noise on the wire, so set its trigger to software")
        pair = self._pairing.pair(picture.frame_id, picture.camera_ns)
        if pair is None:
            return None
        exposure = pair.firing.exposure
        exposed_ns = pair.opened_ns + round(500 * (exposure or self._exposure).exposure_us)
        pixel_format = FORMATS[picture.pixel_format]
        return Frame(self._plan.camera, pair.firing.trigger, exposed_ns, pixel_format, picture.pixels, exposure)
