"""The one sparse solver: conjugate gradients on diag(d) - cA, run to a tolerance."""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import FitError
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import LINE_BYTES, empty_rows, load, prefetch, store
from foregraph.parallel import cores, thread_pool

# The relative residual at which a solve stops, by the size of its numbers in bytes.
TOLERANCE = {4: 1e-5, 8: 1e-9}
MAX_STEPS = 20_000
_EDGES_AHEAD = 48
_TINY = 1e-300
# Rows are shared among threads in runs of a fixed size, so sums never depend on the thread count.
_RUN = 1 << 15
# With fewer entries + 8 × rows, a step spends too much of its time holding the interpreter lock.
_WORTH_A_THREAD = 35_000


def solve(
    adjacency: sp.csr_array,
    diagonal: Floats,
    coupling: float,
    values: Floats,
    *,
    fixed: Bools | None = None,
    tolerance: float | None = None,
    max_steps: int = MAX_STEPS,
    overwrite: bool = False,
) -> Floats:
    """Solve (diag(diagonal) - coupling · adjacency) x = values, a positive definite system.

    Args:
        values: (nodes,) or (nodes, columns), float32 or float64. The solve uses that precision.
        fixed: rows whose x is given, in `values`. Only the other rows' equations are solved.
        tolerance: each column's residual relative to its first, in the norm weighted by
            1 / diagonal.
        overwrite: put the solution in `values`, to save memory.

    Raises:
        FitError: if a column has not converged after `max_steps`.
    """
    solution = values if overwrite else values.copy()
    columns = solution[:, None] if solution.ndim == 1 else solution
    if not columns.size:
        return solution
    size, width = len(columns), LINE_BYTES // columns.itemsize
    blocks = [columns[:, start : start + width] for start in range(0, columns.shape[1], width)]
    # Threads share the rows of a large graph, and the blocks of columns of a middling one.
    is_middling = size <= _RUN and adjacency.nnz + 8 * size >= _WORTH_A_THREAD
    shares = min(cores(), len(blocks)) if is_middling else 1
    with thread_pool() as pool:

        def solve_share(share: int) -> None:
            system = _System(adjacency, diagonal, coupling, fixed, columns, pool)
            for block in blocks[share::shares]:
                system.solve(block, tolerance or TOLERANCE[values.itemsize], max_steps)

        list((pool.map if shares > 1 else map)(solve_share, range(shares)))
    return solution


class _System:
    """A matrix and the working arrays that solve it for one cache line of columns at a time."""

    def __init__(
        self,
        adjacency: sp.csr_array,
        diagonal: Floats,
        coupling: float,
        fixed: Bools | None,
        columns: Floats,
        pool: Executor,
    ) -> None:
        size, dtype, wide = len(columns), columns.dtype, columns.shape[1] > 1
        self.fixed, self.pool = fixed, pool
        # The Jacobi preconditioner. A zero marks a fixed row, which no step then changes.
        self.inverse = (1 / diagonal if fixed is None else ~fixed / diagonal).astype(dtype)
        edges = adjacency.indptr, adjacency.indices, adjacency.data
        self.matrix = (*edges, float(coupling), diagonal.astype(dtype), self.inverse)
        self.residual, self.direction, self.image = (
            empty_rows(size, dtype, wide=wide) for _ in range(3)
        )
        self.runs = list(pairwise([*range(0, size, _RUN), size]))
        self.sums = empty_rows(len(self.runs), dtype, wide=wide)
        self.factor = empty_rows(1, dtype, wide=wide)
        # Columns that fill one block exactly are solved where they lie, which saves a copy.
        in_place = columns.shape[1] == self.factor.size and columns.flags.c_contiguous
        self.x = columns.reshape(self.image.shape) if in_place else np.empty_like(self.image)

    def _each_run(self, loop: Callable[..., None], *arrays: Any) -> Floats:
        """Apply a kernel to all rows, and add up what it sums over them."""
        if len(self.runs) == 1:  # on a small graph, this method's own cost shows
            loop(*self.runs[0], 0, self.sums, *arrays)
            return self.sums.astype(np.float64)

        def work(run: int) -> None:
            loop(*self.runs[run], run, self.sums, *arrays)

        list(self.pool.map(work, range(len(self.runs))))
        total: Floats = np.add.reduce(self.sums, axis=0, dtype=np.float64, keepdims=True)
        return total

    def _update_residual(self, step: Floats | float) -> Floats:
        self.factor[:] = step
        return self._each_run(
            _update_residual, self.factor, self.inverse, self.image, self.residual
        )

    def _start(self, block: Floats) -> Floats:
        """Set x to zero but for the fixed rows, and return the size of its residual."""
        x, residual = (a.reshape(len(block), -1) for a in (self.x, self.residual))
        residual[:, : block.shape[1]], residual[:, block.shape[1] :] = block, 0
        self.x[:] = self.direction[:] = self.image[:] = 0
        if self.fixed is not None:
            np.copyto(x, residual, where=self.fixed[:, None])
            self._each_run(_multiply, *self.matrix, self.x, self.image)
        return self._update_residual(1.0)

    def solve(self, block: Floats, tolerance: float, max_steps: int) -> None:
        first = error = self._start(block)
        # Below the floor, squares would underflow before they met the tolerance.
        goal = np.maximum(tolerance**2 * first, float(np.finfo(block.dtype).tiny) ** 0.9)
        step = keep = np.zeros(first.shape)
        step_taken = np.empty_like(self.factor)
        for steps in range(max_steps + 1):
            step_taken[:], self.factor[:] = step, keep
            vectors = self.inverse, self.residual, self.direction, self.x
            self._each_run(_update_direction, step_taken, self.factor, *vectors)
            # A column stops when it converges, so its answer does not depend on its neighbours.
            active = error > goal
            if steps == max_steps or not active.any():
                break
            curvature = self._each_run(_multiply, *self.matrix, self.direction, self.image)
            step = error * active / (curvature + _TINY)
            previous, error = error, self._update_residual(step)
            keep = error * active / (previous + _TINY)
        if active.any() or not np.isfinite(error).all():
            raise FitError(
                f"The sparse solve did not converge to {tolerance:g} in {steps:,} steps. "
                "Edge weights may span too many orders of magnitude, or alpha be too close to 1."
            )
        block[:] = self.x.reshape(len(block), -1)[:, : block.shape[1]]


@kernel
def _multiply(
    start: int,
    stop: int,
    run: int,
    sums: Floats,
    row_starts: Ints,
    neighbours: Ints,
    weights: Floats,
    coupling: float,
    diagonal: Floats,
    inverse: Floats,
    vector: Floats,
    image: Floats,
) -> None:
    """image = matrix · vector on the free rows; sums vector · image."""
    total = zero = 0 * load(vector, start)
    last = len(neighbours) - 1
    for row in range(start, stop):
        if inverse[row] == 0:
            continue
        around = zero
        # Unsigned positions spare numba its check for negative ones.
        for edge in range(np.uintp(row_starts[row]), np.uintp(row_starts[row + 1])):
            ahead: int = min(int(np.intp(edge)) + _EDGES_AHEAD, last)
            prefetch(vector, neighbours[np.uintp(ahead)])
            around = around + weights[edge] * load(vector, neighbours[edge])
        own = load(vector, row)
        product = diagonal[row] * own - coupling * around
        store(image, row, product)
        total = total + own * product
    store(sums, run, total)


@kernel
def _update_residual(
    start: int,
    stop: int,
    run: int,
    sums: Floats,
    step: Floats,
    inverse: Floats,
    image: Floats,
    residual: Floats,
) -> None:
    """residual -= step · image; sums the new residual's weighted square."""
    length = load(step, 0)
    total = 0 * length
    for row in range(start, stop):
        left = load(residual, row) - length * load(image, row)
        store(residual, row, left)
        total = total + inverse[row] * left * left
    store(sums, run, total)


@kernel
def _update_direction(
    start: int,
    stop: int,
    run: int,
    sums: Floats,
    step: Floats,
    keep: Floats,
    inverse: Floats,
    residual: Floats,
    direction: Floats,
    x: Floats,
) -> None:
    """x += step · direction, then the next direction: one pass over memory serves both."""
    length, kept = load(step, 0), load(keep, 0)
    for row in range(start, stop):
        old = load(direction, row)
        store(x, row, load(x, row) + length * old)
        store(direction, row, inverse[row] * load(residual, row) + kept * old)
