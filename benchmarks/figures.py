"""Takes the figures of docs/figures.md, prints them, and writes each table into that page.

DATA holds fields/ and situations/, as benchmarks/fields/strips.py describes, and seedlings/, with a folder of photos
for each species. Name some TABLES to take only those. `left-out` fits the classifier again for each source, so it is
taken only when it is named. Take `speed` and `costs` on an idle computer.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
from fields import scoring
from fields.strips import CROP, WEED, read

from weedctl.config.loading.load import load_for_measuring

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/figures.md"
WEEDCTL = Path(sys.executable).with_name("weedctl")
PLANT_COLUMNS = {
    "crop_hit": "Crop hit",
    "weeds_hit": "Weeds hit",
    "large_weeds_hit": "Large",
    "in_row_weeds_hit": "In the row",
    "small_weeds_hit": "Small",
    "ground_wetted": "Ground wetted",
}
DRIVES = (  # preset, scenario, m/s, m
    ("parts-one-row", "clouds", 2, 200),
    ("parts-six-row", "clouds", 2, 50),
    ("reference", "clouds", 2, 500),
    ("reference", "volunteers", 2, 500),
    ("reference", "rough", 4, 200),
    ("reference", "ruts", 4, 200),
    ("six-row", "clouds", 4, 50),
    ("twelve-metre", "clouds", 2, 50),
    ("twelve-metre", "bend", 2, 20),
)
SEED = 41

Rows = Iterator[Sequence[str]]  # the heading comes first


def run(*command: object, judges: bool = False) -> str:
    """A command that `judges` its figures may exit with 1, and they are wanted all the same."""
    done = subprocess.run(list(map(str, command)), cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode not in ((0, 1) if judges else (0,)) or not done.stdout:
        raise click.ClickException(f"This failed: {' '.join(map(str, command))}")
    return done.stdout


def benchmark(name: str, *arguments: object, judges: bool = False) -> str:
    return run(sys.executable, f"benchmarks/{name}.py", *arguments, judges=judges)


def find(pattern: str, text: str) -> list[str]:
    if not (found := re.findall(pattern, text)):
        raise click.ClickException(f"No {pattern} in:\n{text}")
    return found


def plant_rows(lines: str, wanted: str = "") -> Rows:
    """From the lines of `scoring.line` whose names match."""
    yield "", *PLANT_COLUMNS.values()
    for line in lines.splitlines():
        name, *cells = (cell.strip() for cell in line.strip("|").split("|"))
        if name and cells and re.search(wanted, name):
            figures = dict(zip(scoring.FIGURES, cells, strict=False))
            yield name, *(re.sub("none|^0/0$", "", figures[key]) for key in PLANT_COLUMNS)


def left_out(data: Path) -> Rows:
    lines = benchmark("fit_adaptive", data / "fields", data / "seedlings", "--left-out")
    for name, *cells in plant_rows(lines, "left out"):
        yield name.removesuffix(", left out").replace("pooled", "**All**"), *cells


def photos(data: Path) -> Rows:
    rigs = {
        "Fine jets": load_for_measuring(None, ()),
        "Fan tips (`parts-one-row`)": load_for_measuring(ROOT / "config/parts-one-row.yaml", ()),
        "`bayes`": load_for_measuring(None, ["vision.method=bayes"]),
        "`fallow`": load_for_measuring(None, ["vision.method=fallow"]),
    }
    pooled = {name: Counter[str]() for name in rigs}
    for field in sorted((data / "fields").iterdir()):
        strip = read(field)
        for name, settings in rigs.items():
            if settings.vision.method == "fallow":
                strip.labels[strip.labels == CROP] = WEED
            pooled[name].update(scoring.classify(settings, strip))
    yield from plant_rows("\n".join(scoring.line(name, counts) for name, counts in pooled.items()))


def videos(data: Path) -> Rows:
    lines = benchmark("phone", "--lines", 540, *sorted((data / "fields").iterdir()))
    yield from plant_rows(lines.replace("pooled, folder", "As photos").replace("pooled, video", "As videos"), "^As ")


def situations(data: Path) -> Rows:
    yield from (row[:3] for row in plant_rows(benchmark("situations", data / "situations", judges=True)))


def species(data: Path) -> Rows:
    yield "Species trained", "Named rightly, %", "And confidently enough to spray", "Untrained plants that pass"
    with tempfile.TemporaryDirectory() as scratch:
        for features in ("robust", "k-flbpcm"):
            options = "--features", features, "--json", "--out", Path(scratch, "confusion.png")
            scores = json.loads(run(WEEDCTL, "species", "evaluate", data / "seedlings", *options))
            yield f"All 12, `{features}` features, five folds", f"{scores['accuracy_pct']:.1f}", "", ""
    told = run(sys.executable, "-m", "benchmarks.species", data / "seedlings", "--untrained-only")
    yield from find(r"(\d+) species: ([\d.]+)% named rightly, ([\d.]+)% with .* ([\d.]+)% of untrained", told)


def simulated(_data: Path) -> Rows:
    yield "Preset", "Scenario", "m/s", "Metres", "Crop hit", "Weeds hit", "In the row", "Placement, mm"
    for preset, scenario, speed_m_s, length_m in DRIVES:
        options = "--config", f"config/{preset}.yaml", "--speed", speed_m_s, "--length", length_m, "--seed", SEED
        scores = json.loads(run(WEEDCTL, "sim", scenario, "--json", *options))
        shares = (scores[key] for key in ("weeds_hit_pct", "in_row_weeds_hit_pct", "placement_p99_mm"))
        cells = ("" if share is None else f"{share:.1f}" for share in shares)
        crop_hit = "{}/{}".format(*scores["counts"]["crop_hit"])
        yield f"`{preset}`", f"`{scenario}`", str(speed_m_s), str(length_m), crop_hit, *cells


def speed(_data: Path) -> Rows:
    yield "Preset", "Few weeds, ms", "Eight times the weeds, ms", "The same at p99, ms"
    for preset in ("reference", "parts-six-row", "six-row"):
        told = run(WEEDCTL, "bench", "--json", "--frames", 100, "--config", f"config/{preset}.yaml", judges=True)
        light, heavy = (json.loads(told)["fields"][name]["frame to plan"] for name in ("light", "heavy"))
        yield f"`{preset}`", *(f"{ms:.1f}" for ms in (light["p50_ms"], heavy["p50_ms"], heavy["p99_ms"]))


def costs(_data: Path) -> Rows:
    yield "Job", "Takes"
    daemon = (sys.executable, "-m", "hil.realtime.cost")
    total = r"all +([\d.]+)% of a core +(\d+) MB"
    six_row = ("--config", "config/six-row.yaml", "--speed", 4, "--page")
    uses = find(total, run(*daemon)) + find(total, run(*daemon, *six_row))[1:]
    names = ("one row at rest", "one row at 2 m/s", "`six-row` at 4 m/s with a page open")
    for name, (core_pct, mb) in zip(names, uses, strict=True):
        yield f"The daemon, recording {name}", f"{float(core_pct):.1f}% of a core, {mb} MB"
    with tempfile.TemporaryDirectory() as scratch:
        started_s = time.perf_counter()
        run("env", f"NUMBA_CACHE_DIR={scratch}", WEEDCTL, "sim", "--length", 1, "--json")
        yield "The first `sim` after an install, which compiles", f"{time.perf_counter() - started_s:.0f} s"
        seconds, mb = find(r"hours: ([\d.]+) s.* (\d+) MB", benchmark("long_report", scratch))[0]
        yield "The report of ten hours with `twelve-metre`, from a repeated log", f"{float(seconds):.0f} s, {mb} MB"


TABLES: dict[str, Callable[[Path], Rows]] = {
    table.__name__.replace("_", "-"): table
    for table in (left_out, photos, videos, situations, species, simulated, speed, costs)
}


def write_table(name: str, rows: Rows) -> None:
    """Replaces the table that follows the page's comment of that name."""
    heading, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    table = f"<!--{name}-->\n{heading}{'|---' * (heading.count('|') - 1)}|\n{''.join(body)}"
    print(table, flush=True)
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(re.sub(rf"<!--{name}-->\n(\|.*\n)*", lambda _: table, page), encoding="utf-8")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(data: Path, tables: tuple[str, ...]) -> None:
    for name in tables or [name for name in TABLES if name != "left-out"]:
        write_table(name, TABLES[name](data))


if __name__ == "__main__":
    main()
