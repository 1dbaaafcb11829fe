"""The network's inputs."""

from collections.abc import Callable

import numpy as np

from foregraph.arrays import Floats
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.candidates import Sample
from foregraph.parallel import thread_map

_ROWS_A_CALL = 8192
_LIMIT = 8  # standard deviations, past which the network would only be extrapolating


class ScaledFeatures:
    """A snapshot's features on a common scale, so that snapshots of any size look alike.

    Each becomes asinh(value / its usual size), standardised over the snapshot's likely pairs.
    """

    def __init__(self, describe: Callable[[Pairs], dict[str, Floats]], sample: Sample) -> None:
        self._describe, features = describe, describe(sample.pairs)
        self.names = list(features)
        # Weighted like this, the reference does not depend on what share of the pairs was drawn.
        weight = features["screen"] / sample.chance
        weight = (weight / weight.sum()).astype(np.float32)

        def scale(values: Floats) -> tuple[float, float, float]:
            # A feature that is zero throughout the sample stays zero for every pair.
            unit = 0.3 * float((np.abs(values) * weight).sum()) or np.inf
            squashed = np.arcsinh(values / unit)
            mean = float((squashed * weight).sum())
            return unit, mean, float(np.sqrt(((squashed - mean) ** 2 * weight).sum())) + 0.01

        self._scales = np.array(list(thread_map(scale, features.values())), np.float32).T[
            :, :, None
        ]
        self.sample = self._scaled(features)

    def _scaled(self, features: dict[str, Floats]) -> Floats:
        unit, mean, spread = self._scales
        x = np.empty((len(features["screen"]), len(features)), np.float32)

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_A_CALL)
            block = np.stack([values[rows] for values in features.values()], dtype=np.float32)
            x[rows] = ((np.arcsinh(block / unit) - mean) / spread).clip(-_LIMIT, _LIMIT).T

        list(thread_map(fill, range(0, len(x), _ROWS_A_CALL)))
        return x

    def __call__(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """The scaled features, (pairs, features), and the pairs' screening scores."""
        features = self._describe(pairs)
        return self._scaled(features), features["screen"]

    def select(self, x: Floats, names: list[str]) -> Floats:
        """The named features. One that this snapshot lacks, such as text, counts as average."""
        if names == self.names:
            return x
        columns = dict(zip(self.names, x.T, strict=True))
        return np.column_stack([columns.get(name, np.zeros_like(x[:, 0])) for name in names])
