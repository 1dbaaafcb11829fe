"""What became of patients within a window, with inverse probability of censoring weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtri

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.histories import ANY_EVENT, Histories, sort_keys
from foregraph.learn.coefficients import CONFIDENCE

CENSORED, CASE, COMPETING = 0, 1, 2
_NORMAL = float(ndtri((1 + CONFIDENCE) / 2))
ROUNDING = 1e-9  # follow-up that ends with the window has covered it, however it rounds


@dataclass(frozen=True)
class Estimate:
    """A statistic, and each patient's influence on it (the infinitesimal jackknife)."""

    value: float
    influence: Floats

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.influence))

    def __sub__(self, other: Self) -> "Estimate":
        """Paired, on the same patients."""
        return Estimate(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: Self) -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, (self.influence - ratio * other.influence) / other.value)

    def interval(self, scale: str = "plain") -> tuple[float, float, float]:
        """The value and its 95% limits, which are symmetric on the plain, log or logit scale."""
        value, margin = self.value, np.array([-_NORMAL, _NORMAL]) * self.error
        with np.errstate(all="ignore"):
            if scale == "log":
                limits = value * np.exp(margin / value)
            elif scale == "logit":
                limits = expit(logit(value) + margin / (value * (1 - value)))
            else:
                limits = value + margin
        return float(value), float(limits[0]), float(limits[1])


def mean(values: Floats) -> Estimate:
    return Estimate(float(values.mean()), (values - values.mean()) / len(values))


@dataclass(frozen=True)
class Outcomes:
    """Each patient's wait for the outcome, a competing event or censoring, up to a window's end.

    Censoring is taken to be independent of risk. Where it ties with an event, the event came first.
    """

    wait: Floats
    status: Ints
    window: float

    @classmethod
    def of(
        cls, histories: Histories, sequence: Ints, time: Floats, outcome: str | None, window: float
    ) -> Self:
        """From moments under observation. A gap in follow-up censors, and death competes."""
        events, spans = histories.events, histories.spans
        keys = sort_keys(sequence, time)
        stop = spans.stop[
            np.searchsorted(sort_keys(spans.sequence, spans.start), keys, "right") - 1
        ]
        rows = slice(None) if outcome == ANY_EVENT else histories.rows_of(outcome or "")
        owner, when = events.sequence[rows], events.time[rows]
        following = np.searchsorted(sort_keys(owner, when), keys, "right")
        is_own = np.append(owner, -1)[following] == sequence
        first = np.where(is_own, np.append(when, np.inf)[following], np.inf)
        died = histories.ended[sequence] & (stop == histories.end[sequence])
        status = np.select([first <= stop, died], [CASE, COMPETING], CENSORED)
        wait = np.minimum(first, stop) - time
        status[wait > window * (1 + ROUNDING)] = CENSORED
        return cls(np.where(wait < window * (1 - ROUNDING), wait, window), status, window)

    def __len__(self) -> int:
        return len(self.wait)

    def __getitem__(self, rows: Ints | Bools) -> Self:
        return type(self)(self.wait[rows], self.status[rows], self.window)

    @property
    def is_case(self) -> Bools:
        return np.asarray(self.status == CASE)

    @property
    def is_lost(self) -> Bools:
        return np.asarray((self.status == CENSORED) & (self.wait < self.window))

    @cached_property
    def moment(self) -> Ints:
        """The rank of each wait among the distinct ones."""
        return np.unique(self.wait, return_inverse=True)[1]

    def _later(self, values: Floats) -> Floats:
        """For each moment, a sum over those who wait longer."""
        each = np.bincount(self.moment, values).astype(float)
        sums: Floats = np.cumsum(each[::-1])[::-1] - each
        return sums

    @cached_property
    def _losses(self) -> tuple[Floats, Floats]:
        """At each moment, the hazard of censoring, and how many stay on."""
        lost, stay = np.bincount(self.moment, self.is_lost), self._later(np.ones(len(self)))
        return lost / np.maximum(lost + stay, 1), stay

    def uncensored(self, wait: Floats) -> Floats:
        """Kaplan and Meier's estimate of the chance of not being lost before some waits."""
        followed: Floats = np.append(1, np.cumprod(1 - self._losses[0]))
        return followed[np.searchsorted(np.unique(self.wait), wait)]

    @cached_property
    def weight(self) -> Floats:
        """0 for the lost, and otherwise one over the chance of having been followed so long."""
        weights: Floats = ~self.is_lost / self.uncensored(self.wait)
        return weights

    @property
    def followed(self) -> float:
        """The chance of not being lost before the window ends."""
        return float(np.prod(1 - self._losses[0]))

    def through_weights(self, slopes: Floats) -> Floats:
        """Each patient's influence by way of the weights, which are estimates too.

        Args:
            slopes: the derivative of a statistic in the logarithm of each weight.
        """
        hazard, stay = self._losses
        pull = self._later(slopes) / np.maximum(stay, 1)
        expected = np.cumsum(pull * hazard) - pull * hazard
        influence: Floats = self.is_lost * (pull * (1 - hazard))[self.moment]
        return influence - expected[self.moment]

    def mean(self, values: Floats | Bools) -> Estimate:
        """What the mean would be without censoring, of values that depend on the outcome."""
        parts = self.weight * values
        plain = mean(parts)
        return Estimate(plain.value, plain.influence + self.through_weights(parts / len(self)))

    @cached_property
    def incidence(self) -> Estimate:
        """The observed risk. It is Aalen and Johansen's estimate, written as a weighted mean."""
        return self.mean(self.is_case)


def under_observation(histories: Histories, time: Floats) -> Bools:
    """Which sequences are being followed just after a time of their own."""
    spans = histories.spans
    covers = (spans.start <= time[spans.sequence]) & (time[spans.sequence] < spans.stop)
    return np.isin(np.arange(len(histories)), spans.sequence[covers])
