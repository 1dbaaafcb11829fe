"""Nodes as vectors: their products and nearest neighbours."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.compiled import kernel
from foregraph.parallel import thread_map

_CELLS_A_BLOCK = 500_000
_GROUP = 128  # rows, on average


def unit_rows(vectors: Floats) -> Floats:
    """Rows scaled to length 1; a zero row stays zero."""
    scale = reciprocal(np.linalg.norm(vectors, axis=1, keepdims=True))
    return np.ascontiguousarray(vectors * scale, np.float32)


@kernel
def pair_dots(left: Floats, right: Floats, u: Ints, v: Ints) -> Floats:
    """left[u] · right[v] for each pair."""
    dots = np.empty(len(u), np.float32)
    for pair in range(len(u)):
        first, second, total = u[pair], v[pair], np.float32(0)
        for axis in range(left.shape[1]):
            total += left[first, axis] * right[second, axis]
        dots[pair] = total
    return dots


def nearest(vectors: Floats, count: int, least: float, searched: int = 4096) -> sp.csr_array:
    """For each row, its `count` highest dot products with other rows, if they reach `least` > 0.

    Exact up to three times `searched` rows. Past that, similar rows are taken together, and set
    only against the `searched` that are nearest their mean. Past sixteen times, the rows are
    first split into regions that are searched apart, so that the time stays in step with the rows.
    """
    size = len(vectors)
    if size > 16 * searched:
        regions = _alike(vectors, max(4 * searched, size // 64))
        order = np.concatenate(regions).astype(np.int32)
        within = (nearest(vectors[rows], count, least, searched) for rows in regions)
        found = sp.block_diag(list(within), format="csr")
        found = sp.csr_array((found.data, order[found.indices], found.indptr), found.shape)
        return found[np.argsort(order)]
    is_exact = size <= 3 * searched
    height = max(64, _CELLS_A_BLOCK // size)
    in_order = np.split(np.arange(size), range(height, size, height))
    blocks = in_order if is_exact else _alike(vectors, _GROUP)

    def search(rows: Ints) -> sp.csr_array:
        columns, others = np.arange(size), vectors
        if not is_exact:
            closeness = vectors @ vectors[rows].sum(axis=0)
            closeness[rows] = np.inf
            columns = np.sort(np.argpartition(closeness, -searched)[-searched:])
            others = vectors[columns]
        block, width = vectors[rows] @ others.T, len(columns)
        block[np.arange(len(rows)), np.searchsorted(columns, rows)] = 0
        # At least `count` values reach the count-th highest of the column groups' maxima, and few
        # more do, so the heap sees a few dozen values a row and not all of them.
        floor = np.full((len(rows), 1), least, np.float32)
        if width >= (groups := 4 * count):
            maxima = block[:, : width - width % groups].reshape(len(rows), -1, groups).max(axis=1)
            floor = np.maximum(floor, np.sort(maxima, axis=1)[:, -count, None])
        cells = np.flatnonzero(block >= floor)
        starts = np.searchsorted(cells, np.arange(len(rows) + 1) * width)
        values, places = _largest(block.ravel()[cells], starts, count)
        return _rows(values, columns[np.append(cells, 0)[places] % width], size)

    found = sp.vstack(list(thread_map(search, blocks)), format="csr")
    return found[np.argsort(np.concatenate(blocks))]


def _alike(vectors: Floats, rows_a_group: int) -> list[Ints]:
    """The rows in groups of similar direction, by a few rounds of spherical k-means."""
    size = len(vectors)
    centres = vectors[::rows_a_group]
    for _ in range(4):
        parts = np.array_split(vectors, 1 + size * len(centres) // _CELLS_A_BLOCK)
        group = np.concatenate(list(thread_map(partial(_closest, centres), parts)))
        members = sp.csr_array((np.ones(size, np.float32), (group, np.arange(size))))
        centres = unit_rows(members @ vectors)
    return [
        part
        for rows in np.split(members.indices, members.indptr[1:-1])
        if len(rows)
        for part in np.array_split(rows, -(-len(rows) // (2 * rows_a_group)))
    ]


def _closest(centres: Floats, vectors: Floats) -> Ints:
    closest: Ints = (vectors @ centres.T).argmax(axis=1)
    return closest


def strongest(matrix: sp.csr_array, count: int) -> sp.csr_array:
    """Each row's `count` highest positive entries."""
    if not matrix.nnz:
        return matrix
    values, entries = _largest(matrix.data, matrix.indptr.astype(np.int64), count)
    return _rows(values, matrix.indices[entries], matrix.shape[1])


def _rows(values: Floats, columns: Ints, width: int) -> sp.csr_array:
    filled = values > 0
    starts = np.concatenate([[0], filled.sum(axis=1).cumsum()]).astype(np.int32)
    return sp.csr_array(
        (values[filled], columns[filled].astype(np.int32), starts), (len(values), width)
    )


@kernel
def _largest(values: Floats, starts: Ints, count: int) -> tuple[Floats, Ints]:
    """Each segment's highest values and their positions, kept in a heap with the least on top."""
    best = np.zeros((len(starts) - 1, count), np.float32)
    places = np.zeros(best.shape, np.int64)
    for row in range(len(best)):
        segment, least = values[starts[row] : starts[row + 1]], np.float32(0)
        for position in range(len(segment)):
            value = segment[position]
            if value <= least:
                continue
            hole = 0
            while 2 * hole + 1 < count:
                child = 2 * hole + 1
                if child + 1 < count and best[row, child + 1] < best[row, child]:
                    child += 1
                if best[row, child] >= value:
                    break
                best[row, hole], places[row, hole] = best[row, child], places[row, child]
                hole = child
            best[row, hole], places[row, hole] = value, starts[row] + position
            least = best[row, 0]
    return best, places
