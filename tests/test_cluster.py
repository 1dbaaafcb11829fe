"""A real scheduler and worker processes, over TCP, with every address on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import distributed
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foregraph
from foregraph import events, links, nodes, parallel
from foregraph.corpus import import_files, write_corpus
from foregraph.corpus.features import papers
from foregraph.corpus.store import external_sort, large
from foregraph.corpus.vocabulary.finding import NameFinder
from foregraph.graph import cooccurrence
from foregraph.links.data.history import Limits, read_history
from foregraph.links.ranking.sampling import neighbours

LOOPBACK = [
    "--host",
    "127.0.0.1",
    "--protocol",
    "tcp",
    "--no-dashboard",
    "--dashboard-address",
    "127.0.0.1:0",
]


class Cluster:
    def __init__(self, folder):
        self.processes = []
        self.start("scheduler", "--port", "0", "--scheduler-file", folder / "scheduler.json")
        for _ in range(600):
            try:
                self.address = json.loads((folder / "scheduler.json").read_text())["address"]
                return
            except (FileNotFoundError, ValueError):
                time.sleep(0.1)
        pytest.fail("The scheduler did not start.")

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        self.processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))

    def add_workers(self, count):
        with distributed.Client(self.address, set_as_default=False) as client:
            wanted = len(client.nthreads()) + count
            for _ in range(count):
                self.start("worker", self.address, "--nthreads", "1", "--no-nanny")
            client.wait_for_workers(wanted, timeout=60)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        started.add_workers(2)
        yield started
    finally:
        for process in started.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def literature():
    return links.simulate_literature(papers=800, concepts=120, years=(2018, 2023))


def test_a_worker_killed_part_way_loses_nothing(cluster, tmp_path):
    def square(marker, number):
        if number == 9 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2, os.getpid()

    cluster.add_workers(1)
    with foregraph.cluster(cluster.address):
        squares, places = zip(
            *parallel.cluster_map(partial(square, tmp_path / "killed"), range(40)), strict=True
        )
    assert squares == tuple(number**2 for number in range(40))
    assert os.getpid() not in places
    assert [process.poll() for process in cluster.processes].count(-signal.SIGKILL) == 1


@pytest.mark.parametrize("model", [links.Hazard(updates=40), links.Jaccard()])
def test_a_forecast_is_the_same(cluster, literature, model):
    here = links.forecast(literature, model=model, top=300)
    with foregraph.cluster(cluster.address):
        there = links.forecast(literature, model=model, top=300)
    assert_frame_equal(here.table, there.table, check_exact=True)
    assert here.backtest.to_plain() == there.backtest.to_plain()


def test_a_large_corpus_is_cleaned_and_counted_on_the_workers(
    cluster, literature, tmp_path, monkeypatch
):
    monkeypatch.setattr(large, "LARGE_PAPERS", 3)
    monkeypatch.setattr(external_sort, "_PAPERS_A_MARK", 200)
    monkeypatch.setattr(external_sort, "MARKS_A_PART", 1)
    monkeypatch.setattr(cooccurrence, "_ENTRIES_A_BLOCK", 3000)
    files = sorted(write_corpus(literature, tmp_path / "tables").glob("*.csv"))
    import_files(files, tmp_path / "corpus")

    def counted():
        history = replace(read_history(tmp_path / "corpus"), limits=Limits(entries=2000))
        corpus = history.corpus
        assert len(corpus.partitions) > 3
        assert "abstract" not in corpus.papers.columns
        # Features are made on threads, which must reach the cluster too.
        named, found = parallel.thread_map(
            lambda job: job(), [lambda: corpus.named.toarray(), lambda: neighbours(history.present)]
        )
        return corpus.papers.rows(), corpus.mentions.toarray(), vars(corpus.links), named, found

    here = counted()
    # The workers are other processes, which keep their own.
    for module, name in ((papers, "_clean"), (cooccurrence, "_sum_rows"), (cooccurrence, "_meet")):
        monkeypatch.delattr(module, name)
    monkeypatch.delattr(NameFinder, "__call__")
    with foregraph.cluster(cluster.address):
        np.testing.assert_equal(counted(), here)


def both_ways(command, cluster, folder, *arguments):
    for name, options in {"here": [], "there": ["--scheduler", cluster.address]}.items():
        done = command(*arguments, *options, "--out", folder / name)
        assert done.status == 0, done.err
    return folder / "here", folder / "there"


def test_an_import_is_the_same_and_a_workers_error_is_shown(
    command, cluster, literature, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    literature.papers.write_csv("papers.csv")
    literature.mentions.write_csv("mentions.csv")
    here, there = both_ways(
        command, cluster, tmp_path, "corpus", "import", "papers.csv", "mentions.csv"
    )
    for name in ("papers.csv", "mentions.csv", "concepts.csv"):
        assert (here / name).read_bytes() == (there / name).read_bytes()
    (tmp_path / "cut.xml").write_text("<PubmedArticleSet><PubmedArticle>")
    failed = command("corpus", "import", "cut.xml", "--scheduler", cluster.address, "--out", "cut")
    assert (failed.status, "cut.xml" in failed.err) == (1, True)


def test_a_comparison_of_link_models_is_the_same(command, cluster, literature, tmp_path):
    arguments = (
        "links",
        "compare",
        write_corpus(literature, tmp_path / "corpus"),
        "--model",
        "jaccard",
        "--model",
        "adamic-adar",
    )
    folders = both_ways(command, cluster, tmp_path, *arguments)
    assert_frame_equal(
        *(pl.read_csv(folder / "comparison.csv").drop("fit_seconds") for folder in folders)
    )


def test_comparisons_of_event_and_node_models_are_the_same(cluster):
    visits, patients = events.simulated_clinic(120)
    region = nodes.simulated_region(across=12)

    def tables():
        by_event = events.compare(visits, patients, models=["poisson"], folds=2, terminal=["death"])
        by_node = nodes.compare(region.nodes, region.edges, target="rate", models=["lr"], splits=3)
        return by_event.table, by_node.table

    with foregraph.cluster(cluster.address):
        there = tables()
    for ours, theirs in zip(tables(), there, strict=True):
        assert_frame_equal(ours, theirs)


def test_an_absent_scheduler_is_named(command, monkeypatch, tmp_path):
    monkeypatch.setattr(parallel, "_PATIENCE", 0.3)
    done = command(
        "links", "compare", "x.csv", "--scheduler", "tcp://127.0.0.1:1", "--out", tmp_path
    )
    assert "No Dask scheduler answers at tcp://127.0.0.1:1" in done.err
