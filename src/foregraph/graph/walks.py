"""Two-step walks, Σ_w left[u, w] · right[v, w], for listed pairs and for whole rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import load, store
from foregraph.parallel import thread_map

# Every entry carries this many weights, so that one pass over the graph serves them all.
MAX_LAYERS = 8
# For the walks through a node that has this share of all as neighbours, BLAS is the faster.
_DENSE = 0.2
_STEPS_A_THREAD = 20_000_000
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


def every_layer(matrix: sp.csr_array) -> Multiplex:
    """One matrix as all the layers, at an eighth of the memory. It can only be `right`."""
    columns = matrix.indices.astype(np.int32, copy=False)
    return Multiplex(matrix.indptr.astype(np.int64), columns, matrix.data, matrix.shape[1])


def pair_walks(left: Multiplex, right: Multiplex, u: Ints, v: Ints) -> Floats:
    """Each layer's walk for each pair: (MAX_LAYERS, pairs).

    Pairs with one u share the cost of left's row, so put the longer rows on the left.
    """
    sums = np.empty((len(u), MAX_LAYERS), np.float32)
    u, v = u.astype(np.int32, copy=False), v.astype(np.int32, copy=False)
    order = grouped(u, len(left.starts) - 1)

    def walk(part: Ints) -> None:
        _pair_walks(*left, *right[:3], u[part], v[part], part, sums.reshape(-1, *_ROW))

    # On a dense graph one call is most of a ranking, so it must not keep to one core.
    steps = len(v) * len(right.columns) // len(right.starts)
    parts = np.array_split(order, 1 + min(steps // _STEPS_A_THREAD, 16))
    list(thread_map(walk, parts) if len(parts) > 1 else map(walk, parts))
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
            met = load(row, right_columns[np.uint64(entry)])
            if right_values.ndim == 1:
                total = total + right_values[entry] * met
            else:
                total = total + met * load(right_values, entry)
        store(sums, places[pair], total)
        if pair + 1 == len(u) or u[pair] != u[pair + 1]:
            for entry in spread:
                store(row, left_columns[entry], nothing)


def shared_sums(matrix: sp.csr_array, through: Floats, u: Ints, v: Ints) -> Floats:
    """(M diag(through) Mᵀ)[u, v] for each pair, from the matrix as it is. Put longer rows in u."""
    sums = np.empty(len(u), np.float32)
    u, v = u.astype(np.int32, copy=False), v.astype(np.int32, copy=False)
    graph, through = _arrays(matrix), through.astype(np.float32)
    parts = np.array_split(grouped(u, matrix.shape[0]), 1 + min(len(u) // 20_000, 64))
    list(thread_map(lambda part: _shared_sums(*graph, through, u, v, part, sums), parts))
    return sums


def _arrays(matrix: sp.csr_array) -> tuple[Ints, Ints, Floats]:
    """Unsigned columns spare a kernel the test for an index from the end."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int64), columns, matrix.data


@kernel
def _shared_sums(
    starts: Ints, columns: Ints, values: Floats, through: Floats,
    u: Ints, v: Ints, order: Ints, sums: Floats,
) -> None:  # fmt: skip
    row, spread = np.zeros(len(through), np.float32), -1
    for pair in order:
        if u[pair] != spread:
            for column in columns[starts[spread] : starts[spread + 1]]:
                row[column] = 0
            spread = u[pair]
            for entry in range(starts[spread], starts[spread + 1]):
                row[columns[entry]] = values[entry] * through[columns[entry]]
        entries, total = slice(starts[v[pair]], starts[v[pair] + 1]), np.float32(0)
        ends, strengths = columns[entries], values[entries]
        for entry in range(len(ends)):
            total += row[ends[entry]] * strengths[entry]
        sums[pair] = total


class RowWalks:
    """Some rows of M diag(through) Mᵀ, cut at a width.

    Args:
        transposed: Mᵀ, with sorted rows. By default M is symmetric, and serves as its own.
    """

    def __init__(
        self, matrix: sp.csr_array, through: Floats, transposed: sp.csr_array | None = None
    ) -> None:
        transposed = matrix if transposed is None else transposed
        is_busy = np.diff(transposed.indptr) > _DENSE * matrix.shape[0]
        self._busy, self._busy_through = transposed[is_busy].toarray(), through[is_busy].astype("f")
        self._through = np.where(is_busy, 0, through).astype(np.float32)
        self._sparse = *_arrays(matrix), *_arrays(transposed)

    def __call__(self, rows: Ints, width: int) -> Floats:
        block: Floats = (self._busy[:, rows].T * self._busy_through) @ self._busy[:, :width]
        _row_walks(*self._sparse, self._through, rows.astype(np.int64), block)
        return block


@kernel
def _row_walks(
    starts: Ints, middles: Ints, values: Floats,
    middle_starts: Ints, columns: Ints, middle_values: Floats,
    through: Floats, rows: Ints, block: Floats,
) -> None:  # fmt: skip
    for position, node in enumerate(rows):
        sums = block[position]
        for step in range(starts[node], starts[node + 1]):
            middle = middles[step]
            weight = values[step] * through[middle]
            if weight:
                entries = slice(middle_starts[middle], middle_starts[middle + 1])
                ends, strengths = columns[entries], middle_values[entries]
                for entry in range(np.searchsorted(ends, len(sums))):
                    sums[ends[entry]] += weight * strengths[entry]


class RandomWalks:
    """Two-step walks u, w, v, drawn by their weights (Cohen and Lewis 1999).

    A walk weighs first[u] · ends[w, u] · through[w] · ends[w, v] · second[v].
    """

    def __init__(self, ends: sp.csr_array, through: Floats, first: Floats, second: Floats) -> None:
        self._ends = ends
        self._sums = [
            np.r_[0, np.cumsum(ends.data * side[ends.indices], dtype=float)]
            for side in (first, second)
        ]
        self._weights = through * np.prod([np.diff(of[ends.indptr]) for of in self._sums], axis=0)
        self.total = float(self._weights.sum()) or 1.0

    def draw(self, count: float, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """About `count` walks' ends. Each walk is drawn an independent Poisson number of times."""
        times = rng.poisson(self._weights * (count / self.total))

        def end(sums: Floats) -> Ints:
            bounds = sums[self._ends.indptr]
            places = np.repeat(np.diff(bounds), times) * (1 - rng.random(times.sum()))
            places += np.repeat(bounds[:-1], times)
            found: Ints = self._ends.indices.take(np.searchsorted(sums, places) - 1, mode="clip")
            return found

        return end(self._sums[0]), end(self._sums[1])
