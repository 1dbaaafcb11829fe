"""The sparse, fused layers against a dense transcription of the paper's equations 1 and 2."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

from foregraph.graph import product
from foregraph.graph.adjacency import normalised
from foregraph.graph.product import as_operator, multiply
from foregraph.learn.compiling import jit
from foregraph.learn.graph_layers import (
    chebyshev_basis,
    graph_lstm,
    init_chebyshev,
    init_graph_lstm,
)
from foregraph.learn.layers import dense

NODES, FEATURES, HIDDEN = 12, 5, 4


def random_graph(rng):
    upper = np.triu(rng.random((NODES, NODES)) < 0.3, 1)
    upper[0] = False  # an isolated node
    return (upper | upper.T).astype(np.float32)


def operator(adjacency):
    return as_operator(normalised(sp.csr_array(adjacency)))


def zeta(weights, x, adjacency):
    degree = adjacency.sum(axis=1)
    root = np.diag(np.where(degree > 0, 1 / np.sqrt(np.maximum(degree, 1)), 0))
    laplacian = 2 * (np.eye(NODES) - root @ adjacency @ root) / 2 - np.eye(NODES)
    terms = [x, laplacian @ x]
    for _ in weights[2:]:
        terms.append(2 * laplacian @ terms[-1] - terms[-2])
    return sum(term @ weight for term, weight in zip(terms, weights, strict=False))


@pytest.mark.parametrize("order", [1, 2, 4])
def test_chebyshev_layer(order):
    rng = np.random.default_rng(0)
    adjacency, x = random_graph(rng), rng.normal(size=(NODES, FEATURES)).astype(np.float32)
    params = init_chebyshev(rng, FEATURES, HIDDEN, order)
    ours = dense(params, chebyshev_basis(operator(adjacency), x, order))
    np.testing.assert_allclose(
        ours, zeta(np.split(params["weight"], order), x, adjacency), atol=1e-5
    )


@pytest.mark.parametrize("length", [1, 3])
def test_lstm_cell(length):
    rng, order = np.random.default_rng(1), 3
    params = init_graph_lstm(rng, FEATURES, HIDDEN, order)
    params["input"]["bias"] = rng.normal(size=4 * HIDDEN).astype(np.float32)
    graphs = [random_graph(rng) for _ in range(length)]
    xs = rng.normal(size=(length, NODES, FEATURES)).astype(np.float32)
    w_x, w_h = (
        [np.split(gate, order) for gate in np.split(w, 4, axis=1)]
        for w in (params["input"]["weight"], params["hidden"])
    )
    bias, (w_ci, w_cf, w_co) = np.split(params["input"]["bias"], 4), params["peephole"]
    h = c = np.zeros((NODES, HIDDEN))
    for a, x in zip(graphs, xs, strict=True):
        gate = [zeta(w_x[k], x, a) + zeta(w_h[k], h, a) + bias[k] for k in range(4)]
        i, f = expit(gate[0] + w_ci * c), expit(gate[1] + w_cf * c)
        c = f * c + i * np.tanh(gate[2])
        h = expit(gate[3] + w_co * c) * np.tanh(c)
    snapshots = [
        (operator(a), chebyshev_basis(operator(a), x, order))
        for a, x in zip(graphs, xs, strict=True)
    ]
    nodes = np.array([7, 0, 3, 7])
    np.testing.assert_allclose(jax.jit(graph_lstm)(params, snapshots, nodes), h[nodes], atol=1e-5)


@pytest.mark.parametrize("columns", [3, 64], ids=["JAX's kernel", "ours"])
def test_the_products_gradient_is_the_dense_one(monkeypatch, columns):
    monkeypatch.setattr(product, "_WORTH_A_CALLBACK", 0)
    rng = np.random.default_rng(2)
    adjacency, x = random_graph(rng), rng.normal(size=(NODES, columns)).astype(np.float32)
    matrix = normalised(sp.csr_array(adjacency)).toarray()
    gradient = jax.jit(jax.grad(lambda x: jnp.sin(multiply(operator(adjacency), x)).sum()))
    np.testing.assert_allclose(gradient(x), matrix.T @ np.cos(matrix @ x), atol=1e-5)
    assert "callback" not in gradient.trace(x).lower(lowering_platforms=("cuda",)).as_text()


def test_our_kernel_gives_the_same_bits_on_any_number_of_threads(monkeypatch):
    rng, products = np.random.default_rng(3), []
    adjacency, x = random_graph(rng), rng.normal(size=(NODES, 32)).astype(np.float32)
    adjacency[-1] = adjacency[:, -1] = 0  # so that both the first row and the last are empty
    for threads in (1, 2, 2 * NODES):
        monkeypatch.setattr(product, "cores", lambda threads=threads: threads)
        products.append(np.full_like(x, np.nan))
        product._in_threads(None, products[-1], operator(adjacency), x)
        np.testing.assert_array_equal(products[-1], products[0])
    np.testing.assert_allclose(products[0], normalised(sp.csr_array(adjacency)) @ x, atol=1e-6)


def test_ctrl_c_during_our_kernel_is_still_an_interrupt(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(product, "_WORTH_A_CALLBACK", 0)
    monkeypatch.setattr(product, "_multiply", interrupt)
    with pytest.raises(KeyboardInterrupt):
        jit(multiply)(operator(np.ones((2, 2), np.float32)), np.ones((2, 32), np.float32))
