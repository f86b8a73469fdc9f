"""The files of the source tree that follow the `Settings` model. `make generated` runs this to renew them."""

from pathlib import Path

from weedctl.config.reference import commented_yaml, json_schema, markdown_tables
from weedctl.config.settings import Settings

MARKER = "<!-- `make generated` writes everything below. -->\n"


def generated_files(root: Path) -> dict[Path, str]:
    manual = root / "docs/config.md"
    return {
        root / "config/reference.yaml": commented_yaml(Settings(), "The reference rig."),
        root / "config/schema.json": json_schema(),
        manual: manual.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER + markdown_tables(),
    }


if __name__ == "__main__":
    for path, text in generated_files(Path.cwd()).items():
        path.write_text(text, encoding="utf-8")
