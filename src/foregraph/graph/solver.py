"""The one sparse solver: conjugate gradients on diag(d) - cA, run to a tolerance."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import FitError
from foregraph.graph import gauss_seidel
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import LINE_BYTES, empty_rows, load, prefetch, store
from foregraph.parallel import cores

# The relative residual at which a solve stops, by the size of its numbers in bytes.
TOLERANCE = {4: 1e-5, 8: 1e-9}
MAX_STEPS = 20_000
_EDGES_AHEAD = 48
_TINY = 1e-300
# Rows are shared among threads in runs of a fixed size, so sums never depend on the thread count.
_RUN = 1 << 15
# With fewer entries + 8 × rows, a step spends too much of its time holding the interpreter lock.
_WORTH_A_THREAD = 35_000
# From this many rows, a product mostly waits for memory, and it pays to take fewer, dearer steps.
_WORTH_SWEEPING = 1 << 18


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
    keep_ties: bool = False,
) -> Floats:
    """Solve (diag(diagonal) - coupling · adjacency) x = values, a positive definite system.

    Args:
        values: (nodes,) or (nodes, columns), float32 or float64. The solve uses that precision.
        fixed: rows whose x is given, in `values`. Only the other rows' equations are solved.
        tolerance: each column's residual relative to its first, in the norm weighted by
            1 / diagonal. On a large graph it is measured through a Gauss-Seidel sweep, which
            changes it little and can at most halve it.
        overwrite: put the solution in `values`, to save memory.
        keep_ties: give nodes with the same neighbours exactly the same x, and not only to within
            the tolerance. A large graph then takes more steps.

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
    with ThreadPoolExecutor(cores()) as pool:  # no BLAS runs here, and limiting it takes time
        may_sweep = size >= _WORTH_SWEEPING and not keep_ties
        split = gauss_seidel.split(adjacency, pool) if may_sweep else None
        runs = list(pairwise([*range(0, size, _RUN), size]))
        new_system = partial(_SweptSystem, split) if split else partial(_System, runs)

        def solve_share(share: int) -> None:
            system = new_system(adjacency, diagonal, coupling, fixed, columns, pool)
            for block in blocks[share::shares]:
                system.solve(block, tolerance or TOLERANCE[values.itemsize], max_steps)

        list((pool.map if shares > 1 else map)(solve_share, range(shares)))
    return solution


class _System:
    """A matrix and the working arrays that solve it for one cache line of columns at a time."""

    def __init__(
        self,
        runs: list[tuple[int, int]],
        adjacency: sp.csr_array,
        diagonal: Floats,
        coupling: float,
        fixed: Bools | None,
        columns: Floats,
        pool: Executor,
    ) -> None:
        size, dtype, wide = len(columns), columns.dtype, columns.shape[1] > 1
        self.fixed, self.pool, self.threads = fixed, pool, cores()
        # The Jacobi preconditioner. A zero marks a fixed row, which no step then changes.
        self.inverse = (1 / diagonal if fixed is None else ~fixed / diagonal).astype(dtype)
        edges = adjacency.indptr, adjacency.indices, adjacency.data
        self.matrix = (*edges, float(coupling), diagonal.astype(dtype), self.inverse)
        self.residual, self.direction, self.image = (
            empty_rows(size, dtype, wide=wide) for _ in range(3)
        )
        self.runs = runs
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
        self._in_threads(range(len(self.runs)), loop, *arrays)
        return self._total()

    def _in_threads(self, runs: range, loop: Callable[..., None], *arrays: Any) -> None:
        # Each thread takes the next run, this one too, so none waits for another to wake.
        remaining = iter(runs)

        def work() -> None:
            for run in remaining:
                loop(*self.runs[run], run, self.sums, *arrays)

        helpers = [self.pool.submit(work) for _ in range(self.threads - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def _total(self) -> Floats:
        total: Floats = np.add.reduce(self.sums, axis=0, dtype=np.float64, keepdims=True)
        return total

    def _update_residual(self, step: Floats | float) -> Floats:
        self.factor[:] = step
        return self._each_run(
            _update_residual, self.factor, self.inverse, self.image, self.residual
        )

    def _multiply(self) -> Floats:
        """Set the direction's image, and return their inner product."""
        return self._each_run(_multiply, *self.matrix, self.direction, self.image)

    def _fill(self, start: int, stop: int, run: int, sums: Floats, block: Floats) -> None:
        rows, width = slice(start, stop), block.shape[1]
        x, residual = (a[rows].reshape(stop - start, -1) for a in (self.x, self.residual))
        residual[:, :width], residual[:, width:] = block[rows], 0
        x[:] = self.direction[rows] = self.image[rows] = sums[run] = 0
        if self.fixed is not None:
            np.copyto(x, residual, where=self.fixed[rows, None])

    def _start(self, block: Floats) -> tuple[Floats, Floats]:
        """Set x to zero but for the fixed rows.

        Returns the squared size of the residual that the steps will lessen, and of the true one.
        """
        self._each_run(self._fill, block)
        if self.fixed is not None:
            self._each_run(_multiply, *self.matrix, self.x, self.image)
        error = self._update_residual(1.0)
        return error, error

    def _finish(self, block: Floats) -> None:
        block[:] = self.x.reshape(len(block), -1)[:, : block.shape[1]]

    def solve(self, block: Floats, tolerance: float, max_steps: int) -> None:
        error, first = self._start(block)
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
            curvature = self._multiply()
            step = error * active / (curvature + _TINY)
            previous, error = error, self._update_residual(step)
            keep = error * active / (previous + _TINY)
        if active.any() or not np.isfinite(error).all():
            raise FitError(
                f"The sparse solve did not converge to {tolerance:g} in {steps:,} steps. "
                "Edge weights may span too many orders of magnitude, or alpha be too close to 1."
            )
        self._finish(block)


class _SweptSystem(_System):
    """The same steps, on the system that `gauss_seidel` describes. It needs fewer of them."""

    def __init__(self, split: gauss_seidel.Split, *system: Any) -> None:
        super().__init__(split.runs, *system)
        self.split = split
        self.swept = empty_rows(len(self.x), self.x.dtype, wide=self.x.ndim > 1)

    def _backward(self, vector: Floats, swept: Floats) -> None:
        for runs in reversed(self.split.blocks):
            arrays = self.split.middles, *self.matrix, vector, swept
            self._in_threads(runs, gauss_seidel.backward, *arrays)

    def _forward(self, vector: Floats, image: Floats) -> None:
        for runs in self.split.blocks:
            arrays = self.split.middles, *self.matrix, vector, self.swept, image
            self._in_threads(runs, gauss_seidel.forward, *arrays)
            if runs is not self.split.blocks[-1]:
                self._in_threads(runs, gauss_seidel.settle, self.inverse, image, self.swept)

    def _multiply(self) -> Floats:
        self._backward(self.direction, self.swept)
        self._forward(self.direction, self.image)
        return self._total()

    def _start(self, block: Floats) -> tuple[Floats, Floats]:
        first, _ = super()._start(block)
        self._each_run(gauss_seidel.begin, self.inverse, self.residual, self.direction, self.swept)
        self._forward(self.direction, self.residual)
        return self._update_residual(0.0), first

    def _finish(self, block: Floats) -> None:
        fixed = np.flatnonzero(self.inverse == 0)
        given = self.x[fixed]
        self._backward(self.x, self.x)
        self.x[fixed] = given
        super()._finish(block)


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
