"""Compiled loops: cached on disk, and spread over threads by their callers."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function with numba, free of the interpreter lock so that threads overlap."""
    compiled = numba.njit(
        function, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy"
    )
    # With the install and the home both read-only there is no cache, and each run compiles.
    with suppress(RuntimeError):
        compiled.enable_caching()  # type: ignore[attr-defined]
    return cast(Callable[P, R], compiled)
