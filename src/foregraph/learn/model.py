"""What every model of every task shares: settings, fitted state, saving, and a registry."""

import importlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from foregraph.arguments import as_list
from foregraph.errors import ForegraphError, InputError, check_choice, check_range
from foregraph.files import PathLike

if TYPE_CHECKING:
    from foregraph.learn.model_file import StoredModel


@dataclass(kw_only=True)
class Model:
    """A model's dataclass fields are its settings. `fit` puts all it learns in `state`."""

    task: ClassVar[str]
    name: ClassVar[str]
    seed: int = 0

    @property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_fitted(self) -> bool:
        return hasattr(self, "_state")

    @property
    def state(self) -> dict[str, Any]:
        """Nested dicts and lists of arrays and JSON values: exactly what a model file keeps."""
        if not self.is_fitted:
            raise ForegraphError(f"This {self.name} model is not fitted yet. Call fit first.")
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._state = state

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `foregraph.load` opens."""
        from foregraph.learn.model_file import StoredModel, write_model_file

        write_model_file(path, StoredModel(self.task, self.name, self.settings, self.state))


def _distinct_names(models: Sequence[Model]) -> list[str]:
    """The models' names, numbered where one is given with several settings."""
    names = [model.name for model in models]
    return [
        name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}"
        for i, name in enumerate(names)
    ]


M = TypeVar("M", bound=Model)


class Registry(Generic[M]):
    """A task's models by name, as "module:Class". Each is imported only when it is asked for."""

    def __init__(self, task: str, classes: dict[str, str]) -> None:
        self.task, self._classes = task, classes

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __getitem__(self, name: str) -> type[M]:
        check_choice("model", name, self._classes)
        module, _, attribute = self._classes[name].partition(":")
        found: type[M] = getattr(
            importlib.import_module(f"foregraph.{self.task}.models.{module}"), attribute
        )
        return found

    def create(self, name: str, **settings: Any) -> M:
        """An unfitted model. A setting must be of the same kind as its default."""
        defaults = self[name]().settings
        for key, value in settings.items():
            check_choice(f"A setting of {name}", key, defaults)
            settings[key] = _like(defaults[key], value, key)
        _checked_seed(settings.get("seed", 0))
        return self[name](**settings)

    def resolve(self, model: M | PathLike, **settings: Any) -> M:
        """A model given by name, as itself, or by a saved one's path.

        Settings go with a name, and the seed to any unfitted model that has none but 0. An
        unfitted model is copied, so that fitting the result leaves the caller's object as it was.
        """
        if not isinstance(model, str | os.PathLike):
            if model.is_fitted:
                return model
            return replace(model, seed=_checked_seed(model.seed or settings.get("seed", 0)))
        if model in self._classes or (isinstance(model, str) and not Path(model).exists()):
            return self.create(str(model), **settings)
        if settings.keys() - {"seed"}:
            raise InputError("A saved model keeps its settings. To change one, fit a new model.")
        return self.fitted(model)

    def fitted(self, model: M | PathLike) -> M:
        """A fitted model, given as itself or by its path."""
        if not isinstance(model, str | os.PathLike):
            return model
        from foregraph.learn.model_file import read_model_file

        return self.restore(read_model_file(model))

    def several(
        self, models: M | str | Sequence[M | str], settings: Mapping[str, Any], seed: int
    ) -> dict[str, M]:
        """Unfitted models to compare, by name; one given with several settings is numbered.

        Each setting goes to those models, given by name, that have it.
        """
        chosen: list[M] = []
        allowed: dict[str, Any] = {}
        for model in as_list(models):
            if isinstance(model, str):
                allowed |= (defaults := self[model]().settings)
                own = {name: value for name, value in settings.items() if name in defaults}
                model = self.create(model, **{"seed": seed} | own)
            if (model := self.resolve(replace(model), seed=seed)) not in chosen:
                chosen.append(model)
        for name in settings:
            check_choice("A setting of these models", name, allowed)
        return dict(zip(_distinct_names(chosen), chosen, strict=True))

    def restore(self, stored: "StoredModel") -> M:
        """The fitted model that a model file holds."""
        if stored.task != self.task:
            raise InputError(
                f"This is a model for {stored.task}, and one for {self.task} is needed."
            )
        given = {name: value for name, value in stored.settings.items() if value is not None}
        # A constructor may have been given None where `create` would refuse it.
        unset: dict[str, Any] = dict.fromkeys(stored.settings.keys() - given.keys())
        model = replace(self.create(stored.name, **given), **unset)
        model.state = dict(stored.state)
        return model


def _checked_seed(seed: int) -> int:
    check_range("seed", seed, 0, 2**32 - 1)
    return seed


def _like(default: Any, value: Any, name: str) -> Any:
    if isinstance(default, tuple):
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if default is None:
        return value
    if not isinstance(value, (int, float) if isinstance(default, float) else type(default)):
        raise InputError(f"{name} must be a value like its default, {default!r}; got {value!r}.")
    return value
