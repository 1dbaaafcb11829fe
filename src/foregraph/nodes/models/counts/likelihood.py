"""The probability of a count, or of a range of counts, given the linear predictor η."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betainc, expit, gammainc, gammaincc, gammaln, log_expit, logit

from foregraph.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Likelihood(ABC):
    """Each count lies from `lower` to `upper`, which are equal if it is known.

    Attributes have a row for each count, and η has those rows and a column for each value.
    """

    lower: Floats
    upper: Floats
    exposure: Floats

    def __getitem__(self, rows: Bools | Ints | slice) -> Self:
        return type(self)(self.lower[rows], self.upper[rows], self.exposure[rows])

    @staticmethod
    @abstractmethod
    def rate(eta: Floats) -> Floats:
        """The inverse of the link function."""

    @staticmethod
    @abstractmethod
    def link(rate: Floats) -> Floats: ...

    @abstractmethod
    def normal_approximation(self, counts: Floats) -> tuple[Floats, Floats]:
        """The η that these counts suggest, and its precision."""

    @abstractmethod
    def _log_mass(self, counts: Floats, eta: Floats) -> Floats: ...

    @abstractmethod
    def _tail(self, counts: Floats, exposure: Floats, eta: Floats, *, above: bool) -> Floats:
        """P(y > counts) or P(y ≤ counts), element by element, for counts of 0 or more."""

    @abstractmethod
    def _size_biased(self) -> Self:
        """Such that y P(y) = mean × its P(y - 1)."""

    def log_probability(self, eta: Floats) -> Floats:
        logs = self._log_mass(self.lower, eta)
        if (is_range := self.lower < self.upper).any():
            logs[is_range] = self[is_range]._log_range(eta[is_range], logs[is_range])
        return logs

    def _log_range(self, eta: Floats, at_lower: Floats) -> Floats:
        parts = (part[:, None] for part in (self.lower, self.upper, self.exposure))
        lower, upper, exposure, eta = np.broadcast_arrays(*parts, eta)
        # The difference is taken in whichever tail the range lies, so that it does not cancel.
        is_high, chance = lower > exposure * self.rate(eta), np.ones(eta.shape)

        def tail(counts: Floats, where: Bools, *, above: bool) -> Floats:
            return self._tail(counts[where], exposure[where], eta[where], above=above)

        is_closed = np.isfinite(upper)
        chance[is_high] = tail(lower - 1, is_high, above=True)
        chance[is_high & is_closed] -= tail(upper, is_high & is_closed, above=True)
        chance[~is_high & is_closed] = tail(upper, ~is_high & is_closed, above=False)
        chance[~is_high & (lower > 0)] -= tail(lower - 1, ~is_high & (lower > 0), above=False)
        # Where it underflows, the nearer end of the range holds nearly all of it.
        at_upper = self._log_mass(np.where(np.isfinite(self.upper), self.upper, self.lower), eta)
        logs: Floats = np.log(chance, out=np.maximum(at_lower, at_upper), where=chance > 1e-300)
        return logs

    def mean(self, eta: Floats) -> Floats:
        """The expected count, given that it lies in its range, whose upper end is above 0."""
        ratio = self._size_biased().log_probability(eta) - self.log_probability(eta)
        mean = self.exposure[:, None] * self.rate(eta) * np.exp(ratio)
        return np.clip(mean, self.lower[:, None], self.upper[:, None])

    def quantile(self, eta: Floats, weights: Floats, chance: Floats | float) -> Floats:
        """Of the count within its range, when η has these weights. It is found by bisection."""
        most = self.exposure * self.rate(eta.max(axis=1))
        low, high = self.lower.copy(), np.ceil(self.lower + most + 10 * np.sqrt(most) + 10)
        high, whole = np.minimum(high, self.upper), self.log_probability(eta)
        chance = np.broadcast_to(chance, low.shape)
        while len(rows := np.flatnonzero(low < high)):
            middle = (low[rows] + high[rows]) // 2
            part = replace(self[rows], upper=middle).log_probability(eta[rows]) - whole[rows]
            is_enough = (weights[rows] * np.exp(part)).sum(axis=1) >= chance[rows]
            high[rows[is_enough]], low[rows[~is_enough]] = middle[is_enough], middle[~is_enough] + 1
        return low


class Poisson(Likelihood):
    """The count has mean exposure × exp(η)."""

    @staticmethod
    def rate(eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 200))

    @staticmethod
    def link(rate: Floats) -> Floats:
        return np.log(rate)

    def normal_approximation(self, counts: Floats) -> tuple[Floats, Floats]:
        return np.log((counts + 0.5) / self.exposure), counts + 0.5

    def _log_mass(self, counts: Floats, eta: Floats) -> Floats:
        logs = eta + np.log(self.exposure)[:, None]
        mass: Floats = counts[:, None] * logs - self.rate(logs) - gammaln(counts + 1)[:, None]
        return mass

    def _tail(self, counts: Floats, exposure: Floats, eta: Floats, *, above: bool) -> Floats:
        tail: Floats = (gammainc if above else gammaincc)(counts + 1, exposure * self.rate(eta))
        return tail

    def _size_biased(self) -> Self:
        return replace(self, lower=np.maximum(self.lower - 1, 0), upper=self.upper - 1)


class Binomial(Likelihood):
    """Each of `exposure` people is counted with probability expit(η). `upper` is at most that."""

    @staticmethod
    def rate(eta: Floats) -> Floats:
        return np.asarray(expit(eta))

    @staticmethod
    def link(rate: Floats) -> Floats:
        return np.asarray(logit(np.minimum(rate, 1)))

    def normal_approximation(self, counts: Floats) -> tuple[Floats, Floats]:
        yes, no = counts + 0.5, self.exposure - counts + 0.5
        return np.log(yes / no), yes * no / (yes + no)

    def _log_mass(self, counts: Floats, eta: Floats) -> Floats:
        yes, no = counts[:, None], (self.exposure - counts)[:, None]
        ways = gammaln(yes + no + 1) - gammaln(yes + 1) - gammaln(no + 1)
        mass: Floats = ways + yes * eta + (yes + no) * log_expit(-eta)
        return mass

    def _tail(self, counts: Floats, exposure: Floats, eta: Floats, *, above: bool) -> Floats:
        yes, no = counts + 1, np.maximum(exposure - counts, 1e-300)
        tail: Floats = betainc(yes, no, expit(eta)) if above else betainc(no, yes, expit(-eta))
        return tail

    def _size_biased(self) -> Self:
        return type(self)(np.maximum(self.lower - 1, 0), self.upper - 1, self.exposure - 1)


LIKELIHOODS: dict[str, type[Likelihood]] = {"poisson": Poisson, "binomial": Binomial}
