"""The field over areas and periods against dense algebra, and its two models' contract."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import logsumexp

import foregraph
from foregraph import ForegraphError, InputError, nodes
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes import Graph, NodeData, SpaceTime
from foregraph.nodes.models.areal import icar
from foregraph.nodes.models.areal.posterior import Field, Posterior, Sites
from foregraph.nodes.models.areal.prior import variance_components

# Six areas with a chord, a pair and an island.
ADJACENCY = symmetric_adjacency(
    np.array([0, 1, 2, 3, 4, 0, 6]), np.array([1, 2, 3, 4, 5, 3, 7]), 9, np.arange(1.0, 8)
)


def spatial_covariance():
    a = ADJACENCY.toarray().astype(float)
    covariance = np.linalg.pinv(np.diag(a.sum(axis=1)) - a, hermitian=True)
    for part in (slice(0, 6), slice(6, 8)):
        covariance[part, part] /= stats.gmean(np.diag(covariance)[part])
    covariance[6:8, 6:8] += 1
    covariance[8, 8] = 1
    return covariance


def dense(field, components, sites):
    """The log evidence, and the mean and covariance of η, as a mixture of Gaussian processes."""
    spatial, local = field.prior.covariances(components)
    spatial = field.prior.basis @ spatial @ field.prior.basis.T
    random = np.kron(spatial_covariance(), spatial) + np.kron(np.eye(9), local)
    x, seen = field.design.reshape(len(random), -1), sites.precision.ravel() > 0
    y, noise = sites.value.ravel()[seen], np.diag(1 / sites.precision.ravel()[seen])
    logs, means, squares = [], [], []
    for weight, fixed in field.fixed_effects:
        prior = random + x @ fixed @ x.T
        gain = prior[:, seen] @ np.linalg.inv(of_y := prior[np.ix_(seen, seen)] + noise)
        logs.append(weight - (y @ np.linalg.solve(of_y, y) + np.linalg.slogdet(of_y)[1]) / 2)
        means.append(gain @ y)
        squares.append(prior - gain @ prior[seen] + np.outer(means[-1], means[-1]))
    weights = np.exp(logs - logsumexp(logs))
    mean = weights @ means
    return logsumexp(logs), mean, np.tensordot(weights, squares, 1) - np.outer(mean, mean)


@pytest.mark.parametrize(("times", "work"), [([0], 1e9), ([0, 1, 3], 1e9), ([0, 1, 2, 3], 300)])
def test_the_posterior_is_that_of_the_dense_gaussian_process(times, work, monkeypatch):
    monkeypatch.setattr(icar, "_MAX_WORK", work)
    rng, shape = np.random.default_rng(0), (9, len(times))
    features = rng.normal(size=(9 * len(times), 2))
    field = Field.of(Graph(ADJACENCY), np.array(times, float), features, np.ones(2), rate=1)
    assert field.icar.fields == (len(times) if work > 300 else 2)
    precision = rng.lognormal(1, 2, shape) * (rng.random(shape) < 0.8)
    sites, theta = Sites(rng.normal(size=shape), precision), field.prior.start(0.8) + 0.1
    other = Posterior(field, theta - 0.4, sites)
    found, components = Posterior(field, theta, sites), variance_components(theta)
    evidence, mean, covariance = dense(field, components, sites)
    assert found.marginal.mean.ravel() == pytest.approx(mean, abs=1e-4)
    assert found.marginal.variance.ravel() == pytest.approx(np.diag(covariance), abs=1e-4)
    gain = evidence - dense(field, variance_components(theta - 0.4), sites)[0]
    assert found.log_evidence - other.log_evidence == pytest.approx(gain, abs=1e-4)
    steps = 1e-6 * np.eye(len(components))
    slopes = [(dense(field, components + step, sites)[0] - evidence) / 1e-6 for step in steps]
    assert found.score()[0] == pytest.approx(slopes, rel=1e-3, abs=1e-3)
    if len(times) == 1:
        for row in np.flatnonzero(precision):
            without = Sites(sites.value, precision * (np.arange(9) != row)[:, None])
            _, mean, left_out = dense(field, components, without)
            expected = [mean[row], left_out[row, row]]
            assert [part[row, 0] for part in found.cavity] == pytest.approx(expected, rel=1e-3)
    else:
        draws, sd = [found.draw(rng).ravel() for _ in range(800)], np.sqrt(np.diag(covariance))
        assert np.abs((np.cov(draws, rowvar=False) - covariance) / np.outer(sd, sd)).max() < 0.2


def test_a_graph_that_is_no_map_is_refused_before_it_fills_memory(monkeypatch):
    monkeypatch.setattr(icar, "_MAX_WIDTH", 1)
    with pytest.raises(InputError, match="graph like a map's"):
        icar.Icar(Graph(ADJACENCY), 1)


COUNTS = {"target": "deaths", "exposure": "population", "suppressed": "0-9"}
JOBS = {
    "counts": ("counts", COUNTS),
    "counts over time": ("years", COUNTS | {"time": "year"}),
    "values over time": ("years", {"target": "rate", "time": "year", "covariates": ["poverty"]}),
}


@pytest.fixture(scope="module", params=JOBS)
def job(request, region):
    name, asked = JOBS[request.param]
    table = getattr(region, name)
    return table, asked, nodes.predict(table, region.edges, **asked)


def test_rows_keep_their_order_and_it_changes_nothing(job, region):
    table, asked, result = job
    keys = ["id", "year"] if "time" in asked else ["id"]
    shuffled = table.sample(fraction=1, shuffle=True, seed=1)
    again = nodes.predict(shuffled, region.edges.reverse(), **asked).table
    assert again.select(keys).equals(shuffled.select(keys))
    assert again.sort(keys).equals(result.table.sort(keys))
    assert (result.table["lower"] <= result.table["prediction"]).all()
    assert (result.table["prediction"] <= result.table["upper"]).all()


def test_save_and_load(job, region, tmp_path):
    table, asked, result = job
    with pytest.raises(ForegraphError, match="not fitted"):
        type(result.model)().predict(result.inputs.data)
    result.model.save(tmp_path / "model.safetensors")
    again = nodes.predict(table, region.edges, **asked, model=foregraph.load(tmp_path)).table
    assert again["prediction"].to_numpy() == pytest.approx(result.table["prediction"], rel=0.005)


def test_the_model_beats_its_baselines_and_finds_the_simulated_effect(job):
    result = job[2]
    assert sorted(result.checks.leads.values()) in ([0, 1], [1, 1])
    assert result.run.summary["coverage"] == pytest.approx(0.9, abs=0.05)
    poverty = result.coefficients.row(1, named=True)
    truth = 0.14 / 4 * (1 if "exposure" in job[1] else 48)
    assert poverty["lower"] < truth < poverty["upper"]


def test_the_backtest_sees_nothing_of_the_period_that_it_forecasts(region):
    def forecast(last_year):
        table = region.years.with_columns(
            pl.when(pl.col("year") == 2024)
            .then(last_year(pl.col(name)))
            .otherwise(name)
            .alias(name)
            for name in ("rate", "poverty")
        )
        asked = JOBS["values over time"][1]
        return table, nodes.predict(table, region.edges, **asked)

    earlier = region.years.filter(pl.col("year") < 2024)
    ahead = nodes.predict(earlier, region.edges, **JOBS["values over time"][1]).forecast
    table, result = forecast(lambda values: 3 * values)
    last, before = (table.filter(year=year)["rate"] for year in (2024, 2023))
    errors = (last - ahead["prediction"]).filter(before.is_not_null()).abs()
    assert result.backtest["mae"][0] == pytest.approx(errors.mean(), rel=1e-6)
    assert result.forecast["year"].unique().to_list() == [2025]


def test_forecasts_follow_regional_trends_and_hold_the_truth(lattice):
    graph, held, gains = Graph(lattice(10)), [], []
    for rng in map(np.random.default_rng, range(12)):
        steps = 3 * graph.smooth(rng.normal(size=(100, 7)), 0.9, "laplacian")
        y = 3 * rng.normal(size=(100, 1)) + (steps + 1).cumsum(axis=1) + rng.normal(size=(100, 7))
        hidden = (np.arange(700) % 7 == 6) | (rng.random(700) < 0.2)
        data = NodeData(adjacency=graph.adjacency, target=y.ravel(), times=np.arange(7.0))
        estimate = SpaceTime().fit(data := data.hiding(hidden)).predict(data)
        lower, upper = estimate.interval()
        held.append(((lower <= y.ravel()) & (y.ravel() <= upper))[6::7].mean())
        gains.append(np.mean((y[:, 6] - estimate.value[6::7]) ** 2) / np.var(y[:, 6] - y[:, 5]))
    assert 0.86 < np.mean(held) < 0.97
    assert np.mean(gains) < 1


def test_other_models_refuse_counts_and_periods(region):
    with pytest.raises(InputError, match="Leave --model out"):
        nodes.predict(region.counts, region.edges, **COUNTS, model="lgc-rp")
    with pytest.raises(InputError, match="--exposure COLUMN"):
        nodes.predict(region.nodes, region.edges, target="rate", model="bym2")


def test_a_field_that_neighbours_predict_well_still_gets_wide_forecasts(lattice):
    rng, (east, north) = np.random.default_rng(0), np.divmod(np.arange(144), 12)
    y = np.column_stack([np.ones(144), east / 12, north / 12]) @ rng.normal(size=(3, 6))
    data = NodeData(adjacency=lattice(12), target=y.ravel(), times=np.arange(6.0))
    data = data.hiding((np.arange(864) % 6 == 5) | (np.arange(864) == 390))
    lower, upper = SpaceTime().fit(data).predict(data).interval()
    assert (upper - lower)[5::6].min() > 2 * y.std(axis=1).mean() > 10 * (upper - lower)[390]
