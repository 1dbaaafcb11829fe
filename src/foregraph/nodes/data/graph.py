"""Smoothing values over a graph, and extending known values to the other nodes.

With adjacency A, degrees D and 0 ≤ α < 1, every operator here comes from one symmetric matrix,
(1 - α) M + α (D - A), scaled on either side:

    normalisation  M            smoothing
    symmetric      D            (1 - α)(I - α D^-1/2 A D^-1/2)⁻¹, the talk's G⁻¹
    row            D            (1 - α)(I - α D⁻¹A)⁻¹
    column         D            (1 - α)(I - α AD⁻¹)⁻¹
    laplacian      mean degree  (I + α/(1 - α) · (D - A) / mean degree)⁻¹

The last is symmetric and also leaves a constant unchanged.
"""

import hashlib
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.adjacency import normalised
from foregraph.graph.compiled import kernel
from foregraph.graph.solver import solve

# The power of M by which values are multiplied on the way into the symmetric system.
NORMALISATIONS = {"symmetric": 0.5, "row": 1.0, "column": 0.0, "laplacian": 1.0}
_MAX_RESCALING = 1000


class Graph:
    """An undirected graph. Values on it are float arrays with a row a node."""

    def __init__(self, adjacency: sp.csr_array) -> None:
        self.adjacency = adjacency
        self.size: int = adjacency.shape[0]

    @cached_property
    def degree(self) -> Floats:
        degree = np.empty(self.size)
        _sum_rows(self.adjacency.indptr, self.adjacency.data, degree)
        return degree

    @cached_property
    def normalised(self) -> sp.csr_array:
        """D^-1/2 A D^-1/2. The solver needs no such copy, so it is made only on request."""
        return normalised(self.adjacency.astype(float))

    @cached_property
    def components(self) -> Ints:
        # In a symmetric matrix strong components are the components, and need no transpose.
        labels: Ints = connected_components(self.adjacency, connection="strong")[1]
        return labels

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256()
        for part in (self.adjacency.indptr, self.adjacency.indices, self.adjacency.data):
            digest.update(part)
        return digest.hexdigest()

    def cut_off_from(self, known: Bools) -> Bools:
        """The nodes that no path joins to a known one."""
        reached = np.zeros(self.size, bool)
        reached[self.components[known]] = True
        return ~reached[self.components]

    def _system(self, alpha: float, normalisation: str) -> tuple[Floats, Floats]:
        """M and the matrix's diagonal. An island has a row of zeros in the normalised A."""
        if normalisation == "laplacian":
            mass = np.full(self.size, self.degree.mean() or 1.0)
            return mass, (1 - alpha) * mass + alpha * self.degree
        mass = np.where(self.degree > 0, self.degree, 1.0)
        return mass, mass

    def smooth(
        self,
        values: Floats,
        alpha: float,
        normalisation: str = "symmetric",
        *,
        zero_at: Bools | None = None,
        tolerance: float | None = None,
        overwrite: bool = False,
        keep_ties: bool = False,
    ) -> Floats:
        """G⁻¹ values; or, with `zero_at` as L, G_UU⁻¹ values_U on the other nodes U."""
        if alpha == 0 and zero_at is None:
            return values if overwrite else values.copy()
        mass, diagonal = self._system(alpha, normalisation)
        power = NORMALISATIONS[normalisation]
        inward = mass**power if zero_at is None else mass**power * ~zero_at
        scaled = _by_row(inward, values, out=values if overwrite else None)
        del inward  # the solve is the peak of memory
        solve(
            self.adjacency,
            diagonal,
            alpha,
            scaled,
            fixed=zero_at,
            tolerance=tolerance,
            overwrite=True,
            keep_ties=keep_ties,
        )
        return _by_row((1 - alpha) * mass ** (1 - power), scaled, out=scaled)

    def extend(
        self, values: Floats, known: Bools, alpha: float, normalisation: str = "symmetric"
    ) -> Floats:
        """The known rows as they are, and -G_UU⁻¹ G_UL values_L on the others."""
        mass, diagonal = self._system(alpha, normalisation)
        outward = mass ** (1 - NORMALISATIONS[normalisation])
        scaled = _by_row(1 / outward, values)
        scaled[~known] = 0
        solve(self.adjacency, diagonal, alpha, scaled, fixed=known, overwrite=True)
        return _by_row(outward, scaled, out=scaled)


def correct(
    graph: Graph,
    base: Floats,
    labels: Floats,
    known: Bools,
    alpha: float,
    *,
    scale: float | None = None,
    normalisation: str = "symmetric",
) -> Floats:
    """Correct & Smooth's first step: spread the errors at the known nodes' `labels`, and add them.

    Without a `scale`, each node's error is rescaled to the known errors' mean size ("autoscale").
    With one, known errors stay fixed while they spread, and the outcome is multiplied by it.
    """
    errors = np.zeros_like(base)
    errors[known] = labels - base[known]
    if scale is None:
        usual = np.abs(errors[known]).sum(axis=1).mean()
        errors = graph.smooth(errors, alpha, normalisation, overwrite=True)
        size = np.abs(errors).sum(axis=1, keepdims=True)
        reached = size * _MAX_RESCALING > usual
        errors *= np.divide(usual, size, out=np.ones_like(size), where=reached)
    else:
        errors = graph.extend(errors, known, alpha, normalisation)
        errors *= scale
    errors += base
    return errors


def _by_row(factors: Floats, values: Floats, out: Floats | None = None) -> Floats:
    factors = factors.astype(values.dtype)
    product: Floats = np.multiply(factors if values.ndim == 1 else factors[:, None], values, out)
    return product


@kernel
def _sum_rows(row_starts: Ints, weights: Floats, sums: Floats) -> None:
    """In float64: at α near 1, the small difference D - αA is what matters."""
    for row in range(len(sums)):
        total = 0.0
        for edge in range(np.uintp(row_starts[row]), np.uintp(row_starts[row + 1])):
            total += weights[edge]
        sums[row] = total
