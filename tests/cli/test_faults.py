"""Whole processes, under the limits that a full disk or a shared server sets."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from foregraph.graph import cooccurrence

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets resource limits")


@pytest.fixture
def edges(tmp_path):
    rng = np.random.default_rng(0)
    source, target = rng.choice([f"β{number}" for number in range(60)], (2, 600))
    table = {"source": source, "target": target, "time": rng.integers(2015, 2020, 600)}
    pl.DataFrame(table).write_csv(tmp_path / "edges.csv")
    return tmp_path / "edges.csv"


def forecast(edges, limit, *options):
    """In a terminal that knows only ASCII."""
    script = f'ulimit {limit}; PYTHONIOENCODING=ascii exec "$@"'
    arguments = "links", "forecast", edges, "--model", "jaccard", "--out", edges.parent / "out"
    return subprocess.run(
        ["sh", "-c", script, "sh", sys.executable, "-m", "foregraph", *arguments, *options],
        capture_output=True,
        text=True,
    )


def test_a_cap_on_address_space_costs_only_charts_and_a_full_disk_costs_nothing(edges):
    done, out = forecast(edges, "-v 60000000"), edges.parent / "out"
    assert done.returncode == 0
    assert "Reports will have no charts" in done.stderr
    assert r"\u03b2" in done.stdout
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    assert b"Not drawn" in earlier["report.html"]

    done = forecast(edges, "-f 8", "--top", "900")
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "Nothing there has been changed" in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name: path.read_bytes() for path in out.iterdir()} == earlier


def test_too_many_links_are_refused(edges, command, monkeypatch):
    monkeypatch.setattr(cooccurrence, "MAX_EDGES", 400)
    done = command("links", "forecast", edges, "--out", edges.parent / "out")
    assert "more than 400 pairs" in done.err
