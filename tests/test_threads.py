"""Work side by side: its order, and how it ends."""

import _thread
import signal
import threading
from concurrent.futures import CancelledError

import pytest

from foregraph import FitError, threads
from foregraph.threads import side_by_side, stop_if_abandoned


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)


def test_results_keep_their_order_and_inner_work_starts_no_more_threads():
    def work(number):
        return number, set(side_by_side(lambda _: threading.get_ident(), range(4)))

    numbers, threads = zip(*side_by_side(work, range(9)), strict=True)
    assert numbers == tuple(range(9))
    assert {len(inner) for inner in threads} == {1}
    assert len(set.union(*threads)) <= 2


def test_ctrl_c_ends_work_even_if_it_wakes_no_thread():
    previous, patience = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Event()

    def work(_):
        patience.wait(0.05)
        _thread.interrupt_main()
        for _ in range(3000):
            stop_if_abandoned()
            patience.wait(0.01)
        patience.set()

    try:
        with pytest.raises(KeyboardInterrupt):
            side_by_side(work, [0])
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
                stop_if_abandoned()
        ended.append(name)

    with pytest.raises(FitError, match="diverged"):
        side_by_side(work, ["endless", "failing"])
    assert ended == ["endless"]
