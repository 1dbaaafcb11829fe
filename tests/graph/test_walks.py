"""The kernels behind pair features, against dense linear algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from foregraph.graph.cooccurrence import Strongest, cooccurrence
from foregraph.graph.similarity import nearest, strongest, unit_rows
from foregraph.graph.svd import truncated_svd
from foregraph.graph.walks import RandomWalks, RowWalks, multiplex, pair_walks

seeds = st.integers(0, 1000)


def sparse(rng, rows, columns, density=0.3):
    values = rng.random((rows, columns)) * (rng.random((rows, columns)) < density)
    return sp.csr_array(values.astype(np.float32))


@given(seeds)
def test_cooccurrence(seed):
    rng = np.random.default_rng(seed)
    groups, weights = sparse(rng, 20, 9).sign(), rng.random((20, 2))
    found, dense = cooccurrence(groups, weights), groups.toarray()
    for kind in range(2):
        ours = sp.csr_array((found.weights[kind], found.columns, found.starts), (9, 9))
        assert ours.has_sorted_indices
        np.testing.assert_allclose(
            ours.toarray(), dense.T * weights[:, kind] @ dense * (1 - np.eye(9)), atol=1e-5
        )
    u = np.repeat(np.arange(9), np.diff(found.starts))
    np.testing.assert_array_equal(
        found.first, (dense[:, u] * dense[:, found.columns]).argmax(axis=0)
    )


def test_a_cut_row_keeps_its_strongest_entries():
    rng = np.random.default_rng(0)
    groups, weights, scale = sparse(rng, 60, 30, 0.1).sign(), rng.random((60, 1)), rng.random(30)
    found, dense = cooccurrence(groups, weights, Strongest(8, scale)), groups.toarray()
    whole = dense.T * weights[:, 0] @ dense * (1 - np.eye(30))
    ours = sp.csr_array((found.weights[0], found.columns, found.starts), (30, 30))
    np.testing.assert_allclose(ours.toarray(), whole * (highest(whole * scale, 8) > 0), atol=1e-5)
    np.testing.assert_allclose(found.totals[0], whole.sum(axis=1), atol=1e-4)


def test_random_walks_are_drawn_by_their_weights():
    rng = np.random.default_rng(0)
    ends, through, (first, second) = sparse(rng, 9, 6), rng.random(9), rng.random((2, 6))
    first[2], dense = 0, ends.toarray()
    weights = np.outer(first, second) * (dense.T * through @ dense)
    expected, drawn = 100_000 * weights / weights.sum(), np.zeros((6, 6))
    np.add.at(drawn, RandomWalks(ends, through, first, second).draw(100_000, rng), 1)
    assert (abs(drawn - expected) <= 4 * np.sqrt(expected)).all()


@given(seeds)
def test_walks_of_pairs_and_of_rows(seed):
    rng = np.random.default_rng(seed)
    left, right, (u, v) = sparse(rng, 8, 30), sparse(rng, 8, 30), rng.integers(8, size=(2, 40))
    ours = pair_walks(
        multiplex(left, [left.data] * 8), multiplex(right, [right.data * k for k in range(8)]), u, v
    )
    np.testing.assert_allclose(
        ours, np.outer(range(8), (left @ right.T).toarray()[u, v]), atol=1e-4
    )


@pytest.mark.parametrize("density", [0.04, 0.5])
def test_rows_of_walks_on_sparse_and_dense_graphs(density):
    rng = np.random.default_rng(0)
    half = sp.random_array((40, 40), density=density, dtype=np.float32, rng=rng)
    dense, through, rows = (half + half.T).toarray(), rng.random(40), np.array([2, 9, 14])
    np.testing.assert_allclose(
        RowWalks(sp.csr_array(dense), through)(rows, 31),
        (dense * through @ dense)[rows, :31],
        atol=1e-5,
    )


def highest(dense, count):
    return np.where(dense >= np.sort(dense, axis=1)[:, -count, None], dense, 0).clip(0)


@pytest.mark.parametrize("size", [7, 203])
def test_nearest_and_strongest(size):
    rng = np.random.default_rng(0)
    vectors, matrix = rng.normal(size=(size, 6)).astype(np.float32), sparse(rng, 9, size)
    products = vectors @ vectors.T * (1 - np.eye(size))
    np.testing.assert_allclose(nearest(vectors, 5, 1e-6).toarray(), highest(products, 5), atol=1e-5)
    np.testing.assert_array_equal(strongest(matrix, 5).toarray(), highest(matrix.toarray(), 5))


@pytest.mark.parametrize(("searched", "share"), [(600, 0.97), (180, 0.9)])
def test_a_search_among_similar_rows_finds_nearly_all_of_the_nearest(searched, share):
    """With the smaller search, the rows are first split into regions."""
    rng = np.random.default_rng(0)
    vectors = unit_rows(rng.normal(size=(30, 16)).repeat(100, 0) + rng.normal(0, 0.4, (3000, 16)))
    vectors[::50] = 0
    exact = highest(vectors @ vectors.T * (1 - np.eye(3000)), 5)
    found = nearest(vectors, 5, 1e-6, searched).toarray()
    assert np.isclose(found, exact, atol=1e-5)[exact > 0].mean() > share
    assert not found.diagonal().any()


def test_the_truncated_svd_recovers_a_low_rank_matrix():
    rng = np.random.default_rng(0)
    dense = (rng.normal(size=(40, 3)) @ rng.normal(size=(3, 25))).astype(np.float32)
    directions, values = truncated_svd(sp.csr_array(dense), 6, seed=0)
    np.testing.assert_allclose(values, np.linalg.svd(dense)[1][:6], atol=1e-2)
    np.testing.assert_allclose(directions @ directions.T @ dense, dense, atol=1e-3)
