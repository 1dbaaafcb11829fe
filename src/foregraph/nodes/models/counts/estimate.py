"""What the model of counts answers: a rate for every area, and counts where they are hidden."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.special import ndtr, softmax

from foregraph.arrays import Bools, Floats, Ints
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.models.areal.posterior import Normal, Posterior
from foregraph.nodes.models.counts.likelihood import Likelihood
from foregraph.nodes.models.counts.propagation import log_normal
from foregraph.nodes.validation.estimate import check_level

GRID = np.linspace(-6, 6, 61)  # in standard deviations
_EDGES = np.r_[GRID - 0.1, GRID[-1] + 0.1]
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class Component:
    """The approximation at one value of the hyperparameters, with a value for each row."""

    marginal: Normal
    cavity: Normal
    log_scores: Floats


def in_parts(compute: Callable[[Ints], Floats], rows: Ints) -> Floats:
    """So that the working arrays of a grid for each row stay in the cache."""
    parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([compute(part) for part in parts])


class RateEstimate:
    """Each row's posterior, which is its exact likelihood times its cavity, held on a grid.

    Rates are for each unit of exposure.

    Attributes:
        rate: the posterior mean, for every row.
        value: the count if it is known, and else its mean. NaN where there is no exposure.
    """

    def __init__(
        self,
        data: NodeData,
        likelihood: Likelihood,
        observed: Bools,
        components: list[Component],
        weights: Floats,
        mode: Posterior,
        offset: float,
    ) -> None:
        self.known, self.likelihood, self.mode, self.offset = data.known, likelihood, mode, offset
        self._periods, self._components, self._observed = len(data.times), components, observed
        means, variances = np.array([c.marginal for c in components]).swapaxes(0, 1)
        self._centre = weights @ means
        self._sd = np.sqrt(weights @ (variances + (means - self._centre) ** 2))
        everything = np.arange(len(data))
        self._mass = in_parts(lambda rows: self._posterior(rows, weights), everything)
        self.rate = in_parts(lambda rows: self._mean(likelihood.rate, rows), everything)
        self.value = np.where(likelihood.lower == likelihood.upper, likelihood.lower, np.nan)
        self._hidden = np.flatnonzero(
            (likelihood.lower < likelihood.upper) & (likelihood.exposure > 0)
        )
        self.value[self._hidden] = in_parts(
            lambda rows: self._mean(likelihood[rows].mean, rows), self._hidden
        )

    def _grid(self, rows: Ints) -> Floats:
        eta: Floats = self.offset + self._centre[rows, None] + self._sd[rows, None] * GRID
        return eta

    def _posterior(self, rows: Ints, weights: Floats) -> Floats:
        eta, seen = self._grid(rows), self._observed[rows]
        field = eta - self.offset
        cavities = [
            log_normal(field, c.cavity.mean[rows, None], c.cavity.variance[rows, None])
            + (np.log(weight) - c.log_scores[rows, None])
            for weight, c in zip(weights, self._components, strict=True)
            if weight > 0
        ]
        most = reduce(np.maximum, cavities)
        logs = most + np.log(sum(np.exp(each - most) for each in cavities))
        logs[seen] += self.likelihood[rows[seen]].log_probability(eta[seen])
        mass: Floats = softmax(logs, axis=1)
        return mass

    def _mean(self, function: Callable[[Floats], Floats], rows: Ints) -> Floats:
        mean: Floats = (self._mass[rows] * function(self._grid(rows))).sum(axis=1)
        return mean

    @cached_property
    def _cdf(self) -> Floats:
        return np.pad(self._mass.cumsum(axis=1), ((0, 0), (1, 0)))

    def _quantile(self, chance: Floats | float) -> Floats:
        """Of η, taking its density to be level within each step of the grid."""
        rows = np.arange(len(self.rate))
        step = (self._cdf[:, 1:-1] < np.reshape(chance, (-1, 1))).sum(axis=1)
        within = (chance - self._cdf[rows, step]) / np.maximum(self._mass[rows, step], 1e-300)
        place = np.interp(step + np.clip(within, 0, 1), np.arange(len(_EDGES)), _EDGES)
        eta: Floats = self.offset + self._centre + self._sd * place
        return eta

    def rate_interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """Equal-tailed credible limits for every row's rate."""
        check_level(level)
        lower, upper = (self.likelihood.rate(self._quantile((1 + s * level) / 2)) for s in (-1, 1))
        return lower, upper

    def exceedance(self, threshold: Floats | float) -> Floats:
        """The chance that each row's rate is above a threshold."""
        eta = self.likelihood.link(np.maximum(threshold, 1e-300))
        place = np.interp((eta - self.offset - self._centre) / self._sd, _EDGES, range(len(_EDGES)))
        rows, step = np.arange(len(place)), np.minimum(place.astype(int), len(GRID) - 1)
        chance: Floats = np.clip(
            1 - self._cdf[rows, step] - (place - step) * self._mass[rows, step], 0, 1
        )
        return chance

    @cached_property
    def overall(self) -> Floats:
        """For each row, the rate of all the areas together in its period."""
        exposure = np.nan_to_num(self.likelihood.exposure).reshape(-1, self._periods) + 1e-300
        pooled = np.average(self.rate.reshape(exposure.shape), axis=0, weights=exposure)
        return np.tile(pooled, len(exposure))

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """Whole numbers between which each count lies with at least this chance."""
        check_level(level)

        def quantile(chance: float) -> Floats:
            return in_parts(
                lambda r: self.likelihood[r].quantile(self._grid(r), self._mass[r], chance),
                self._hidden,
            )

        lower, upper = np.floor(self.value), np.ceil(self.value)
        lower[self._hidden] = np.minimum(lower[self._hidden], quantile((1 - level) / 2))
        upper[self._hidden] = np.maximum(upper[self._hidden], quantile((1 + level) / 2))
        return lower, upper

    def draws(
        self, count: int, rng: np.random.Generator, likelihood: Likelihood
    ) -> Iterator[tuple[Floats, Floats]]:
        """Joint draws of the rates, and of counts within the ranges of `likelihood`.

        The Gaussian approximation gives the dependence between rows, as a copula.
        """
        rows = np.flatnonzero((likelihood.lower < likelihood.upper) & (likelihood.exposure > 0))
        for _ in range(count):
            standard = self.mode.draw(rng) / np.sqrt(self.mode.marginal.variance)
            eta = self._quantile(ndtr(standard.ravel()))
            counts = np.where(likelihood.lower == likelihood.upper, likelihood.lower, np.nan)
            whole = np.ones((len(rows), 1))
            counts[rows] = likelihood[rows].quantile(eta[rows, None], whole, rng.random(len(rows)))
            yield likelihood.rate(eta), counts
