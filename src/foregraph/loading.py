"""Opening a saved model of any task."""

import importlib
from typing import Any

from foregraph.files import PathLike
from foregraph.learn.model_file import read_model_file


def load(path: PathLike) -> Any:
    """Open a model file, or the folder of results that holds one, and return the fitted model."""
    stored = read_model_file(path)
    registry = importlib.import_module(f"foregraph.{stored.task}.models.registry").MODELS
    return registry.restore(stored)
