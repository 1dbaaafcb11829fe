"""Work side by side: its order, and how it ends."""

import _thread
import signal
import threading
from concurrent.futures import CancelledError

import pytest

from foregraph import FitError, parallel
from foregraph.parallel import job_map, stop_if_cancelled


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)


def test_results_keep_their_order_and_inner_work_starts_no_more_threads():
    def work(number):
        return number, set(job_map(lambda _: threading.get_ident(), range(4)))

    numbers, threads = zip(*job_map(work, range(9)), strict=True)
    assert numbers == tuple(range(9))
    assert {len(inner) for inner in threads} == {1}
    assert len(set.union(*threads)) <= 2


def test_ctrl_c_ends_work_even_if_it_wakes_no_thread():
    previous, patience = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Event()

    def work(_):
        patience.wait(0.05)
        _thread.interrupt_main()
        for _ in range(3000):
            stop_if_cancelled()
            patience.wait(0.01)
        patience.set()

    try:
        with pytest.raises(KeyboardInterrupt):
            job_map(work, [0])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not patience.is_set()


def test_a_failure_ends_the_endless_work_beside_it():
    begun, ended = threading.Event(), []

    def work(name):
        if name == "failing":
            begun.wait()
            raise FitError("diverged")
        begun.set()
        with pytest.raises(CancelledError):  # noqa: PT012
            while True:
                stop_if_cancelled()
        ended.append(name)

    with pytest.raises(FitError, match="diverged"):
        job_map(work, ["endless", "failing"])
    assert ended == ["endless"]
