"""The Gaussian MRF: its conditionals, its draws and its maximum likelihood."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize

from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes import GaussianField, GaussianMRF, Graph, NodeData
from foregraph.nodes.models.gmrf import field as field_module
from foregraph.nodes.models.gmrf.likelihood import Likelihood
from foregraph.nodes.models.gmrf.spectrum import laplacian_spectrum

FIELD = GaussianField(
    np.array([[1.0, 0.3, -0.5], [0.3, 2.0, 0.6], [-0.5, 0.6, 1.0]]), np.array([2.0, 0.8, 5.0])
)


def small_graph(size=12):
    """Weighted, and the last node is an island."""
    rng = np.random.default_rng(0)
    ends = rng.integers(0, size - 1, (2, 2 * size))
    return Graph(symmetric_adjacency(*ends, size, rng.uniform(0.5, 2, 2 * size)))


def dense_covariance(field, laplacian):
    """Attribute by attribute, with the target last."""
    identity = np.eye(len(laplacian))
    return np.linalg.inv(np.kron(field.H, identity) + np.kron(np.diag(field.h), laplacian))


def drawn(graph, labelled, seed):
    rng = np.random.default_rng(seed)
    a, b, y = FIELD.draw(graph, rng).T
    target = np.where(rng.random(graph.size) < labelled, y, np.nan)
    return NodeData(adjacency=graph.adjacency, target=target, columns={"a": a, "b": b}), y


def test_draws_have_the_fields_covariance(dense_laplacian):
    graph, copies = small_graph(), 20_000

    many = Graph(sp.csr_array(sp.kron(sp.eye_array(copies), graph.adjacency)))
    draws = FIELD.draw(many, np.random.default_rng(0)).reshape(copies, 12, 3)
    found = np.cov(draws.transpose(2, 1, 0).reshape(36, copies))
    assert found == pytest.approx(
        dense_covariance(FIELD, dense_laplacian(graph.adjacency)), abs=0.025
    )


def test_conditional_mean_variance_and_draws_match_the_dense_ones(dense_laplacian, monkeypatch):
    graph, rng = small_graph(), np.random.default_rng(0)
    attributes, known = rng.normal(size=(12, 3)), np.arange(12) % 3 == 0
    covariance = dense_covariance(FIELD, dense_laplacian(graph.adjacency))
    given = np.r_[np.ones(24, bool), known]
    gain = covariance[24:, given] @ np.linalg.inv(covariance[np.ix_(given, given)])
    left = covariance[24:, 24:] - gain @ covariance[given, 24:]
    mean = FIELD.mean(graph, attributes[:, :2], attributes[:, 2], known)
    assert mean == pytest.approx(gain @ attributes.T.ravel()[given], abs=1e-7)
    assert FIELD.variance(graph, known, rng) == pytest.approx(np.diag(left), abs=1e-7)
    assert np.cov(FIELD.deviations(graph, known, rng, 5000)) == pytest.approx(left, abs=0.015)
    monkeypatch.setattr(field_module, "_EXACT_VARIANCE_WORK", 0)
    assert FIELD.variance(graph, known, rng) == pytest.approx(np.diag(left), rel=0.1, abs=1e-9)


@pytest.mark.parametrize("conditional", [False, True])
def test_the_fit_maximises_the_dense_likelihood_with_labels_missing(
    lattice, dense_laplacian, conditional
):
    graph, size = Graph(lattice(8)), 64
    laplacian, truth = (
        dense_laplacian(graph.adjacency),
        GaussianField(FIELD.H[::2, ::2], FIELD.h[::2]),
    )
    attributes, known = truth.draw(graph, np.random.default_rng(3)), np.arange(size) % 3 > 0

    def loss(field):
        covariance = dense_covariance(field, laplacian)

        def of(labels):
            seen = np.r_[np.ones(size, bool), labels]
            part, values = covariance[np.ix_(seen, seen)], attributes.T.ravel()[seen]
            return (np.linalg.slogdet(part)[1] + values @ np.linalg.solve(part, values)) / 2

        return of(known) - conditional * of(np.zeros(size, bool))

    def unpack(numbers):
        root = np.array([[np.exp(numbers[0]), 0], [numbers[1], np.exp(numbers[2])]])
        return GaussianField(root @ root.T, np.exp(numbers[3:]))

    best = minimize(lambda numbers: loss(unpack(numbers)), np.zeros(5), tol=1e-3)
    spectra = (laplacian_spectrum(graph.normalised, among, 0) for among in (known | True, ~known))
    likelihood = Likelihood(graph, attributes[:, :1], attributes[:, 1], known, *spectra)
    found, _ = likelihood.maximise_conditional() if conditional else likelihood.maximise()
    assert loss(found) == pytest.approx(best.fun, abs=0.01)
    assert loss(truth) > best.fun + 0.1


@pytest.mark.parametrize(
    ("labelled", "likelihood"), [(1, "joint"), (0.4, "joint"), (0.4, "conditional")]
)
def test_h_and_big_h_are_recovered_from_a_draw(lattice, labelled, likelihood, monkeypatch):
    monkeypatch.setattr(GaussianMRF, "screening_folds", 1)
    data, _ = drawn(Graph(lattice(130)), labelled, seed=0)
    model = GaussianMRF(likelihood=likelihood).fit(data, intervals=False)
    assert pytest.approx(FIELD.H, abs=0.15) == model.field.H
    assert model.field.h == pytest.approx(FIELD.h, rel=0.15)
    assert model.field.beta == pytest.approx(FIELD.beta, abs=0.12)


def test_lanczos_quadrature_gives_the_log_determinant(lattice, dense_laplacian):
    graph, among = Graph(lattice(30)), np.random.default_rng(0).random(900) < 0.7
    spectrum = laplacian_spectrum(graph.normalised, among, seed=0)
    matrix = (np.eye(900) + 20 * dense_laplacian(graph.adjacency))[np.ix_(among, among)]
    estimate = spectrum.weights @ np.log1p(20 * spectrum.values)
    assert estimate == pytest.approx(np.linalg.slogdet(matrix)[1], rel=0.005)


def test_imputations_keep_the_labels_and_vary_as_much_as_the_truth_does(lattice):
    data, truth = drawn(Graph(lattice(30)), 0.5, seed=1)
    model, gaps = GaussianMRF(likelihood="joint").fit(data, intervals=False), ~data.known
    draws = np.array(list(model.impute(data, 60)))
    mean, variance = model.conditional(data)
    assert (draws[:, data.known] == truth[data.known]).all()
    assert (variance[data.known] == 0).all()
    assert draws.var(axis=0)[gaps].mean() == pytest.approx(variance[gaps].mean(), rel=0.1)
    assert np.mean((truth - mean)[gaps] ** 2 / variance[gaps]) == pytest.approx(1, abs=0.2)


def test_without_edges_the_field_is_a_regression_even_if_the_gaps_differ(lattice):
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    y = 2 * x + rng.normal(size=900)
    data = NodeData(adjacency=lattice(30) * 0, target=y, columns={"x": x}).hiding(x > 1)
    model = GaussianMRF(likelihood="conditional").fit(data, intervals=False)
    assert model.field.alpha < 0.01
    assert model.field.beta == pytest.approx(np.polyfit(x[x <= 1], y[x <= 1], 1)[0], rel=0.02)


def test_the_levels_error_is_that_of_generalised_least_squares(dense_laplacian):
    graph, known = small_graph(), np.arange(12) % 3 > 0
    precision = FIELD.h_yy * np.eye(12) + FIELD.h[-1] * dense_laplacian(graph.adjacency)
    covariance = np.linalg.inv(precision)[np.ix_(known, known)]
    assert FIELD.level_error(graph, known) == pytest.approx(np.linalg.inv(covariance).sum() ** -0.5)
