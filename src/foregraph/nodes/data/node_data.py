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
        coordinates: (nodes, axes), where each node is, all in one unit; NaN if that is unknown.
        bounds: the least and greatest values that the target can take.
        exposure: if the target is a count, each one's population or expected number.
        censored: (nodes, 2), the range of each suppressed count, and NaN for the others.
        times: of the periods. With several, each node has a row for each in turn, in every
            attribute but `adjacency`, `ids` and `coordinates`.
    """

    adjacency: sp.csr_array
    target: Floats
    classes: Sequence[str] = ()
    columns: dict[str, Values] = field(default_factory=dict)
    reference: dict[str, str] = field(default_factory=dict)
    sparse: sp.csr_array | None = None
    sparse_names: Sequence[str] = ()
    ids: Sequence[str] = ()
    coordinates: Floats | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    exposure: Floats | None = None
    censored: Floats | None = None
    times: Floats = field(default_factory=lambda: np.zeros(1))

    def __post_init__(self) -> None:
        size, side = len(self.target), len(self.target) / len(self.times)
        if not isinstance(self.adjacency, sp.csr_array) or self.adjacency.shape != (side, side):
            raise InputError(
                f"adjacency must be a {side:.12g} by {side:.12g} scipy.sparse.csr_array."
            )
        if self.adjacency.nnz and not self.adjacency.data.min() >= 0:
            raise InputError("Edge weights must be numbers that are not negative.")
        if self.coordinates is not None and self.coordinates.shape[:-1] != (side,):
            raise InputError(f"coordinates must have {side:.12g} rows, and a column for each axis.")
        for name, column in [
            *self.columns.items(),
            ("exposure", self.exposure),
            ("censored", self.censored),
        ]:
            if column is not None and len(column) != size:
                raise InputError(f"{name} has {len(column):,} values for {size:,} nodes.")

    def __len__(self) -> int:
        return len(self.target)

    @cached_property
    def known(self) -> Bools:
        return ~np.isnan(self.target)

    @cached_property
    def suppressed(self) -> Bools:
        return (
            np.zeros(len(self), bool) if self.censored is None else ~np.isnan(self.censored[:, 0])
        )

    def hiding(self, hidden: Bools) -> Self:
        """The same data with some more of the target unknown."""
        censored = (
            None if self.censored is None else np.where(hidden[:, None], np.nan, self.censored)
        )
        return replace(self, target=np.where(hidden, np.nan, self.target), censored=censored)
