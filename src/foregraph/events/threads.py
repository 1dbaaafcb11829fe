"""Fits and simulations side by side. One alone is too fine-grained to keep two cores busy."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # each holds a fit's memory, and more would queue for the interpreter
_SECONDS_DEAF = 0.2
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` on several cores. A failure or Ctrl-C ends the rest at their next `stop_if_abandoned`.

    Work that is already on one of these threads stays there.
    """
    if _abandoned.get():
        return [work(item) for item in items]
    from foregraph.graph.compiled import cores, one_blas_thread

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
