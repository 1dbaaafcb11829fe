"""`map`, in order, on this machine's threads, on its processes, or on a Dask cluster.

Threads suit compiled loops, which release the interpreter lock. Parsing holds it, so it takes
processes.
"""

import operator
import os
import signal
import sys
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_EXCEPTION,
    BrokenExecutor,
    CancelledError,
    Executor,
    ThreadPoolExecutor,
    wait,
)
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain, islice
from multiprocessing import resource_tracker
from threading import Event
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

from foregraph.errors import ForegraphError, import_extra

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 4  # each holds a fit's memory, and more would queue for the interpreter
_POLL_SECONDS = 0.2
_BYTES_A_CORE = 2**30  # of which the libraries' threads reserve about an eighth
_cancelled: ContextVar[Event | None] = ContextVar("cancelled", default=None)
_may_spread = ContextVar("may_spread", default=True)  # whether `job_map` may start threads


@cache
def _thread_pools(with_scipy: bool) -> ThreadpoolController:
    """Finding them is slow. SciPy brings a BLAS of its own, so they are found again once it has."""
    return ThreadpoolController()


def memory_cap() -> int | None:
    """The lower of `ulimit -v` and `ulimit -d`, in bytes, where a shared server has set one."""
    if sys.platform == "win32":
        return None
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((cap for cap in caps if cap != resource.RLIM_INFINITY), default=None)


def cores() -> int:
    """The cores that this process may use, as far as a cap on memory leaves room for threads."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cap = memory_cap()
    return max(1, min(visible or 1, cap // _BYTES_A_CORE if cap else sys.maxsize))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For small matrices, on which BLAS's threads gain nothing, and stall while others spin."""
    with _thread_pools("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@contextmanager
def thread_pool() -> Iterator[Executor]:
    """A thread a core. Starting them takes a millisecond, so a tight loop keeps one pool."""
    # Each may send work to the caller's cluster. BLAS would start threads of its own under each.
    pool = ThreadPoolExecutor(cores(), initializer=_client.set, initargs=(_client.get(),))
    with one_blas_thread(), pool:
        yield pool


def thread_map(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on all cores. Only a few results exist at a time, so they may be large."""
    remaining = iter(items)
    with thread_pool() as pool:
        running = [pool.submit(work, item) for item in islice(remaining, 2 * cores())]
        while running:
            yield running.pop(0).result()
            running += [pool.submit(work, item) for item in islice(remaining, 1)]


def job_map(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` for long jobs. A failure or Ctrl-C ends the rest at their next `stop_if_cancelled`.

    Work that is already on one of these threads stays there.
    """
    return _on_threads(work, items, False)


def together(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Two long jobs at once. Each may spread further, and so use the core that the other leaves."""
    one, other = _on_threads(operator.call, [first, second], True)
    return cast(T, one), cast(R, other)


def _on_threads(work: Callable[[T], R], items: Iterable[T], may_spread: bool) -> list[R]:
    if not _may_spread.get():
        return [work(item) for item in items]
    cancelled = Event()

    def run(item: T) -> R:
        _cancelled.set(cancelled)
        _may_spread.set(may_spread)
        stop_if_cancelled()
        return work(item)

    with one_blas_thread(), ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        try:
            # The caller's context says where checkpoints go.
            futures = [pool.submit(copy_context().run, run, item) for item in items]
            running = set(futures)
            while running:
                # Polars makes an untimed wait ignore Ctrl-C, by restarting it after the signal.
                finished, running = wait(running, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()  # raises its failure
                stop_if_cancelled()
            return [future.result() for future in futures]
        finally:
            cancelled.set()


def stop_if_cancelled() -> None:
    """For long loops, since Ctrl-C reaches only the main thread."""
    if (cancelled := _cancelled.get()) and cancelled.is_set():
        raise CancelledError


MAX_PROCESSES = 8
_ITEMS_A_PROCESS = 6  # in one round, whose results may all have to wait in memory


def process_flat_map(work: Callable[[T], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
    """Each item's results in turn."""
    import joblib

    count, remaining = min(joblib.cpu_count(), MAX_PROCESSES), iter(items)
    if count == 1:
        yield from chain.from_iterable(map(work, remaining))
        return
    task = joblib.delayed(_collected_in_child)
    try:
        with joblib.Parallel(count, "loky", "generator", batch_size=1) as parallel:
            while chosen := list(islice(remaining, _ITEMS_A_PROCESS * count)):
                with ExitStack() as ending:
                    with _sigint_blocked():
                        results = parallel(task(work, item, os.getpid()) for item in chosen)
                        ending.callback(_abandon, results)
                    yield from chain.from_iterable(results)
    except BrokenExecutor as error:
        raise ForegraphError("A reading process was ended, perhaps for lack of memory.") from error


@contextmanager
def _sigint_blocked() -> Iterator[None]:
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


def _collected_in_child(work: Callable[[T], Iterable[R]], item: T, parent: int) -> list[R]:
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


_PATIENCE = 20  # seconds, for the scheduler to answer and for its first worker to appear
_client: ContextVar[Any] = ContextVar("client", default=None)
# On a worker: the latest job's function, which keeps what it has computed between tasks.
_unpacked: dict[str, Callable[[Any], Any]] = {}


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Within the block, spread imports, rankings and comparisons over a Dask scheduler's workers.

    Dask runs whatever code it is sent, so use only a scheduler that you trust. With None, all
    work stays here.
    """
    if scheduler is None:
        yield
        return
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ForegraphError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    token = _client.set(client)
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
        yield
    except distributed.exceptions.WorkerStartTimeoutError as error:
        raise ForegraphError(
            f"The scheduler has no workers. Start one: dask worker {scheduler}"
        ) from error
    except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
        raise ForegraphError(
            f"The cluster could not finish a task; its workers may be short of memory. {error}"
        ) from error
    finally:
        _client.reset(token)
        client.close()


def cluster_threads() -> int:
    """How many tasks the cluster runs at once; 0 when there is none."""
    client = _client.get()
    return max(1, sum(client.nthreads().values())) if client else 0


def cluster_map(
    work: Callable[[T], R],
    items: Iterable[T],
    here: Callable[[Callable[[T], R], Iterable[T]], Iterable[R]] = map,
) -> Iterator[R]:
    """`map`, in order. On a cluster, `work` goes to each worker once; a lost task runs again.

    Args:
        here: the map to use when there is no cluster.
    """
    client = _client.get()
    if client is None:
        yield from here(work, items)
        return
    job, ahead = uuid.uuid4().hex, 4 * cluster_threads()
    # A task's result, unlike scattered data, can be made again when its worker dies.
    pickled = import_extra("cloudpickle", "cluster").dumps(work)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        packed = client.submit(bytes, pickled, key=f"work-{job}")
    running: deque[Any] = deque()
    for item in items:
        running.append(client.submit(_run, job, packed, _Boxed(item), pure=False))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def cluster_flat_map(work: Callable[[T], Iterable[R]], items: Iterable[T]) -> Iterator[R]:
    """Each item's results in turn. Here they stream; a worker returns one item's all at once."""
    return chain.from_iterable(
        cluster_map(partial(_collected, work) if _client.get() else work, items)
    )


class _Boxed:
    """Keeps Dask from reading an item's lists and tuples as parts of its task graph."""

    def __init__(self, item: object) -> None:
        self.item = item


def _collected(work: Callable[[T], Iterable[R]], item: T) -> list[R]:
    return list(work(item))


def _run(job: str, packed: bytes, boxed: _Boxed) -> Any:
    work = _unpacked.get(job) or import_extra("cloudpickle", "cluster").loads(packed)
    _unpacked.clear()
    _unpacked[job] = work
    try:
        return work(boxed.item)
    except ForegraphError as error:
        # Its cause may be something that cannot be sent back, such as a parser's state.
        failure = type(error)(*error.args)
    raise failure
