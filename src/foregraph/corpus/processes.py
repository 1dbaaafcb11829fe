"""Reading on this machine's other cores. Parsing holds the interpreter lock, so threads cannot."""

import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from multiprocessing import resource_tracker
from typing import TypeVar

from foregraph.errors import ForegraphError

T = TypeVar("T")
R = TypeVar("R")

MAX_PROCESSES = 8
_ITEMS_A_PROCESS = 6  # in one round, whose results may all have to wait in memory


def in_processes(work: Callable[[T], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
    """Each item's results in turn."""
    import joblib

    count, remaining = min(joblib.cpu_count(), MAX_PROCESSES), iter(items)
    if count == 1:
        yield from chain.from_iterable(map(work, remaining))
        return
    task = joblib.delayed(_collected)
    try:
        with joblib.Parallel(count, "loky", "generator", batch_size=1) as parallel:
            while chosen := list(islice(remaining, _ITEMS_A_PROCESS * count)):
                with ExitStack() as ending:
                    with _starting_deaf():
                        results = parallel(task(work, item, os.getpid()) for item in chosen)
                        ending.callback(_abandon, results)
                    yield from chain.from_iterable(results)
    except BrokenExecutor as error:
        raise ForegraphError("A reading process was ended, perhaps for lack of memory.") from error


@contextmanager
def _starting_deaf() -> Iterator[None]:
    """Processes started here inherit a block on Ctrl-C, which is the parent's to answer."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # which would lift the block as it started
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _abandon(results: Generator[object, None, None]) -> None:
    with warnings.catch_warnings(action="ignore"):  # about the unfinished tasks
        results.close()


def _collected(work: Callable[[T], Iterable[R]], item: T, parent: int) -> list[R]:
    # Where it may not start a process, joblib calls this in the parent itself.
    if os.name == "posix" and os.getpid() != parent:
        _depend_on(parent)
    return list(work(item))


@cache
def _depend_on(parent: int) -> None:
    """End with the parent if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
