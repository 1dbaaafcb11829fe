"""Whole processes, under the limits that a full disk or a shared server sets."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from foregraph.graph import cooccurrence
from foregraph.graph.compiled import kernel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets resource limits")


@pytest.fixture
def edges(tmp_path):
    rng = np.random.default_rng(0)
    source, target = rng.choice([f"β{number}" for number in range(60)], (2, 600))
    table = {"source": source, "target": target, "time": rng.integers(2015, 2020, 600)}
    pl.DataFrame(table).write_csv(tmp_path / "edges.csv")
    return tmp_path / "edges.csv"


def forecast(edges, setup, *options):
    """In a terminal that knows only ASCII."""
    script = f'{setup}; PYTHONIOENCODING=ascii exec "$@"'
    arguments = "links", "forecast", edges, "--model", "jaccard", "--out", edges.parent / "out"
    return subprocess.run(
        ["sh", "-c", script, "sh", sys.executable, "-m", "foregraph", *arguments, *options],
        capture_output=True,
        text=True,
    )


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


def test_neither_caps_on_memory_nor_a_full_disk_cost_anything(edges):
    done, out = forecast(edges, "ulimit -v 4000000; ulimit -d 1000000"), edges.parent / "out"
    assert done.returncode == 0
    assert r"\u03b2" in done.stdout
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    assert b"<svg" in earlier["report.html"]

    done = forecast(edges, "ulimit -f 8", "--top", "900")
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "Nothing there has been changed" in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name: path.read_bytes() for path in out.iterdir()} == earlier


def test_a_cap_on_memory_limits_the_threads_of_a_large_machine():
    done = python("""
import os, resource
os.sched_getaffinity = lambda _: range(64)
os.environ.pop("POLARS_MAX_THREADS", None)
resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30,) * 2)
from foregraph.cli import process
process.prepare()
import polars
print(polars.thread_pool_size())
""")
    assert done.stdout == "8\n"


def test_a_kernel_runs_where_it_cannot_be_cached():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # numba finds no folder for such a function
    assert kernel(namespace["double"])(4) == 8


def test_ctrl_c_during_a_compilation_does_not_crash():
    done = python("""
import os, signal, sys, threading, jax
from foregraph.cli.app import app, main

def long(x):
    for _ in range(200):
        x = jax.numpy.tanh(x @ x).T / x.sum()
    return x.sum()

@app.command()
def wait():
    lowered = jax.jit(jax.grad(long)).lower(jax.numpy.ones((8, 8)))
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    lowered.compile()
    threading.Event().wait(60)

signal.signal(signal.SIGINT, signal.default_int_handler)
jax.config.update("jax_enable_compilation_cache", False)
sys.argv[1:] = ["wait"]
main()
""")
    assert (done.returncode, done.stderr) == (130, "")


def test_too_many_links_are_refused(edges, command, monkeypatch):
    monkeypatch.setattr(cooccurrence, "MAX_EDGES", 400)
    done = command("links", "forecast", edges, "--out", edges.parent / "out")
    assert "more than 400 pairs" in done.err
