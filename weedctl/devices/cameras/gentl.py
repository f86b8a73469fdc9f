"""Cameras through harvesters: finding one, and taking its pictures. It holds the GIL while it waits."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from genicam import genapi, gentl
from harvesters.core import Device, Harvester, Module, ParameterKey, ParameterSet
from numpy.typing import NDArray

from weedctl.devices.cameras.interface import CameraError, failing_as, not_found

BUFFERS, FEWEST_BUFFERS = 6, 3
USBFS_BYTES = 16_000_000  # what Linux lets all USB cameras' buffers take, unless told otherwise
WAIT_MS = 15  # the reference camera's frame comes within one wait


class SensorImage(NamedTuple):
    frame_id: int
    camera_ns: int | None  # on the camera's own clock, if it has one
    pixel_format: str
    pixels: NDArray[np.uint8]


def _description_or_none(**options: Any) -> tuple[bool, str | None]:
    """Hikrobot's producer gives stray bytes as the address of a description that is of no use to us."""
    try:
        return Module._retrieve_file_path(**options)  # type: ignore[no-any-return]
    except (genapi.GenericException, ValueError):  # UnicodeDecodeError is one
        return False, None


Device._retrieve_file_path = staticmethod(_description_or_none)  # the camera's own features are a `RemoteDevice`'s


@contextmanager
def _hushed() -> Iterator[None]:
    """Each search loads the producer afresh, and genicam then prints a line for every optional call that it lacks."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class Producer:
    """A GenTL producer. Looking for cameras closes every open one, so a process uses one camera at a time."""

    def __init__(self, path: Path) -> None:
        # harvesters warns of each optional call that a producer lacks, with a traceback.
        quiet = logging.Logger("harvesters", logging.CRITICAL)
        self._harvester = Harvester(config=ParameterSet({ParameterKey.LOGGER: quiet}))
        try:
            self._harvester.add_file(str(path.absolute()), check_existence=True, check_validity=True)
        except OSError as error:
            cause = str(error) or f"{path} is not there"
            raise CameraError(f"needs cameras.producer, which cannot be loaded: {cause}") from error

    def serial_numbers(self) -> list[str]:
        with failing_as("cannot be looked for"), _hushed():
            self._harvester.update()
        return [info.property_dict["serial_number"] or "" for info in self._harvester.device_info_list]

    def open(self, serial_number: str | None) -> "CameraStream":
        found = self.serial_numbers()
        if serial_number not in found:
            raise not_found(serial_number, found)
        options = {
            ParameterKey.TIMEOUT_PERIOD_ON_UPDATE_EVENT_DATA_CALL: WAIT_MS,
            ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False,
        }
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            with failing_as("will not open, and may be in use by another program"):
                place = found.index(serial_number)
                is_usb = self._harvester.device_info_list[place].property_dict["tl_type"] == "U3V"
                return CameraStream(self._harvester.create(place, config=ParameterSet(options)), is_usb)
        finally:
            signal.signal(signal.SIGINT, on_interrupt)  # harvesters has put its own in

    def close(self) -> None:
        with suppress(Exception):
            self._harvester.reset()


class CameraStream:
    """One open camera."""

    def __init__(self, acquirer: Any, is_usb: bool) -> None:
        self._acquirer, self.is_usb = acquirer, is_usb
        self.nodes = acquirer.remote_device.node_map

    def start(self, link_share: float = 1.0) -> int:
        """Returns the bytes that its buffers take."""
        with failing_as("will not start"):
            picture_bytes: int = self.nodes.PayloadSize.value
            fitting = int(USBFS_BYTES * link_share // picture_bytes) if self.is_usb else BUFFERS
            self._acquirer.num_buffers = count = min(max(fitting, FEWEST_BUFFERS), BUFFERS)
            self._acquirer.start()
        return count * picture_bytes

    def fetch(self) -> SensorImage | None:
        """Waits up to `WAIT_MS`. A time-out, an incomplete frame and a pulled cable all give None."""
        with failing_as("stopped answering"):
            buffer = self._acquirer.try_fetch(timeout=WAIT_MS / 2000)
            if buffer is None:
                return None
            with buffer:
                image = buffer.payload.components[0]
                height, width, channels = image.height, image.width, int(image.num_components_per_pixel)
                # Rows keep their padding, and the buffer is zeroed when it is given back.
                pixels = image.data.reshape(height, -1)[:, : width * channels].copy()
                shape = (height, width) if channels == 1 else (height, width, channels)
                return SensorImage(
                    buffer.module.frame_id, self._camera_ns(buffer), image.data_format, pixels.reshape(shape)
                )

    def close(self) -> None:
        with suppress(Exception):  # as it does after an unplug
            self._acquirer.destroy()

    def _camera_ns(self, buffer: Any) -> int | None:
        with suppress(gentl.GenericException):
            return int(buffer.timestamp_ns) or None
        # harvesters' own `timestamp_frequency` fails on a producer that gives none.
        with suppress(gentl.GenericException, ZeroDivisionError):
            return int(buffer.module.timestamp * 10**9 // self._acquirer.device.timestamp_frequency) or None
        with suppress(Exception):
            return int(buffer.module.timestamp * 10**9 // self.nodes.GevTimestampTickFrequency.value) or None
        return None
