"""Reading on this machine's other cores. Parsing holds the interpreter lock, so threads cannot."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from functools import cache
from itertools import chain, islice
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
                results = parallel(task(work, item, os.getpid()) for item in chosen)
                try:
                    yield from chain.from_iterable(results)
                finally:
                    with warnings.catch_warnings(action="ignore"):  # about the unfinished tasks
                        results.close()
    except BrokenExecutor as error:
        raise ForegraphError("A reading process was ended, perhaps for lack of memory.") from error


def _collected(work: Callable[[T], Iterable[R]], item: T, parent: int) -> list[R]:
    # Where it may not start a process, joblib calls this in the parent itself.
    if os.name == "posix" and os.getpid() != parent:
        _depend_on(parent)
    return list(work(item))


@cache
def _depend_on(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
