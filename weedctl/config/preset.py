"""The rigs that ship with weedctl. Each is a config file whose first line describes it."""

from pathlib import Path

FOLDER = Path(__file__).parent.parent / "presets"


def preset_paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def preset_title(path: Path) -> str:
    return path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
