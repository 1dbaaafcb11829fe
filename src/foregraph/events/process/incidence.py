"""Cumulative incidence within windows, as every model gives it."""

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

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats] | None:
        """Confidence limits of the risks."""
        if self.error is None:
            return None
        ratio = np.exp(ndtri((1 + level) / 2) * self.error)
        return 1 - (1 - self.risk) ** (1 / ratio), 1 - (1 - self.risk) ** ratio
