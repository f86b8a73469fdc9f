"""How a frame's time grows with the camera, the bar and the weeds: `python benchmarks/scaling.py`."""

import math
from dataclasses import replace

from hil.bench import TO_PLAN, WEEDINESS, time_stages
from hil.field.spec import FieldZone
from weedctl.config.loading.load import load_settings

FRAMES = 40
LIGHT, HEAVY = WEEDINESS["light"], WEEDINESS["heavy"]
FIVE_MP = ["along_px=2592", "across_px=1944", "focal_length_px=2592", "grey_board.enabled=false"]
CASES = {
    "reference rig": ([], LIGHT),
    "calibrated lens": (["crop_camera.distortion=-0.08", "crop_camera.twist_deg=1.6"], LIGHT),
    "5 MP": ([f"crop_camera.{setting}" for setting in FIVE_MP], LIGHT),
    "8 times the weeds": ([], HEAVY),
    "those with 64 nozzles": (["nozzles.count=64", "nozzles.pitch_mm=10", "nozzles.flow_l_min=0.04"], HEAVY),
    "30 times the weeds": ([], replace(LIGHT, weeds=tuple(s._replace(per_m2=30 * s.per_m2) for s in LIGHT.weeds))),
    "solid grass": ([], replace(LIGHT, patches=(FieldZone(-math.inf, math.inf, "grass"),))),
}


def main() -> None:
    for name, (overrides, spec) in CASES.items():
        stages = time_stages(load_settings(None, overrides), spec, FRAMES, lambda: None)
        times = ", ".join(f"{stage} {stages[stage].p50_ms}" for stage in ("rectification", "classifier", "shot plan"))
        print(f"{name}: p50 {stages[TO_PLAN].p50_ms} ms, p99 {stages[TO_PLAN].p99_ms} ms ({times})", flush=True)


if __name__ == "__main__":
    main()
