"""The differentiable sparse product. JAX's experimental modules are used only here.

On a GPU, JAX lowers it to a gather and a scatter-add, whose sums may be taken in any order. JAX
leaves its cuSPARSE lowering off by default, because of a bug, and so do we.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp
from jax.experimental.buffer_callback import buffer_callback
from jax.experimental.sparse import BCSR

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.graph.simd import LINE_BYTES, load, prefetch, store
from foregraph.parallel import cores

# JAX does not cache a program that calls back to Python, so a small graph is better off without.
_WORTH_A_CALLBACK = 500_000  # entries
_ENTRIES_AHEAD = 24
_LINE = LINE_BYTES // 4


class SymmetricOperator(NamedTuple):
    """A symmetric CSR matrix that can be an argument of a compiled function."""

    values: jax.Array
    columns: jax.Array
    row_starts: jax.Array


def as_operator(matrix: sp.csr_array) -> SymmetricOperator:
    # The kernel needs at least one entry, even if no row points to it.
    padding = (0, 0 if matrix.nnz else 1)
    return SymmetricOperator(
        jnp.asarray(np.pad(matrix.data.astype(np.float32), padding)),
        jnp.asarray(np.pad(matrix.indices.astype(np.int32), padding)),
        jnp.asarray(matrix.indptr.astype(np.int32)),
    )


def _product(operator: SymmetricOperator, x: jax.Array) -> jax.Array:
    fits_kernel = x.dtype == np.float32 and x.shape[1] % (2 * _LINE) == 0 and x.size
    if len(operator.values) < _WORTH_A_CALLBACK or not fits_kernel:
        return _by_jax(operator, x)
    by_kernel = buffer_callback(_in_threads, jax.ShapeDtypeStruct(x.shape, x.dtype))
    product: jax.Array = jax.lax.platform_dependent(operator, x, cpu=by_kernel, default=_by_jax)
    return product


def _by_jax(operator: SymmetricOperator, x: jax.Array) -> jax.Array:
    product: jax.Array = BCSR(operator, shape=(len(x), len(x))) @ x
    return product


def _in_threads(_: object, product: Any, operator: SymmetricOperator, x: Any) -> None:
    """On JAX's own buffers. It is over twice as fast as JAX's kernel.

    Nothing here may call JAX, whose only thread might be this one. One thread sums each row, so
    the result does not depend on how many there are.
    """
    values, columns, row_starts = map(np.asarray, operator)
    lines = [np.asarray(part).reshape(-1, _LINE) for part in (x, product)]
    ends = np.searchsorted(row_starts, np.linspace(0, row_starts[-1], cores() + 1, dtype="i"))
    ends[-1] = len(row_starts) - 1

    def work(start: int, stop: int) -> None:
        _multiply(start, stop, values, columns, row_starts, *lines)

    # Not `thread_pool`, whose limit on BLAS is process-wide: this runs beside the caller's code.
    with ThreadPoolExecutor(len(ends)) as pool:
        others = pool.map(work, ends[1:-1], ends[2:])
        work(*ends[:2])
        list(others)


@kernel
def _multiply(
    start: int, stop: int, values: Floats, columns: Ints, row_starts: Ints, x: Floats, out: Floats
) -> None:
    """A node's row of `x` and of `out` is an even number of cache lines."""
    lines, zero = len(x) // (len(row_starts) - 1), 0 * load(x, 0)
    last = np.uintp(len(columns) - 1)
    for row in range(start, stop):
        for line in range(0, lines, 2):
            first = second = zero
            for entry in range(np.uintp(row_starts[row]), np.uintp(row_starts[row + 1])):
                ahead = lines * columns[min(entry + np.uintp(_ENTRIES_AHEAD), last)] + line
                prefetch(x, ahead)
                prefetch(x, ahead + 1)
                if values[entry]:  # an earlier snapshot has zeros for the edges to come
                    place = lines * columns[entry] + line
                    first = first + values[entry] * load(x, place)
                    second = second + values[entry] * load(x, place + 1)
            store(out, lines * row + line, first)
            store(out, lines * row + line + 1, second)


@jax.custom_vjp
def multiply(operator: SymmetricOperator, x: jax.Array) -> jax.Array:
    """operator @ x, for (nodes, columns) x, and differentiable in it.

    By symmetry the backward pass is the same product; JAX's own rule would scatter, several times
    more slowly.
    """
    return _product(operator, x)


multiply.defvjp(
    lambda operator, x: (_product(operator, x), operator),
    lambda operator, gradient: (None, _product(operator, gradient)),
)
