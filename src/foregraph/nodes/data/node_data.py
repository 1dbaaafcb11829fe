"""A graph with a partly known value on its nodes, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.tables.covariates import Values


@dataclass(frozen=True, kw_only=True, eq=False)
class NodeData:
    """What every model fits and predicts. `read_nodes` builds one from tables.

    Attributes:
        adjacency: symmetric, with weights that are not negative and no self-loops.
        target: each node's value, or its position in `classes`; NaN where it is unknown.
        classes: the classes' names; empty if the target is a number.
        columns: features by name: numbers with NaN for gaps, or text with "" for gaps.
        reference: by column, the level that the others are compared with, if not the first.
        sparse: more features, a row a node and a column for each of `sparse_names`.
        ids: the nodes' names, if they have any.
    """

    adjacency: sp.csr_array
    target: Floats
    classes: Sequence[str] = ()
    columns: dict[str, Values] = field(default_factory=dict)
    reference: dict[str, str] = field(default_factory=dict)
    sparse: sp.csr_array | None = None
    sparse_names: Sequence[str] = ()
    ids: Sequence[str] = ()

    def __post_init__(self) -> None:
        size = len(self.target)
        if not isinstance(self.adjacency, sp.csr_array) or self.adjacency.shape != (size, size):
            raise InputError(f"adjacency must be a {size} by {size} scipy.sparse.csr_array.")
        if self.adjacency.nnz and not self.adjacency.data.min() >= 0:
            raise InputError("Edge weights must be numbers that are not negative.")
        for name, column in self.columns.items():
            if len(column) != size:
                raise InputError(f"{name} has {len(column):,} values for {size:,} nodes.")

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def known(self) -> Bools:
        return ~np.isnan(self.target)

    def hiding(self, hidden: Bools) -> Self:
        """The same data with some more of the target unknown."""
        return replace(self, target=np.where(hidden, np.nan, self.target))
