"""Cumulative incidence within windows, as every model gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.histories import Histories


class Origins(NamedTuple):
    """The moments to forecast from. Only what was recorded up to each one is used."""

    histories: Histories
    sequence: Ints  # may repeat
    time: Floats  # from the sequence's entry to its end

    def select(self, rows: Ints | Bools | slice) -> "Origins":
        return Origins(self.histories, self.sequence[rows], self.time[rows])

    def alone(self) -> "Origins":
        """Without the sequences that have no origin."""
        needed = np.bincount(self.sequence, None, len(self.histories)) > 0
        number = np.cumsum(needed) - 1
        return Origins(self.histories.select(needed), number[self.sequence], self.time)


class Asked(NamedTuple):
    """The part of an `Incidence` that is wanted. A model may save the work of the rest.

    Attributes:
        outcomes: those whose risks are wanted in every window.
        errors: whether their errors are too.
        counts: in the first so many windows, every outcome's risk and count are wanted.
    """

    outcomes: Sequence[int]
    errors: bool = False
    counts: int = 0


@dataclass(frozen=True)
class Incidence:
    """Arrays of [origins, windows, outcomes]. Outcome 0 is any event, and the model's types follow.

    Attributes:
        risk: of at least one such event. A terminal event competes with all others.
        count: the expected number.
        error: the standard error of log(-log(1 - risk)), where the model can tell.
    """

    risk: Floats
    count: Floats
    error: Floats | None = None

    def of(self, outcomes: Sequence[int]) -> "Incidence":
        """With only these outcomes."""
        error = None if self.error is None else self.error[..., outcomes]
        return Incidence(self.risk[..., outcomes], self.count[..., outcomes], error)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats] | None:
        """Confidence limits of the risks."""
        if self.error is None:
            return None
        ratio = np.exp(ndtri((1 + level) / 2) * self.error)
        return 1 - (1 - self.risk) ** (1 / ratio), 1 - (1 - self.risk) ** ratio
