import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from foregraph.graph.cholesky import Cholesky


@given(size=st.integers(1, 30), seed=st.integers(0, 1000))
def test_it_agrees_with_dense_algebra_after_an_update(size, seed):
    rng = np.random.default_rng(seed)
    half = rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.1)
    matrix = half @ half.T + np.eye(size)
    upper = sp.coo_array(np.triu(matrix))
    factor = Cholesky(upper.row, upper.col, 1.0 * (upper.row == upper.col))
    factor.update(upper.data)
    inverse = np.linalg.inv(matrix)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert factor.solve(np.eye(size)) == pytest.approx(inverse)
    assert factor.inverse_at(upper.row, upper.col) == pytest.approx(inverse[upper.row, upper.col])
