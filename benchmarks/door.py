"""What the camera's calibration costs at Perception's door: `python benchmarks/door.py`."""

import time

import numpy as np

from weedctl.config.load import load_settings
from weedctl.events import Frame, Trigger
from weedctl.vision.door import Door
from weedctl.vision.runtime import tune_process


def main() -> None:
    tune_process()
    lens = ["crop_camera.distortion=-0.08", "crop_camera.twist_deg=1.6"]
    doors = {"uncalibrated": Door(load_settings(None)), "calibrated": Door(load_settings(None, lens))}
    pixels = np.random.default_rng(0).integers(0, 256, doors["calibrated"].sensor_shape, np.uint8)
    frame = Frame("crop", Trigger(0, False, 0.0, 0.0), 0, "BayerRG8", pixels)
    for name, door in doors.items():
        times_ms = []
        for _ in range(300):
            start_s = time.thread_time()
            door.admit(frame)
            times_ms.append(1000 * (time.thread_time() - start_s))
        print(f"{name}: {np.median(times_ms):.2f} ms")


if __name__ == "__main__":
    main()
