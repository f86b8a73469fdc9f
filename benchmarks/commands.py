"""Times each command on a small input and on one ten times larger: `python benchmarks/commands.py $DATA`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path


def link(folder: Path, photos: Iterable[Path]) -> None:
    folder.mkdir(parents=True)
    for photo in photos:
        (folder / photo.name).symlink_to(photo)


def lay_inputs(data: Path, folder: Path, size: int) -> None:
    field = data / "fields/beet-sun"
    link(folder / "field/frames", sorted((field / "frames").iterdir())[: 7 * size])
    (folder / "field/field.yaml").symlink_to(field / "field.yaml")
    link(folder / "rows", sorted((data / "rows/mixed/frames").iterdir())[: 9 * size])
    for species in sorted((data / "seedlings").iterdir()):
        link(folder / "plants" / species.name, sorted(species.iterdir())[: 15 * size])


def commands(size: int) -> list[str]:
    return [
        f"sim --length {10 * size} --json",
        "classify field --out classified",
        "rows rows",
        "species train plants --out model.json",
        "species predict model.json plants",
        f"sim --speed 1 --length {10 * size} --json --record log.mcap --set record.pictures=full",
        "replay log.mcap --check",
        "replay log.mcap --check --from-ground",
        "report log.mcap --out report",
    ]


def measure(command: str, folder: Path) -> str:
    start_s = time.perf_counter()
    process = subprocess.Popen(["weedctl", *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, use = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"weedctl {command} failed.")
    wall_s, cpu_s = time.perf_counter() - start_s, use.ru_utime + use.ru_stime
    return f"{wall_s:5.1f} s {cpu_s:5.1f} s of CPU {use.ru_maxrss * 1024 / 1e6:4.0f} MB  {command}"


def main(data: Path) -> None:
    for size in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            lay_inputs(data, Path(scratch), size)
            for command in commands(size):
                print(measure(command, Path(scratch)), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
