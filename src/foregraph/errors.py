"""The errors that users are meant to read; the command prints them without a traceback."""

import importlib
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType


class ForegraphError(Exception):
    """A failure whose message says what went wrong and what to do."""


class InputError(ForegraphError, ValueError):
    """A file, a table or a setting that cannot be used as given."""


class FitError(ForegraphError, RuntimeError):
    """A computation that diverged or did not converge."""


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    """Refuse a setting that is not one of the allowed values."""
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}; got {value!r}.")


def check_range(name: str, value: object, low: float, high: float = float("inf")) -> None:
    """Refuse a setting outside [low, high]."""
    if not isinstance(value, Real):
        raise InputError(f"{name} must be a number; got {value!r}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low:,}" if high == float("inf") else f"from {low:,} to {high:,}"
        raise InputError(f"{name} must be {bounds}; got {value!r}.")


def check_whole(name: str, value: object, low: int, high: float = float("inf")) -> None:
    """Refuse a setting that is not a whole number in [low, high]."""
    check_range(name, value, low, high)
    if not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number; got {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or give the line that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        from importlib.metadata import requires

        declared = (line.partition(";") for line in requires("foregraph") or [])
        needed = " ".join(f'"{need.strip()}"' for need, _, marker in declared if extra in marker)
        raise ForegraphError(
            f"This needs {module.partition('.')[0]}, which is not installed. In a checkout of "
            f'foregraph, run: pip install ".[{extra}]"\nAnywhere else, run: pip install {needed}'
        ) from error
