"""The model that a command was asked for."""

from dataclasses import replace

from foregraph.events.model import EventModel
from foregraph.events.registry import MODELS
from foregraph.files import PathLike
from foregraph.learn.model_file import read_model_file


def new_model(model: str | EventModel, seed: int) -> EventModel:
    """An unfitted model: by name, or with the settings (and the seed) of the one given."""
    if isinstance(model, str):
        return MODELS.create(model, seed=seed)
    return replace(model)


def fitted_model(model: PathLike | EventModel) -> EventModel:
    return model if isinstance(model, EventModel) else MODELS.restore(read_model_file(model))
