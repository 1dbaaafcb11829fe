"""Work on this machine's cores: many short pieces of a loop, or a few whole fits."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from threading import Event
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # each holds a fit's memory, and more would queue for the interpreter
_SECONDS_DEAF = 0.2
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@cache
def _thread_pools(with_scipy: bool) -> ThreadpoolController:
    """Finding them is slow. SciPy brings a BLAS of its own, so they are found again once it has."""
    return ThreadpoolController()


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small matrices, on which BLAS's threads gain nothing, and stall while others spin."""
    with _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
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


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` for long jobs. A failure or Ctrl-C ends the rest at their next `stop_if_abandoned`.

    Work that is already on one of these threads stays there.
    """
    if _abandoned.get():
        return [work(item) for item in items]
    abandoned = Event()

    def run(item: T) -> R:
        _abandoned.set(abandoned)
        stop_if_abandoned()
        return work(item)

    with one_blas_thread(), ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        try:
            # The caller's context says where checkpoints go.
            futures = [pool.submit(copy_context().run, run, item) for item in items]
            running = set(futures)
            while running:
                # Polars makes an untimed wait deaf to Ctrl-C, by restarting it after the signal.
                finished, running = wait(running, _SECONDS_DEAF, FIRST_EXCEPTION)
                for future in finished:
                    future.result()  # raises its failure
            return [future.result() for future in futures]
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """For long loops, since Ctrl-C reaches only the main thread."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
