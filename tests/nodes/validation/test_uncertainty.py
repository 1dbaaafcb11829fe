"""Intervals, exceedance, coefficients and Moran's I, against simulations with known truth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from foregraph.nodes import (
    LGCRP,
    Auto,
    Graph,
    LabelPropagation,
    LinearRegression,
    NodeData,
    read_nodes,
)
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.auto.stacking import nested_stack
from foregraph.nodes.validation import folds
from foregraph.nodes.validation.conformal import score_cdf, score_quantile
from foregraph.nodes.validation.estimate import skill


def surface(graph, rng):
    values = graph.smooth(rng.normal(size=graph.size), 0.97, "laplacian")
    return values / values.std()


def covered(estimate, truth, level=0.9):
    lower, upper = estimate.interval(level)
    return ((lower <= truth) & (truth <= upper))[~estimate.known]


def test_skewed_errors_of_uneven_size_are_covered_at_any_level(lattice):
    rng, graph = np.random.default_rng(0), Graph(lattice(80))
    x = rng.uniform(0, 2, graph.size)
    y = 10 * x + np.exp(x) * (rng.exponential(size=graph.size) - 1)
    data = NodeData(adjacency=graph.adjacency, target=y, columns={"x": x})
    data = data.hiding(rng.random(graph.size) < 0.5)
    estimate, gaps = LinearRegression().fit(data).predict(data), ~data.known
    assert estimate.held_out.folds.region_size == 1
    for level in (0.5, 0.9, 0.99):
        assert covered(estimate, y, level).mean() == pytest.approx(level, abs=0.025)
        assert estimate.held_out.covered(level).mean() == pytest.approx(level, abs=0.025)
    assert covered(estimate, y)[x[gaps] > 1.5].mean() == pytest.approx(0.9, abs=0.05)
    true_chance = stats.expon.sf((15 - 10 * x) / np.exp(x) + 1)
    assert np.abs(estimate.exceedance(15) - true_chance)[gaps].mean() < 0.02
    assert np.array_equal(estimate.exceedance(15)[~gaps], y[~gaps] > 15)


@pytest.mark.parametrize("scattered_too", [0, 0.3])
def test_regional_gaps_are_covered_where_scattered_folds_would_fail(
    lattice, monkeypatch, scattered_too
):
    graph, hole = Graph(lattice(40)), np.zeros((40, 40), bool)
    hole[5:15, 5:15] = hole[22:32, 20:30] = True
    hole = hole.ravel()

    def coverage():
        shares = []
        for seed in range(8):
            rng = np.random.default_rng(seed)
            y, hidden = surface(graph, rng), hole | (rng.random(graph.size) < scattered_too)
            data = NodeData(adjacency=graph.adjacency, target=y).hiding(hidden)
            estimate = LabelPropagation(alpha=0.99).fit(data).predict(data)
            shares.append(covered(estimate, y)[hole[hidden]].mean())
        return np.mean(shares), estimate.held_out.folds.region_size

    share, region_size = coverage()
    assert 0.86 < share < 0.97
    assert region_size >= 16
    monkeypatch.setattr(folds, "_MARGIN", np.inf)
    assert coverage()[0] < share - 0.04


def test_a_held_out_label_does_not_reach_its_own_prediction(lattice):
    rng, graph = np.random.default_rng(0), Graph(lattice(10))
    data = NodeData(
        adjacency=graph.adjacency, target=surface(graph, rng), columns={"x": rng.normal(size=100)}
    )
    first = LGCRP(alpha=0.8).fit(data).predict(data).held_out
    fold = first.folds.each[0].rows
    changed = replace(data, target=data.target + 100 * np.isin(np.arange(100), fold))
    second = LGCRP(alpha=0.8).fit(changed).predict(changed).held_out
    assert second.value[: len(fold)] == pytest.approx(first.value[: len(fold)], abs=1e-6)


@pytest.mark.parametrize("exact", [True, False])
def test_auto_learns_what_lgc_rp_cannot_and_reports_its_skill_honestly(lattice, exact):
    rng, graph = np.random.default_rng(0), Graph(lattice(32))
    a, b = rng.normal(size=(2, graph.size))
    y = a * b + np.abs(a) + surface(graph, rng)
    data = NodeData(adjacency=graph.adjacency, target=y, columns={"a": a, "b": b})
    data = data.hiding(gaps := rng.random(graph.size) < 0.5)
    auto, linear = (model.fit(data).predict(data) for model in (Auto(exact=exact), LGCRP()))
    achieved = skill(y[gaps], auto.value[gaps], classes=False)
    assert achieved > skill(y[gaps], linear.value[gaps], classes=False) + 0.3
    held = auto.held_out
    assert skill(held.observed, held.value, classes=False) == pytest.approx(achieved, abs=0.08)


def test_a_saved_model_takes_level_and_spread_from_new_labels(lattice):
    def year(seed, shift, stretch):
        rng, graph = np.random.default_rng(seed), Graph(lattice(30))
        x = rng.normal(size=graph.size)
        y = shift + stretch * (x + 0.3 * rng.normal(size=graph.size))
        data = NodeData(adjacency=graph.adjacency, target=y, columns={"x": x})
        return data.hiding(rng.random(graph.size) < 0.5), y

    (old, _), (new, truth) = year(0, 0, 1), year(1, 500, 20)
    estimate = LinearRegression().fit(old).predict(new)
    assert skill(truth[~new.known], estimate.value[~new.known], classes=False) > 0.88
    assert covered(estimate, truth).mean() == pytest.approx(0.9, abs=0.05)


def test_labels_that_a_saved_model_was_fitted_to_never_test_it(region):

    data = read_nodes(region.nodes, region.edges, "rate").data
    model = LGCRP().fit(data)
    complete = replace(data, target=region.truth["rate"].to_numpy())
    assert set(model.predict(complete).held_out.rows) == set(np.flatnonzero(~data.known))


@given(st.lists(st.integers(-999, 999), min_size=2, unique=True), st.floats(1e-6, 1 - 1e-6))
def test_exceedance_and_intervals_agree(scores, chance):
    scores = np.sort(np.array(scores, float))
    assert score_cdf(scores, score_quantile(scores, chance)) == pytest.approx(chance, abs=1e-8)


def test_bisection_finds_the_baselines_best_alpha(region):
    data = read_nodes(region.nodes, region.edges, "rate").data
    for model in (LabelPropagation(), LGCRP()):
        held = model.fit(data).predict(data).held_out
        found = held.problem.as_values(model.validate(held.problem, held.folds))
        best = type(model)(**model.chosen).fit(data).predict(data).held_out
        assert found == pytest.approx(best.value)


def test_predictions_limits_and_chances_keep_to_the_bounds(lattice):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = np.clip(50 + 30 * x + rng.normal(0, 5, 400), 0, 100)
    data = NodeData(adjacency=lattice(20), target=y, columns={"x": x}, bounds=(0, 100))
    model = LinearRegression().fit(data := data.hiding(abs(x) > 1.5))
    for estimate in (model.predict(data), model.predict(replace(data, bounds=(-np.inf, np.inf)))):
        for values in (estimate.value, *estimate.interval()):
            assert (values.min(), values.max()) == (0, 100)
        assert estimate.exceedance(-0.01).all()
        assert not estimate.exceedance(100).any()


def test_a_label_has_no_part_in_stacking_its_own_prediction(lattice):
    rng = np.random.default_rng(0)
    problem = Problem(Graph(lattice(6)), np.zeros((36, 0)), rng.normal(size=36))
    members = {f"noise {number}": rng.normal(size=(36, 1)) for number in range(20)}
    parts, labels = [np.arange(36) % 4 == part for part in range(4)], problem.labels
    first = nested_stack(problem, members, labels, parts)
    second = nested_stack(problem, members, labels + 5 * parts[0][:, None], parts)
    assert np.array_equal(first[parts[0]], second[parts[0]])
    assert not np.allclose(first[parts[1]], second[parts[1]])
