"""The network's inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from foregraph.arrays import Floats
from foregraph.parallel import thread_map

_ROWS_A_CALL, _FEATURES_A_PASS = 8192, 8  # few enough to stay in the processor's cache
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
    def of(cls, features: dict[str, Floats], chance: Floats) -> Self:
        """From a sample's features, and each pair's chance of being in it."""
        # Weighted like this, the reference does not depend on what share of the pairs was drawn.
        weight = features["screen"] / chance
        weight = (weight / weight.sum()).astype(np.float32)

        def scale(column: Floats) -> tuple[float, float, float]:
            values = np.ascontiguousarray(column, np.float32)
            # A feature that is zero throughout the sample stays zero for every pair.
            unit = 0.3 * float(np.abs(values) @ weight) or np.inf
            squashed = _asinh(values / unit)
            mean = float(squashed @ weight)
            return unit, mean, float(np.sqrt((squashed - mean) ** 2 @ weight)) + 0.01

        scales = np.array(list(thread_map(scale, features.values())), np.float32)
        return cls(list(features), scales.T[:, :, None].copy())

    def __call__(self, features: dict[str, Floats]) -> Floats:
        """(pairs, features)."""
        columns = list(features.values())
        x = np.empty((len(columns[0]), len(columns)), np.float32)

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_A_CALL)
            for first in range(0, len(columns), _FEATURES_A_PASS):
                some = slice(first, first + _FEATURES_A_PASS)
                unit, mean, spread = self.scales[:, some]
                block = np.stack([values[rows] for values in columns[some]], dtype=np.float32)
                block = _asinh(np.divide(block, unit, out=block))
                block -= mean
                block /= spread
                x[rows, some] = block.clip(-_LIMIT, _LIMIT, out=block).T

        list(thread_map(fill, range(0, len(x), _ROWS_A_CALL)))
        return x

    def select(self, x: Floats, names: list[str]) -> Floats:
        """The named features. One that this snapshot lacks, such as text, counts as average."""
        if names == self.names:
            return x
        columns = dict(zip(self.names, x.T, strict=True))
        return np.column_stack([columns.get(name, np.zeros_like(x[:, 0])) for name in names])
