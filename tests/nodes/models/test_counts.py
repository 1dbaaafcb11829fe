"""BYM2 against SciPy's distributions, Hamiltonian Monte Carlo and simulated counts."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from foregraph import nodes
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes import BYM2, Graph, NodeData
from foregraph.nodes.models.counts.likelihood import Binomial, Poisson


def counted(adjacency, counts, exposure, below=0, **more):
    hidden = np.asarray(counts) < below
    return NodeData(
        adjacency=adjacency,
        target=np.where(hidden, np.nan, counts),
        exposure=np.asarray(exposure, float),
        censored=np.where(hidden[:, None], [0, below - 1], np.nan),
        **more,
    )


@pytest.mark.parametrize("kind", [Poisson, Binomial])
@given(lower=st.integers(0, 15), width=st.integers(1, 15), eta=st.floats(-15, 0))
def test_a_range_has_the_probability_mean_and_median_of_its_counts(kind, lower, width, eta):
    own, at = kind(np.r_[lower * 1.0], np.r_[lower + width * 1.0], np.r_[300.0]), np.array([[eta]])
    counts, rate = np.arange(lower, lower + width + 1), kind.rate(eta)
    logs = (stats.poisson(300 * rate) if kind is Poisson else stats.binom(300, rate)).logpmf(counts)
    chances = np.exp(logs - logsumexp(logs))
    assert own.log_probability(at) == pytest.approx(logsumexp(logs), abs=1e-7)
    assert own.mean(at) == pytest.approx(chances @ counts, abs=1e-6)
    assert own.quantile(at, np.ones((1, 1)), 0.47) == counts[(chances.cumsum() < 0.47).sum()]


def test_it_agrees_with_a_long_run_of_monte_carlo(lattice):
    counts = [0, 3, 12, 41, 1, 0, 9, 22, 2, 15, 4, 130, 0, 7, 6, 19]
    exposure = [2, 5, 9, 20, 1, 6, 11, 10, 4, 30, 3, 80, 0.5, 14, 5, 8]
    data = counted(lattice(4), counts, exposure, below=5)
    estimate = BYM2().fit(data).predict(data)
    # `sample` of benchmarks/nodes_counts.py, 160,000 draws: mean, 5% and 95% of areas 0, 2, 5, 11.
    exact = np.array(
        [[0.736, 1.246, 0.633, 1.614], [0.213, 0.792, 0.285, 1.392], [1.537, 1.799, 1.063, 1.85]]
    )
    found = np.array([estimate.rate, *estimate.rate_interval(0.9)])[:, [0, 2, 5, 11]]
    assert np.abs((found - exact) / (exact[2] - exact[1])).max() < 0.015


def test_intervals_hold_true_rates_in_small_and_large_areas_and_are_wider_in_small(lattice):
    graph, held, widths = Graph(lattice(25)), [], []
    exposure = np.random.default_rng(0).lognormal(1.5, 1.3, 625)
    small, *_, large = np.array_split(np.argsort(exposure), 5)
    for rng in map(np.random.default_rng, range(24)):
        smooth = graph.smooth(rng.normal(size=625), 0.9, "laplacian")
        truth = np.exp(0.4 * smooth / smooth.std() + rng.normal(0, 0.2, 625))
        data = counted(graph.adjacency, rng.poisson(truth * exposure), exposure, below=5)
        lower, upper = BYM2().fit(data, intervals=False).predict(data).rate_interval(0.9)
        held.append((lower <= truth) & (truth <= upper))
        widths.append(upper / lower)
    for rows in (small, large):
        assert 0.87 < np.mean(held, axis=0)[rows].mean() < 0.93
    assert np.mean(widths, axis=0)[small].min() > np.mean(widths, axis=0)[large].max()


def test_exceedance_agrees_with_the_limits(lattice):
    data = counted(lattice(4), np.arange(16), np.full(16, 7.5), below=3)
    estimate = BYM2().fit(data, intervals=False).predict(data)
    assert estimate.exceedance(estimate.rate_interval(0.8)[1]) == pytest.approx(0.1)
    assert estimate.exceedance(0) == pytest.approx(1)
    assert estimate.exceedance(1e9) == pytest.approx(0)


def test_a_common_outcome_is_binomial_and_stays_below_everyone(lattice):
    rng = np.random.default_rng(0)
    people = rng.integers(3, 60, 100)
    counts = np.where(np.arange(100) < 10, np.nan, rng.binomial(people, 0.93))
    data = counted(lattice(10), counts, people)
    model = BYM2().fit(data, intervals=False)
    assert model.chosen["likelihood"] == "binomial"
    assert model.predict(data).rate_interval(0.999)[1].max() < 1
    assert model.predict(data).rate == pytest.approx(0.93, abs=0.03)
    assert (model.predict(data).interval(0.999)[1] <= people).all()


def test_imputed_counts_keep_their_range_and_the_models_mean(region):
    asked = {"target": "deaths", "exposure": "population", "suppressed": "1-9"}
    drawn = nodes.simulate(region.counts, region.edges, **asked, conditional=True, draws=200)
    assert drawn.table.columns == ["draw", "id", "rate", "deaths"]
    draws, data = drawn.table["deaths"].to_numpy().reshape(200, -1), drawn.inputs.data
    order, estimate = drawn.inputs.file_order, drawn.model.predict(data)
    hidden = data.suppressed[order]
    assert (draws[:, ~hidden] == data.target[order][~hidden]).all()
    assert (draws[:, hidden].min(), draws[:, hidden].max()) == (1, 9)
    assert draws.mean(axis=0) == pytest.approx(estimate.value[order], abs=0.5)
    rates = drawn.table.group_by("id", maintain_order=True).agg(pl.mean("rate"))["rate"]
    assert rates.to_numpy() == pytest.approx(1e5 * estimate.rate[order], rel=0.07)


@settings(max_examples=20)
@given(
    size=st.integers(1, 12),
    degree=st.integers(0, 2),
    scale=st.sampled_from([0.1, 10, 1e6]),
    spread=st.sampled_from([0, 3]),
    seed=st.integers(0, 1000),
)
def test_any_small_input_gets_finite_answers(size, degree, scale, spread, seed):
    rng = np.random.default_rng(seed)
    exposure = rng.lognormal(8, 2, size)
    counts = rng.poisson(scale * rng.lognormal(0, spread, size)) + 5 * (np.arange(size) == 0)
    adjacency = symmetric_adjacency(*rng.integers(0, size, (2, degree * size)), size)
    data = counted(adjacency, counts, exposure, below=5, columns={"x": rng.normal(size=size)})
    estimate = BYM2().fit(data).predict(data)
    assert np.isfinite([estimate.rate, *estimate.rate_interval(), *estimate.interval()]).all()
