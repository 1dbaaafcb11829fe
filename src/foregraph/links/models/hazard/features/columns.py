"""What the groups of features share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.svd import truncated_svd

_RANK = 64


@dataclass(frozen=True)
class OfEnd:
    """The column `values[ends]`, left unexpanded so that each concept is scaled only once."""

    values: Floats
    ends: Ints

    def __len__(self) -> int:
        return len(self.ends)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.values[self.ends], dtype)


Column = Floats | OfEnd
# A saved model lists these names, so a feature may be added but never renamed or redefined.
Columns = Iterator[tuple[str, Column]]


class FeatureGroup(Protocol):
    concepts: dict[str, Floats]  # the features of single concepts

    def columns(self, u: Ints, v: Ints) -> Columns:
        """Each feature's name and values, for pairs whose end u has the more links."""


@dataclass(frozen=True)
class Svd:
    """How embeddings are computed. A fitted model keeps this, and so its answers."""

    seed: int = 0
    iterations: int = 3

    def __call__(self, matrix: sp.csr_array) -> tuple[Floats, Floats]:
        return truncated_svd(matrix, _RANK, self.seed, self.iterations)


def row_sums(matrix: sp.csr_array, values: Floats) -> Floats:
    sums: Floats = with_values(matrix, values) @ np.ones(matrix.shape[1], np.float32)
    return sums


def with_values(matrix: sp.csr_array, values: Floats) -> sp.csr_array:
    return sp.csr_array(
        (np.ascontiguousarray(values, np.float32), matrix.indices, matrix.indptr), matrix.shape
    )


def by_row(matrix: sp.csr_array, values: Floats) -> Floats:
    return np.repeat(values, np.diff(matrix.indptr))


def walk_layer(matrix: sp.csr_array, values: Floats) -> Floats:
    """Half of M D⁻¹ Mᵀ, so that a busy bridge counts for little."""
    totals = with_values(matrix, values).T @ np.ones(matrix.shape[0], np.float32)
    layer: Floats = values * np.sqrt(reciprocal(totals))[matrix.indices]
    return layer


def cosine_layer(matrix: sp.csr_array, values: Floats) -> Floats:
    return values * by_row(matrix, np.sqrt(reciprocal(row_sums(matrix, values**2))))


def each_end(concepts: dict[str, Floats], u: Ints, v: Ints) -> Columns:
    for name, values in concepts.items():
        yield f"{name}, larger end", OfEnd(values, u)
        yield f"{name}, smaller end", OfEnd(values, v)
