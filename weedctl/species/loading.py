"""From settings to a Perception. The model is read here, because Perception itself does no I/O."""

from typing import TYPE_CHECKING

from weedctl.config.settings import Settings
from weedctl.config.species import BACKGROUND
from weedctl.errors import InputError
from weedctl.species.model_file import load_model
from weedctl.vision.species.model import SpeciesModel, scale_problem
from weedctl.vision.view import PIXEL_MM

if TYPE_CHECKING:
    from weedctl.vision.perception import Perception


def build_perception(settings: Settings, *, as_published: bool = False) -> "Perception":
    """Raises `InputError` if the configured model cannot be used."""
    model = load_rig_model(settings)

    from weedctl.vision.perception import Perception  # loads numba, which `load_rig_model` has no need of

    return Perception(settings, as_published=as_published, species_model=model)


def load_rig_model(settings: Settings) -> SpeciesModel | None:
    """The configured model, if there is one. Raises `InputError` unless it suits this rig."""
    path, listed = settings.species.model, settings.species.spray
    if path is None:
        if settings.vision.method == "species":
            raise InputError("The species method needs species.model. Make one with `weedctl species train`.")
        return None
    model = load_model(path)
    if model.mm_per_px is None:
        raise InputError(
            f"{path} was trained on photos of unknown scale, and the rig sees {PIXEL_MM:g} mm a pixel. "
            "Train it with --mm-per-px, or on plants from `weedctl species harvest`."
        )
    if problem := scale_problem(model, PIXEL_MM):
        raise InputError(f"{path} {problem}. Train it on plants from `weedctl species harvest`.")
    plants = [name for name in model.species if name != BACKGROUND]
    choice = f"Choose the weeds among {', '.join(plants)}."
    for name in listed:
        if name.casefold() == BACKGROUND:
            raise InputError(f"species.spray lists {BACKGROUND}, which is never sprayed. {choice}")
        if name.casefold() not in map(str.casefold, plants):
            raise InputError(f"species.spray lists {name!r}, which {path} does not know. {choice}")
    if not listed:
        raise InputError(f"species.spray is empty. {choice}")
    if all(map(settings.species.sprays, plants)):
        raise InputError(f"species.spray lists every species of {path}. The model must know the crop, to keep it dry.")
    return model
