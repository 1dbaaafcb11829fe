"""Two-step walks, Σ_w left[u, w] · right[v, w], for listed pairs and for whole rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import load, store

# Every entry carries this many weights, so that one pass over the graph serves them all.
MAX_LAYERS = 8
# Past this share of all pairs, a dense product is the faster.
_DENSE = 0.2
_ROW = (2, 4)  # the shape that `simd` loads as one vector of eight


class Multiplex(NamedTuple):
    """Up to `MAX_LAYERS` sparse matrices with one pattern: the layers of a multiplex graph."""

    starts: Ints
    columns: Ints
    values: Floats  # (entries, *_ROW)
    width: int


def multiplex(pattern: sp.csr_array, layers: Iterable[Floats]) -> Multiplex:
    values, filled = np.zeros((pattern.nnz, MAX_LAYERS), np.float32), list(layers)
    # A stretch at a time, so that the strided writes stay in the processor's cache.
    for start in range(0, pattern.nnz, 8192):
        for index, layer in enumerate(filled):
            values[start : start + 8192, index] = layer[start : start + 8192]
    columns = pattern.indices.astype(np.int32, copy=False)
    return Multiplex(
        pattern.indptr.astype(np.int64), columns, values.reshape(-1, *_ROW), pattern.shape[1]
    )


def pair_walks(left: Multiplex, right: Multiplex, u: Ints, v: Ints) -> Floats:
    """Each layer's walk for each pair: (MAX_LAYERS, pairs).

    Pairs with one u share the cost of left's row, so put the longer rows on the left.
    """
    sums = np.empty((len(u), MAX_LAYERS), np.float32)
    u, v = u.astype(np.int32, copy=False), v.astype(np.int32, copy=False)
    order = grouped(u, len(left.starts) - 1)
    _pair_walks(*left, *right[:3], u[order], v[order], order, sums.reshape(-1, *_ROW))
    return sums.T


@kernel
def grouped(keys: Ints, size: int) -> Ints:
    """A counting sort's order."""
    places = np.zeros(size + 1, np.int64)
    for key in keys:
        places[key + 1] += 1
    places = np.cumsum(places)
    order = np.empty(len(keys), np.int64)
    for position, key in enumerate(keys):
        order[places[key]] = position
        places[key] += 1
    return order


@kernel
def _pair_walks(
    left_starts: Ints, left_columns: Ints, left_values: Floats, width: int,
    right_starts: Ints, right_columns: Ints, right_values: Floats,
    u: Ints, v: Ints, places: Ints, sums: Floats,
) -> None:  # fmt: skip
    row = np.zeros((max(width, 1), *_ROW), np.float32)
    nothing = load(row, 0)
    for pair in range(len(u)):
        spread = range(left_starts[u[pair]], left_starts[u[pair] + 1])
        if pair == 0 or u[pair] != u[pair - 1]:
            for entry in spread:
                store(row, left_columns[entry], load(left_values, entry))
        total = nothing
        for entry in range(right_starts[v[pair]], right_starts[v[pair] + 1]):
            total = total + load(row, right_columns[np.uint64(entry)]) * load(right_values, entry)
        store(sums, places[pair], total)
        if pair + 1 == len(u) or u[pair] != u[pair + 1]:
            for entry in spread:
                store(row, left_columns[entry], nothing)


class RowWalks:
    """Some rows of M diag(through) M, cut at a width. M is symmetric, with sorted rows."""

    def __init__(self, matrix: sp.csr_array, through: Floats) -> None:
        self._through, size = through.astype(np.float32), matrix.shape[0]
        starts = matrix.indptr.astype(np.int64)
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        self._sparse = starts, columns, matrix.data
        self._dense = matrix.toarray() if matrix.nnz > _DENSE * size**2 else None

    def __call__(self, rows: Ints, width: int) -> Floats:
        block: Floats
        if self._dense is None:
            block = np.zeros((len(rows), width), np.float32)
            _row_walks(*self._sparse, self._through, rows.astype(np.int64), block)
        else:
            block = (self._dense[rows] * self._through) @ self._dense[:width].T
        return block


@kernel
def _row_walks(
    starts: Ints, columns: Ints, values: Floats, through: Floats, rows: Ints, block: Floats
) -> None:
    for position, node in enumerate(rows):
        sums = block[position]
        for step in range(starts[node], starts[node + 1]):
            middle = columns[step]
            weight = values[step] * through[middle]
            ends = columns[starts[middle] : starts[middle + 1]]
            strengths = values[starts[middle] : starts[middle + 1]]
            for entry in range(np.searchsorted(ends, len(sums))):
                sums[ends[entry]] += weight * strengths[entry]
