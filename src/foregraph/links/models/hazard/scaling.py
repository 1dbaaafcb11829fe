"""The network's inputs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.links.models.hazard.features.columns import Column, OfEnd
from foregraph.parallel import thread_map

_ROWS_A_CALL = 2000  # few enough to stay in the processor's cache
_LIMIT = 8  # standard deviations, past which the network would only be extrapolating
_LARGEST = 1e18  # whose square is still a float32


def _asinh(x: Floats) -> Floats:
    """As a logarithm, for which NumPy has vector instructions on more processors."""
    size = np.abs(x).clip(0, _LARGEST)
    result = size * size
    result += 1
    np.sqrt(result, out=result)
    result += size
    signed: Floats = np.copysign(np.log(result, out=result), x, out=result)
    return signed


@dataclass(frozen=True)
class Scaling:
    """Puts a snapshot's features on a common scale, so that snapshots of any size look alike.

    Each becomes asinh(value / its usual size), standardised over the snapshot's likely pairs.
    """

    names: list[str]
    scales: Floats  # (unit, mean and spread; features; 1)

    @classmethod
    def of(cls, features: Mapping[str, Column], chance: Floats) -> Self:
        """From a sample's features, and each pair's chance of being in it."""
        # Weighted like this, the reference does not depend on what share of the pairs was drawn.
        weight = np.asarray(features["screen"]) / chance
        weight = (weight / weight.sum()).astype(np.float32)

        def scale(column: Column) -> tuple[float, float, float]:
            values = np.ascontiguousarray(column, np.float32)
            # A feature that is zero throughout the sample stays zero for every pair.
            unit = 0.3 * float(np.abs(values) @ weight) or np.inf
            squashed = _asinh(values / unit)
            mean = float(squashed @ weight)
            return unit, mean, float(np.sqrt((squashed - mean) ** 2 @ weight)) + 0.01

        scales = np.array(list(thread_map(scale, features.values())), np.float32)
        return cls(list(features), scales.T[:, :, None].copy())

    def __call__(self, features: Mapping[str, Column]) -> Floats:
        """(pairs, features)."""
        columns = list(features.values())
        x = np.empty((len(columns[0]), len(columns)), np.float32)
        of_pairs: dict[int, Floats] = {}
        of_ends: defaultdict[int, dict[int, OfEnd]] = defaultdict(dict)
        for place, column in enumerate(columns):
            if isinstance(column, OfEnd) and len(column) > len(column.values):
                of_ends[id(column.ends)][place] = column
            else:
                of_pairs[place] = np.asarray(column)
        tables = []
        for group in of_ends.values():
            table = self._scaled({place: column.values for place, column in group.items()})
            tables.append((table.T.copy(), next(iter(group.values())).ends, np.array(list(group))))

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_A_CALL)
            block = self._scaled({place: values[rows] for place, values in of_pairs.items()})
            _spread(block, np.array(list(of_pairs)), x[rows])
            for table, ends, places in tables:
                _look_up(table, ends[rows].astype(np.int32, copy=False), places, x[rows])

        list(thread_map(fill, range(0, len(x), _ROWS_A_CALL)))
        return x

    def _scaled(self, columns: dict[int, Floats]) -> Floats:
        """(columns, rows), for the features at these places."""
        unit, mean, spread = self.scales[:, list(columns)]
        block = np.stack(list(columns.values()), dtype=np.float32)
        block = _asinh(np.divide(block, unit, out=block))
        block -= mean
        block /= spread
        return block.clip(-_LIMIT, _LIMIT, out=block)

    def select(self, x: Floats, names: list[str]) -> Floats:
        """The named features. One that this snapshot lacks, such as text, counts as average."""
        if names == self.names:
            return x
        columns = dict(zip(self.names, x.T, strict=True))
        return np.column_stack([columns.get(name, np.zeros_like(x[:, 0])) for name in names])


@kernel
def _spread(block: Floats, places: Ints, x: Floats) -> None:
    """x[:, places] = block.T, which NumPy does a column at a time."""
    for row in range(len(x)):
        for column in range(len(places)):
            x[row, np.uint64(places[column])] = block[column, row]


@kernel
def _look_up(table: Floats, ends: Ints, places: Ints, x: Floats) -> None:
    """x[:, places] = table[ends]."""
    for row in range(len(x)):
        values = table[ends[row]]
        for column in range(len(places)):
            x[row, np.uint64(places[column])] = values[column]
