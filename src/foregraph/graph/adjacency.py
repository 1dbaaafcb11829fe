"""From edge lists to symmetric CSR matrices and their normalised forms."""

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.compiled import kernel


def symmetric_adjacency(
    source: Ints, target: Ints, size: int, weight: Floats | None = None
) -> sp.csr_array:
    """The float32 adjacency of an undirected graph without self-loops.

    The weights of repeated edges add up. With no weights, every edge counts once.
    """
    keep = source != target
    values = np.ones(keep.sum(), np.float32) if weight is None else weight[keep].astype(np.float32)
    ends = source[keep].astype(np.int32), target[keep].astype(np.int32)
    one_way = sp.csr_array((values, ends), shape=(size, size))
    adjacency = one_way + one_way.T
    if weight is None:
        adjacency.data[:] = 1
    adjacency.sort_indices()
    return adjacency


def simple_adjacency(source: Ints, target: Ints, size: int) -> sp.csr_array:
    """`symmetric_adjacency` in linear time, for edges that stand once, with source > target."""
    starts, columns = _sorted_rows(np.asarray(source, np.int32), np.asarray(target, np.int32), size)
    graph = sp.csr_array((np.ones(len(columns), np.float32), columns, starts), (size, size))
    graph.has_canonical_format = True
    return graph


@kernel
def _sorted_rows(source: Ints, target: Ints, size: int) -> tuple[Ints, Ints]:
    """Writing one triangle's rows in turn into the other triangle leaves that one sorted."""
    starts, below = np.zeros(size + 1, np.int32), np.zeros(size, np.int32)
    for edge in range(len(source)):
        below[source[edge]] += 1
        starts[target[edge] + 1] += 1
    for node in range(size):
        starts[node + 1] += starts[node] + below[node]
    columns, ends = np.empty(starts[-1], np.int32), starts[:-1].copy()
    for edge in range(len(source)):
        columns[ends[source[edge]]] = target[edge]
        ends[source[edge]] += 1
    for node in range(size):
        for other in columns[starts[node] : starts[node] + below[node]]:
            columns[ends[other]] = node
            ends[other] += 1
    ends = starts[:-1].copy()
    for node in range(size):
        for other in columns[starts[node] + below[node] : starts[node + 1]]:
            columns[ends[other]] = node
            ends[other] += 1
    return starts, columns


def has_entries(matrix: sp.csr_array, rows: Ints, columns: Ints) -> Bools:
    """Which cells are in a matrix's pattern. SciPy's indexing would read whole rows."""
    matrix.sort_indices()
    return _has_entries(matrix.indptr, matrix.indices, rows, columns)


@kernel
def _has_entries(starts: Ints, indices: Ints, rows: Ints, columns: Ints) -> Bools:
    found = np.empty(len(rows), np.bool_)
    for cell in range(len(rows)):
        row = indices[starts[rows[cell]] : starts[rows[cell] + 1]]
        place = np.searchsorted(row, columns[cell])
        found[cell] = place < len(row) and row[place] == columns[cell]
    return found


def first_rows(matrix: sp.csr_array, rows: int, width: int) -> sp.csr_array:
    """matrix[:rows, :width] without a copy, where those rows have no entry past the width."""
    part, entries = sp.csr_array((rows, width), dtype=matrix.dtype), matrix.indptr[rows]
    part.indptr = matrix.indptr[: rows + 1]
    part.indices, part.data = matrix.indices[:entries], matrix.data[:entries]
    return part


def reciprocal(values: Floats) -> Floats:
    """1/x, and 0 where x is 0, as for an isolated node's degree."""
    inverse: Floats = np.divide(1, values, out=np.zeros_like(values), where=values != 0)
    return inverse


def scaled(matrix: sp.csr_array, rows: Floats, columns: Floats) -> sp.csr_array:
    """diag(rows) · matrix · diag(columns)."""
    values = matrix.data * np.repeat(rows, np.diff(matrix.indptr)) * columns[matrix.indices]
    return sp.csr_array((values.astype(matrix.dtype), matrix.indices, matrix.indptr), matrix.shape)


def normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """S = D^-1/2 A D^-1/2."""
    scale = np.sqrt(reciprocal(adjacency.sum(axis=1)))
    return scaled(adjacency, scale, scale)
