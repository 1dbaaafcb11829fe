"""LP, LGC, LGC/RP and Correct & Smooth against dense computations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes import LGC, LGCRP, CorrectSmooth, Graph, LabelPropagation, NodeData
from foregraph.nodes.data.graph import correct
from foregraph.nodes.models.correct_smooth import spectral_features

SIZE = 40


def example(seed):
    """A ring with weighted chords, two standardised features and a target."""
    rng = np.random.default_rng(seed)
    source = np.r_[np.arange(SIZE), rng.integers(0, SIZE, SIZE)]
    target = np.r_[np.roll(np.arange(SIZE), 1), rng.integers(0, SIZE, SIZE)]
    adjacency = symmetric_adjacency(source, target, SIZE, rng.uniform(0.2, 3, 2 * SIZE))
    x = rng.normal(size=(SIZE, 2))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = np.where(rng.permutation(SIZE) < 20, 50 + x @ [3, -2] + rng.normal(size=SIZE), np.nan)
    return NodeData(adjacency=adjacency, target=y, columns={"a": x[:, 0], "b": x[:, 1]}), x


def conditional_mean(precision, given, values):
    """By the covariance form, which the library never uses."""
    covariance = np.linalg.inv(precision)
    return covariance[:, given] @ np.linalg.solve(covariance[np.ix_(given, given)], values)


@given(seed=st.integers(0, 1000), alpha=st.floats(0, 0.999))
def test_lp_is_the_conditional_mean_given_the_labels(dense_laplacian, seed, alpha):
    data, _ = example(seed)
    labels = data.target[data.known]
    precision = np.eye(SIZE) + alpha / (1 - alpha) * dense_laplacian(data.adjacency)
    expected = labels.mean() + conditional_mean(precision, data.known, labels - labels.mean())
    found = LabelPropagation(alpha=alpha).fit(data).predict(data).value
    assert found == pytest.approx(expected, abs=1e-6)


@given(seed=st.integers(0, 1000), alpha=st.floats(0, 0.99))
def test_lgc_and_lgc_rp_are_conditional_means_of_the_joint_field(dense_laplacian, seed, alpha):
    data, x = example(seed)
    known, laplacian, omega = data.known, dense_laplacian(data.adjacency), alpha / (1 - alpha)
    smoothed = np.linalg.solve(np.eye(SIZE) + omega * laplacian, x)
    intercept, *beta = np.linalg.lstsq(np.c_[np.ones(SIZE), smoothed][known], data.target[known])[0]
    slope = np.r_[-np.array(beta), 1]
    big_h, h = np.outer(slope, slope) + np.diag([1, 2, 0]), np.array([0.7, 3, omega])
    precision = np.kron(big_h, np.eye(SIZE)) + np.kron(np.diag(h), laplacian)
    everything = np.r_[x.T.ravel(), data.target - intercept]
    for model, labels_given in [(LGC, np.zeros(SIZE, bool)), (LGCRP, known)]:
        given = np.r_[np.ones(2 * SIZE, bool), labels_given]
        expected = intercept + conditional_mean(precision, given, everything[given])[-SIZE:]
        found = model(alpha=alpha).fit(data).predict(data).value
        assert found[~known] == pytest.approx(expected[~known], abs=1e-5)


def test_validation_finds_whether_the_graph_matters(lattice):
    rng, graph = np.random.default_rng(0), Graph(lattice(20))
    x, noise = rng.normal(size=(2, 400))

    def chosen(y):
        target = np.where(rng.random(400) < 0.6, y, np.nan)
        data = NodeData(adjacency=graph.adjacency, target=target, columns={"x": x})
        return LGC().fit(data).chosen["alpha"]

    assert chosen(x + 0.1 * noise) == 0
    assert chosen(graph.smooth(x, 0.8) + 0.01 * noise) == 0.8


def walk_matrix(adjacency, normalisation):
    a = adjacency.toarray().astype(float)
    degree = a.sum(axis=1)
    scales = {
        "symmetric": np.sqrt(np.outer(degree, degree)),
        "row": degree[:, None],
        "column": degree,
    }
    return a / scales[normalisation]


@pytest.mark.parametrize("normalisation", ["symmetric", "row", "column"])
@pytest.mark.parametrize("scale", [None, 1.5])
def test_correct_and_smooth_is_the_limit_of_the_published_sweeps(normalisation, scale):
    (data, _), rng = example(0), np.random.default_rng(1)
    graph, known, walk = (
        Graph(data.adjacency),
        data.known,
        walk_matrix(data.adjacency, normalisation),
    )
    base, labels = rng.dirichlet(np.ones(3), SIZE), np.eye(3)[rng.integers(0, 3, 20)]
    start = np.zeros_like(base)
    start[known] = labels - base[known]
    errors = start
    for _ in range(200):
        errors = 0.2 * start + 0.8 * walk @ errors
        if scale:
            errors[known] = start[known]
    factor = scale or np.abs(start).sum() / 20 / np.abs(errors).sum(axis=1, keepdims=True)
    expected = base + factor * errors
    found = correct(graph, base, labels, known, 0.8, scale=scale, normalisation=normalisation)
    assert found == pytest.approx(expected, abs=1e-7)
    smoothed = expected
    for _ in range(200):
        smoothed = 0.4 * expected + 0.6 * walk @ smoothed
    assert graph.smooth(found, 0.6, normalisation) == pytest.approx(smoothed, abs=1e-7)


def test_the_laplacian_smoother_keeps_constants_and_matches_its_formula():
    data, x = example(0)
    a, graph = data.adjacency.toarray().astype(float), Graph(data.adjacency)
    matrix = np.eye(SIZE) + 9 * (np.diag(a.sum(axis=1)) - a) / a.sum(axis=1).mean()
    assert graph.smooth(x, 0.9, "laplacian") == pytest.approx(np.linalg.solve(matrix, x), abs=1e-7)
    assert graph.smooth(np.ones(SIZE), 0.9, "laplacian") == pytest.approx(1)


def test_spectral_features_span_the_leading_eigenvectors():
    data, _ = example(0)
    a = data.adjacency.toarray().astype(float)
    degree = a.sum(axis=1) + a.sum(axis=1).mean()
    leading = np.linalg.eigh(a / np.sqrt(np.outer(degree, degree)))[1][:, :-4:-1]
    found = spectral_features(Graph(data.adjacency), 3, seed=0) / np.sqrt(SIZE)
    assert np.abs(leading.T @ found) == pytest.approx(np.eye(3), abs=0.02)


def test_a_spectral_base_refuses_another_graph():
    (first, _), (second, _) = example(0), example(1)
    model = CorrectSmooth(base="spectral", eigenvectors=3).fit(first)
    with pytest.raises(ValueError, match="eigenvectors of one graph"):
        model.predict(second)
