"""Sparse Cholesky factors, for the determinants and variances that an iterative solver lacks."""

import numpy as np
import qdldl
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel


class Cholesky:
    """A = P (I + L) D (I + L)ᵀ Pᵀ, by QDLDL (Stellato et al. 2020) in minimum-degree order.

    A is given by the entries of its upper triangle, each once. `update` changes their values.
    """

    def __init__(self, rows: Ints, columns: Ints, values: Floats) -> None:
        self._matrix = sp.csc_matrix((np.arange(1.0, len(rows) + 1), (rows, columns)))
        self._entry = self._matrix.data.astype(int) - 1
        self._matrix.data = values[self._entry]
        self._solver = qdldl.Solver(self._matrix, upper=True)
        self._lower, self._pivots, self._order = self._solver.factors()

    def update(self, values: Floats) -> None:
        self._matrix.data = values[self._entry]
        self._solver.update(self._matrix, upper=True)
        self._lower, self._pivots, self._order = self._solver.factors()

    @property
    def work(self) -> float:
        """About how many multiplications one factorisation takes."""
        return float((np.diff(self._lower.indptr).astype(float) ** 2).sum())

    @property
    def log_determinant(self) -> float:
        return float(np.log(self._pivots).sum())

    def solve(self, values: Floats) -> Floats:
        """A⁻¹ values, for (size, columns) values."""
        return np.column_stack([self._solver.solve(column) for column in values.T])

    def draw(self, rng: np.random.Generator) -> Floats:
        """A Gaussian vector whose precision is A."""
        noise = np.sqrt(self._pivots) * rng.standard_normal(len(self._pivots))
        noise[self._order] = noise + self._lower @ noise
        return self.solve(noise[:, None])[:, 0]

    def inverse_at(self, rows: Ints, columns: Ints) -> Floats:
        """Entries of A⁻¹, at places where A has entries."""
        lower, place = self._lower, np.argsort(self._order)
        below, diagonal = _selected_inverse(lower.indptr, lower.indices, lower.data, self._pivots)
        first, second = np.sort([place[rows], place[columns]], axis=0)
        entries: Floats = diagonal[first]
        if (apart := first != second).any():
            inverse = sp.csc_array((below, lower.indices, lower.indptr), lower.shape)
            entries[apart] = inverse[second[apart], first[apart]]
        return entries


@kernel
def _selected_inverse(
    starts: Ints, rows: Ints, lower: Floats, pivots: Floats
) -> tuple[Floats, Floats]:
    """The inverse on the pattern of L, and its diagonal (Takahashi, Fagan and Chin 1973)."""
    size = len(pivots)
    below, diagonal = np.zeros(len(lower)), np.zeros(size)
    column, total = np.zeros(size), np.zeros(size)  # one column of L and of the inverse, dense
    for j in range(size - 1, -1, -1):
        # Unsigned positions spare numba its check for negative ones.
        first, stop = np.uintp(starts[j]), np.uintp(starts[j + 1])
        for own in range(first, stop):
            column[rows[own]], total[rows[own]] = lower[own], 0
        last = rows[starts[j + 1] - 1] if first < stop else 0
        for own in range(first, stop):
            k = rows[own]
            weight, along = lower[own], diagonal[k] * lower[own]
            for entry in range(np.uintp(starts[k]), np.uintp(starts[k + 1])):
                if rows[entry] > last:
                    break
                i = np.uint32(rows[entry])
                total[i] += below[entry] * weight
                along += below[entry] * column[i]
            total[k] += along
        diagonal[j] = 1 / pivots[j]
        for own in range(first, stop):
            below[own], column[rows[own]] = -total[rows[own]], 0
            diagonal[j] -= lower[own] * below[own]
    return below, diagonal
