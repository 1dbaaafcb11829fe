"""Compiled loops: cached on disk, and spread over threads by their callers."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function with numba, free of the interpreter lock so that threads overlap."""
    options = {
        "cache": True,
        "nogil": True,
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
    }
    return cast(Callable[P, R], numba.njit(**options)(function))  # type: ignore[call-overload]
