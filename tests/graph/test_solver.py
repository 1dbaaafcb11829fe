import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph.errors import FitError
from foregraph.graph import solver
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.graph.solver import solve


def system(size, rng):
    ends = rng.integers(0, size, (2, 3 * size))
    adjacency = symmetric_adjacency(*ends, size, rng.uniform(0.1, 5, 3 * size))
    return adjacency, adjacency.astype(float).sum(axis=1) + 0.1


@given(
    size=st.integers(1, 40),
    columns=st.sampled_from([(), (1,), (3,), (16,), (35,)]),
    coupling=st.floats(0, 1),
    dtype=st.sampled_from([np.float32, np.float64]),
    share_fixed=st.sampled_from([0, 0.3, 1]),
    seed=st.integers(0, 1000),
)
def test_equals_a_dense_solve(size, columns, coupling, dtype, share_fixed, seed):
    rng = np.random.default_rng(seed)
    adjacency, diagonal = system(size, rng)
    values, fixed = rng.normal(size=(size, *columns)).astype(dtype), rng.random(size) < share_fixed
    matrix = np.diag(diagonal) - coupling * adjacency.toarray().astype(float)
    matrix[fixed] = np.eye(size)[fixed]
    before = values.copy()
    found = solve(adjacency, diagonal, coupling, values, fixed=fixed if share_fixed else None)
    assert found.dtype == dtype
    assert found == pytest.approx(
        np.linalg.solve(matrix, values), abs=2e-3 if dtype is np.float32 else 1e-6
    )
    assert np.array_equal(found[fixed], values[fixed])
    assert np.array_equal(values, before)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-11])
def test_every_column_meets_the_tolerance_whatever_its_size(tolerance):
    rng = np.random.default_rng(0)
    adjacency, diagonal = system(500, rng)
    values = rng.normal(size=(500, 3)) * [1e-8, 1, 1e8]
    x = solve(adjacency, diagonal, 1.0, values, tolerance=tolerance)
    residual = values - diagonal[:, None] * x + adjacency @ x
    ratio = np.sqrt((1 / diagonal) @ residual**2 / ((1 / diagonal) @ values**2))
    assert (ratio <= tolerance).all()
    assert (ratio > tolerance / 100).all()


@pytest.mark.parametrize(("size", "columns"), [(70_000, 2), (4000, 35)])
def test_threads_do_not_change_the_answer(monkeypatch, size, columns):
    rng = np.random.default_rng(0)
    adjacency, diagonal = system(size, rng)
    values, answers = rng.normal(size=(size, columns)), []
    for threads in (1, 3):
        monkeypatch.setattr(solver, "cores", lambda threads=threads: threads)
        answers.append(solve(adjacency, diagonal, 0.5, values))
    assert np.array_equal(*answers)
    assert np.allclose(
        diagonal[:, None] * answers[0] - 0.5 * (adjacency @ answers[0]), values, 0, 1e-6
    )


@pytest.fixture
def swept(monkeypatch):
    """Small graphs then take the path of large ones."""
    monkeypatch.setattr(solver, "_WORTH_SWEEPING", 300)


@pytest.mark.parametrize("share_fixed", [0, 0.3])
def test_sweeps_reach_the_same_answer_in_fewer_steps(swept, monkeypatch, share_fixed):
    rng = np.random.default_rng(0)
    adjacency, diagonal = system(300, rng)
    values, fixed = rng.normal(size=(300, 9)), rng.random(300) < share_fixed
    matrix = np.diag(diagonal) - 0.9 * adjacency.toarray().astype(float)
    matrix[fixed] = np.eye(300)[fixed]
    asked = {"fixed": fixed if share_fixed else None, "max_steps": 16}
    with pytest.raises(FitError):
        solve(adjacency, diagonal, 0.9, values, **asked, keep_ties=True)
    answers = []
    for threads in (1, 3):
        monkeypatch.setattr(solver, "cores", lambda threads=threads: threads)
        answers.append(solve(adjacency, diagonal, 0.9, values, **asked))
    assert np.array_equal(*answers)
    assert answers[0] == pytest.approx(np.linalg.solve(matrix, values), abs=1e-7)
    assert np.array_equal(answers[0][fixed], values[fixed])


def test_nodes_with_the_same_neighbours_can_stay_tied(swept):
    rng = np.random.default_rng(0)
    source, target = rng.integers(1, 299, (2, 900))
    adjacency = symmetric_adjacency(np.r_[source, 0, 299], np.r_[target, 150, 150], 300)
    x = solve(adjacency, adjacency.sum(axis=1) + 0.1, 0.9, np.eye(300)[:, 7:9], keep_ties=True)
    assert np.array_equal(x[0], x[299])


def test_failure_to_converge_is_an_error():
    adjacency, diagonal = system(200, np.random.default_rng(0))
    with pytest.raises(FitError, match="did not converge"):
        solve(adjacency, diagonal, 1.0, np.arange(200.0), max_steps=3)
    with pytest.raises(FitError, match="did not converge"):
        solve(adjacency, diagonal, 1.0, np.full(200, np.nan))
