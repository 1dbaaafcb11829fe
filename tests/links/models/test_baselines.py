import numpy as np
import polars as pl

from foregraph.links.data.history import read_history
from foregraph.links.models.baselines import baselines


def snapshot_of(source, target):
    time = np.random.default_rng(0).integers(2015, 2020, len(source))
    return read_history(
        pl.DataFrame({"source": source, "target": target, "time": time}), as_of=2019
    ).present


def everything(scores, snapshot):
    return scores(np.arange(snapshot.size), snapshot.size)


def test_the_decayed_walk_matches_a_dense_computation():
    snapshot = snapshot_of(*np.random.default_rng(1).integers(30, size=(2, 400)))
    records, found = snapshot.corpus.records, baselines(snapshot)
    members = records.concepts.toarray()
    counts = members.T * 0.5 ** ((snapshot.day - records.day) / 365.25) @ members
    np.fill_diagonal(counts, 0)
    walks = counts / counts.sum(axis=1) @ counts
    np.testing.assert_allclose(everything(found["decayed-walk"], snapshot), walks, rtol=0.01)
    assert len(found) == 6


def test_a_two_sided_graph_gets_baselines_that_cross_its_sides():
    drug, disease = np.random.default_rng(1).integers(100, size=(2, 900))
    disease[:5] = -1 - np.arange(5)  # a few links join two drugs
    snapshot = snapshot_of(drug, disease + 100)
    is_drug = snapshot.corpus.concepts["id"].cast(int).to_numpy() < 100
    found, graph, degree = baselines(snapshot), snapshot.adjacency.toarray(), snapshot.degree
    assert list(found) == ["degree-product", "three-step-walk"]
    product = np.outer(degree, degree) * (is_drug[:, None] != is_drug)
    np.testing.assert_array_equal(everything(found["degree-product"], snapshot).clip(0), product)
    step = graph / np.sqrt(degree)
    walks = everything(found["three-step-walk"], snapshot)
    np.testing.assert_allclose(walks, step @ step @ graph, rtol=1e-4)
