"""Sets of options that several commands take, declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any


@dataclass(frozen=True)
class Group:
    """Marks a parameter as standing for a function's options. It receives the function's result."""

    gather: Callable[..., Any]


def with_groups(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as Typer needs it: with each group's own options in the group's place."""
    parameters: list[inspect.Parameter] = []
    groups: dict[str, Callable[..., Any]] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        mark = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(mark, Group):
            groups[name] = with_groups(mark.gather)
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(function)
    def flat(**given: Any) -> Any:
        gathered = {
            name: gather(**{key: given.pop(key) for key in inspect.signature(gather).parameters})
            for name, gather in groups.items()
        }
        return function(**given, **gathered)

    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
