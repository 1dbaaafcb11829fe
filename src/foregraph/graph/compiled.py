"""Compiled loops: cached on disk, and spread over threads by their callers."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import ParamSpec, TypeVar, cast

import numba
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")
_thread_pools = cache(ThreadpoolController)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function with numba, free of the interpreter lock so that threads overlap."""
    options = {
        "cache": True,
        "nogil": True,
        "fastmath": {"reassoc", "contract"},
        "error_model": "numpy",
    }
    return cast(Callable[P, R], numba.njit(**options)(function))  # type: ignore[call-overload]


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small matrices, on which BLAS's threads gain nothing and, on a busy machine, stall."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on all cores. Only a few results exist at a time, so they may be large."""
    remaining, workers = iter(items), cores()
    # BLAS would start threads of its own under each of these.
    with one_blas_thread(), ThreadPoolExecutor(workers) as pool:
        running = [pool.submit(work, item) for item in islice(remaining, 2 * workers)]
        while running:
            yield running.pop(0).result()
            running += [pool.submit(work, item) for item in islice(remaining, 1)]
