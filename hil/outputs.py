"""How a world's ground is scored, and the files that show it."""

from pathlib import Path
from typing import Any

from hil.photo_ground import PhotoGround
from hil.score.photos import PhotoScore
from hil.score.picture import RowPicture
from hil.score.plants import PlantScore
from hil.score.scorer import GroundScore
from hil.world import World
from weedctl.errors import InputError
from weedctl.field.results import ResultWriter

PICTURE_NAME = "hits-and-misses.png"


class Outputs:
    """With no folder, nothing is written. A folder that cannot be used is refused before the run."""

    def __init__(self, world: World, folder: Path | None) -> None:
        self.score: GroundScore
        self._folder = folder
        self._writer: ResultWriter | None = None
        self._picture: RowPicture | None = None
        if folder and folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --out a folder.")
        if isinstance(world.ground, PhotoGround):
            self._writer = ResultWriter(folder, world.ground.photos.names) if folder else None
            self.score = PhotoScore(world.ground.photos, self._writer)
            return
        self.score = plants = PlantScore(world)
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            self._picture = RowPicture(world.ground)
            plants.watchers.append(self._picture.add)

    def finish(self, figures: dict[str, Any]) -> Path | None:
        """Returns what a person should look at."""
        if self._folder and self._writer:
            self._writer.finish(figures)
            return self._folder / "overlay"
        if self._folder and self._picture:
            self._picture.save(self._folder / PICTURE_NAME)
            return self._folder / PICTURE_NAME
        return None
