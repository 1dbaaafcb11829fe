"""The solver's preconditioner for large graphs: symmetric block Gauss-Seidel, by Eisenstat's trick.

The rows are cut into blocks. The matrix is K = D - c (L + W + Lᵀ), where W has the edges
within blocks and L those to earlier ones. With E = D - cL, the solver takes its steps on

    D E⁻¹ K E⁻ᵀ D y = D E⁻¹ b,    and then    x = E⁻ᵀ D y.

That product is a backward and a forward sweep which between them read each entry of K once
(Eisenstat 1981). No row of a block waits for another, so threads share it.
"""

from concurrent.futures import Executor
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import load, prefetch, store

_BLOCKS, _RUNS_A_BLOCK = 32, 8
_ROWS_AHEAD = 6
_LEAST_BETWEEN = 0.6  # the share of edges that must join two blocks, for the sweeps to pay


class Split(NamedTuple):
    """Attributes:

    runs: the first row of each, and the row after its last.
    blocks: the runs of each.
    middles: for each row, its first entry in a later block.
    """

    runs: list[tuple[int, int]]
    blocks: list[range]
    middles: Ints


def split(adjacency: sp.csr_array, pool: Executor) -> Split | None:
    """None if sweeps would not help, as when a map's areas are listed in their order on it."""
    if not adjacency.has_sorted_indices:
        return None
    size, middles = adjacency.shape[0], np.empty_like(adjacency.indptr[1:])
    ends = np.linspace(0, size, _BLOCKS * _RUNS_A_BLOCK + 1).astype(int).tolist()

    def find(block: range) -> None:
        first, stop = ends[block.start], ends[block.stop]
        _find_middles(first, stop, adjacency.indptr, adjacency.indices, middles)

    blocks = [range(run, run + _RUNS_A_BLOCK) for run in range(0, len(ends) - 1, _RUNS_A_BLOCK)]
    list(pool.map(find, blocks))
    if 2 * (adjacency.indptr[1:] - middles).sum() <= _LEAST_BETWEEN * adjacency.nnz:
        return None
    return Split(list(pairwise(ends)), blocks, middles)


@kernel
def _find_middles(first: int, stop: int, row_starts: Ints, neighbours: Ints, middles: Ints) -> None:
    for row in range(first, stop):
        middle = row_starts[row]
        for edge in range(np.uintp(row_starts[row]), np.uintp(row_starts[row + 1])):
            middle += neighbours[edge] < stop
        middles[row] = middle


@kernel
def backward(
    start: int,
    stop: int,
    run: int,
    sums: Floats,
    middles: Ints,
    row_starts: Ints,
    neighbours: Ints,
    weights: Floats,
    coupling: float,
    diagonal: Floats,
    inverse: Floats,
    vector: Floats,
    swept: Floats,
) -> None:
    """swept = E⁻ᵀ D vector, once the later blocks have theirs. It is zero on fixed rows."""
    zero = 0 * load(vector, start)
    for row in range(start, stop):
        ahead = min(row + _ROWS_AHEAD, stop - 1)
        for edge in range(np.uintp(middles[ahead]), np.uintp(row_starts[ahead + 1])):
            prefetch(swept, neighbours[edge])
        around = zero
        for edge in range(np.uintp(middles[row]), np.uintp(row_starts[row + 1])):
            around = around + weights[edge] * load(swept, neighbours[edge])
        own = load(vector, row) if inverse[row] else zero
        store(swept, row, own + (coupling * inverse[row]) * around)


@kernel
def forward(
    start: int,
    stop: int,
    run: int,
    sums: Floats,
    middles: Ints,
    row_starts: Ints,
    neighbours: Ints,
    weights: Floats,
    coupling: float,
    diagonal: Floats,
    inverse: Floats,
    vector: Floats,
    swept: Floats,
    image: Floats,
) -> None:
    """image = D vector - c (L + W) swept, once earlier blocks have settled; sums vector · image."""
    total = zero = 0 * load(vector, start)
    for row in range(start, stop):
        ahead = min(row + _ROWS_AHEAD, stop - 1)
        for edge in range(np.uintp(row_starts[ahead]), np.uintp(middles[ahead])):
            prefetch(swept, neighbours[edge])
        around = zero
        for edge in range(np.uintp(row_starts[row]), np.uintp(middles[row])):
            around = around + weights[edge] * load(swept, neighbours[edge])
        own = load(vector, row)
        product = diagonal[row] * own - coupling * around
        store(image, row, product)
        total = total + own * product
    store(sums, run, total)


@kernel
def settle(
    start: int, stop: int, run: int, sums: Floats, inverse: Floats, image: Floats, swept: Floats
) -> None:
    """swept -= D⁻¹ image, which is what later blocks need of this one."""
    for row in range(start, stop):
        store(swept, row, load(swept, row) - inverse[row] * load(image, row))


@kernel
def begin(
    start: int,
    stop: int,
    run: int,
    sums: Floats,
    inverse: Floats,
    residual: Floats,
    vector: Floats,
    swept: Floats,
) -> None:
    """So that a forward sweep gives D E⁻¹ residual."""
    for row in range(start, stop):
        own = inverse[row] * load(residual, row)
        store(vector, row, own)
        store(swept, row, 0 * own)
