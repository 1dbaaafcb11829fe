"""Covariates' effects and Moran's I, against simulations with known truth."""

import numpy as np
import pytest
from scipy import stats

from foregraph import nodes
from foregraph.nodes import BYM2, Graph, LinearRegression, NodeData
from foregraph.nodes.evaluation.inference import area_coefficients, coefficients, morans_i
from foregraph.nodes.evaluation.partial_regression import partial_regression


def smooth_pair(graph, rng, alpha=0.99):
    values = graph.smooth(rng.normal(size=(graph.size, 2)), alpha, "laplacian")
    return (values / values.std(axis=0)).T


def test_with_independent_errors_they_are_those_of_least_squares_in_the_users_units(lattice):
    rng = np.random.default_rng(0)
    x = rng.normal(50, 7, 400)
    y = 3 + 0.5 * x + rng.normal(size=400)
    data = NodeData(adjacency=lattice(20), target=y, columns={"x": x, "twice x": 2 * x})
    found, expected = coefficients(LinearRegression().fit(data), data)[0], stats.linregress(x, y)
    assert found["term"].to_list() == ["intercept", "x", "twice x"]
    assert found["estimate"][1] == pytest.approx(expected.slope, abs=expected.stderr / 3)
    assert found["estimate"][0] == pytest.approx(expected.intercept, abs=0.15)
    assert found["std_error"][1] == pytest.approx(expected.stderr, rel=0.4)
    assert found["estimate"][2] is None


def test_intervals_hold_their_level_when_both_columns_are_smooth(lattice):
    graph, missed, classical, errors = Graph(lattice(20)), [], [], []
    for seed in range(60):
        x, noise = smooth_pair(graph, np.random.default_rng(seed))
        found = partial_regression(graph, x[:, None], x + noise, np.ones((400, 1)), seed)
        missed.append(abs(found.estimate - 1) > stats.t.ppf(0.975, found[2]) * found.std_error)
        classical.append(stats.linregress(x, noise).pvalue < 0.05)
        errors.append(found.std_error)
    assert np.mean(missed) < 0.1
    assert np.mean(classical) > 0.5
    assert np.median(errors) < 0.12


def test_so_do_those_of_counts(lattice):
    graph, p_values = Graph(lattice(16)), []
    for rng in map(np.random.default_rng, range(25)):
        x, risk = smooth_pair(graph, rng, 0.999)
        counts, expected = rng.poisson(20 * np.exp(0.4 * (risk - risk.mean()))), np.full(256, 20.0)
        data = NodeData(
            adjacency=graph.adjacency, target=1.0 * counts, exposure=expected, columns={"x": x}
        )
        p_values.append(area_coefficients(BYM2().fit(data, intervals=False), data)["p_value"][1])
    assert np.sum(np.array(p_values) < 0.05) <= 3


def test_the_default_model_reports_effects(region):
    found = nodes.predict(region.nodes, region.edges, target="rate").coefficients
    poverty, urban = (found.row(row, named=True) for row in (1, 3))
    assert 0 < poverty["lower"] < 0.14 / 4 * region.truth["rate"].mean() < poverty["upper"]
    assert (urban["term"], urban["reference"]) == ("setting=urban", "rural")


def test_morans_i(lattice):
    adjacency, rows, rng = lattice(12), np.arange(144), np.random.default_rng(0)
    assert morans_i(adjacency, rows, (rows // 12 + rows) % 2.0).value == pytest.approx(-1)
    p_values = [morans_i(adjacency, rows, rng.normal(size=144)).p_value for _ in range(300)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.05
