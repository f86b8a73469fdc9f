"""Settings of the trained species model."""

from pathlib import Path

from weedctl.config.section import Section

BACKGROUND = "background"
"""The paper's class for pictures of no plant. It is never sprayed."""


class Species(Section):
    """A model from `weedctl species train`. With `vision.method: species` it decides; else it can only protect."""

    model: Path | None = None
    """The model file."""
    spray: tuple[str, ...] = ("weed",)
    """The model's species that are weeds, by the names of their training folders. The others are kept dry."""

    def sprays(self, species: str) -> bool:
        return species != BACKGROUND and species.casefold() in (name.casefold() for name in self.spray)
