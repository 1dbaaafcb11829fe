"""The BYM2 model of counts over a population."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, TypedDict, cast

import numpy as np
from scipy.special import softmax

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError, check_choice
from foregraph.nodes.data.derived import is_proportion
from foregraph.nodes.data.encoding import FeatureEncoding
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.models.areal.base import (
    ArealModel,
    Check,
    Effects,
    build_field,
    covariate_effects,
)
from foregraph.nodes.models.areal.hyperparameters import cubature, find_mode
from foregraph.nodes.models.areal.posterior import Normal, Sites
from foregraph.nodes.models.counts.estimate import GRID, Component, RateEstimate, in_parts
from foregraph.nodes.models.counts.likelihood import LIKELIHOODS, Likelihood
from foregraph.nodes.models.counts.propagation import Propagation
from foregraph.run import log

_PRIOR_RATE = -np.log(0.01)  # a standard deviation above 1 has a prior chance of 1%
_COMMON = 0.1  # the share of people counted, above which Poisson variances are too large
_ROWS_TO_INTEGRATE = 10_000  # with more, the variances are as good as known
_ROWS_TO_CHECK = 20_000


class State(TypedDict):
    """The hyperparameters' posterior is `weights` on `points`."""

    encoding: FeatureEncoding
    likelihood: str
    mode: Floats
    points: Floats
    weights: Floats


class _Conditioned(NamedTuple):
    component: Component
    log_density: float
    coefficients: Floats
    covariance: Floats


@dataclass(kw_only=True)
class BYM2(ArealModel[RateEstimate]):
    """The Besag-York-Mollié model of disease mapping, as BYM2 (Riebler et al. 2016).

    y ~ Poisson(exposure × exp η), or Binomial(exposure, expit η), with η = Xβ + σ(√φ u +
    √(1 - φ) v), for u a scaled intrinsic autoregression and v independent noise. With periods, η
    also has a common trend and a space-time interaction (Knorr-Held 2000). A suppressed count
    enters by the probability of its range.

    `likelihood` is "poisson" or "binomial". By default it is binomial if the counts could be of
    people within a population, and come to a tenth of it or more.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> asked = {"target": "deaths", "exposure": "population", "suppressed": "0-9"}
    >>> table = nodes.predict(region.counts, region.edges, **asked).table
    >>> table.filter("suppressed")["upper"].max()
    9.0
    """

    name: ClassVar[str] = "bym2"
    likelihood: str | None = None

    @property
    def fitted(self) -> State:
        return cast(State, self.state)

    @property
    def chosen(self) -> dict[str, float | str]:
        return {"likelihood": self.fitted["likelihood"]} | super().chosen

    def _fit(self, data: NodeData, encoding: FeatureEncoding, intervals: bool) -> RateEstimate:
        kind = self.likelihood or _usual_likelihood(data)
        check_choice("likelihood", kind, LIKELIHOODS)
        propagation = _propagation(data, encoding, kind)
        start = propagation.field.prior.start(0.4)
        posterior, hessian = find_mode(propagation.sweep, start)
        points, log_weights = cubature(posterior.theta, hessian)
        if not intervals or len(data) > _ROWS_TO_INTEGRATE:
            points, log_weights = posterior.theta[None], np.zeros(1)
        each = _conditioned(propagation, points)
        weights = softmax(log_weights + [one.log_density for one in each])
        state = State(
            encoding=encoding, likelihood=kind, mode=posterior.theta, points=points, weights=weights
        )
        self.state = dict(state)
        return self._estimate(data, propagation, each)

    def _apply(self, data: NodeData) -> RateEstimate:
        propagation = _propagation(data, self.fitted["encoding"], self.fitted["likelihood"])
        return self._estimate(data, propagation, _conditioned(propagation, self.fitted["points"]))

    def _estimate(
        self, data: NodeData, propagation: Propagation, each: list[_Conditioned]
    ) -> RateEstimate:
        weights, mode = self.fitted["weights"], propagation.converge(self.fitted["mode"])
        self._log_scores = propagation.log_scores
        means = np.array([one.coefficients for one in each])
        offsets = means - (mean := weights @ means)
        covariance = np.tensordot(weights, [one.covariance for one in each], 1)
        mean[0] += propagation.offset
        covariance += (weights * offsets.T) @ offsets
        value, precision = mode.sites
        working = Sites(value, precision / (1 + precision * mode.cavity.variance))
        self._effects = covariate_effects(propagation.field, mean, covariance, working)
        likelihood, observed = _likelihood(data, self.fitted["likelihood"])
        components = [one.component for one in each]
        return RateEstimate(
            data, likelihood, observed, components, weights, mode, propagation.offset
        )

    def effects(self, data: NodeData) -> Effects:
        self.predict(data)
        return self._effects

    def leave_one_out(self, data: NodeData) -> Check:
        """From the cavities. Only the few hyperparameters have seen the count that is left out."""
        self.predict(data)
        rows = np.flatnonzero(_likelihood(data, self.fitted["likelihood"])[1])
        some = np.sort(np.random.default_rng(self.seed).permutation(len(rows))[:_ROWS_TO_CHECK])
        return self.check(data, data, rows[some])._replace(log_score=self._log_scores[some])

    def check(self, data: NodeData, truth: NodeData, rows: Ints) -> Check:
        estimate, weights = self.predict(data), softmax(-(GRID**2) / 2)
        mean, variance = (part.ravel() for part in estimate.mode.cavity)
        likelihood, observed = _likelihood(truth, self.fitted["likelihood"])

        def figures(rows: Ints) -> Floats:
            eta = estimate.offset + mean[rows, None] + np.sqrt(variance[rows, None]) * GRID
            own = likelihood[rows]
            inside = np.exp(own.log_probability(eta))
            no_greater = np.exp(replace(own, lower=0 * own.lower).log_probability(eta))
            median = own.exposure * own.rate(estimate.offset + mean[rows])
            return np.column_stack([median, (no_greater - inside) @ weights, no_greater @ weights])

        found = in_parts(figures, rows := rows[observed[rows]])
        return Check(rows, found[:, 0], found[:, 1:])

    def draws(
        self, data: NodeData, count: int, seed: int = 0, *, conditional: bool = True
    ) -> Iterator[tuple[Floats, Floats]]:
        """Rates and counts. If `conditional`, known counts stay and the rest keep their ranges."""
        given = data if conditional else data.hiding(np.ones(len(data), bool))
        likelihood = _likelihood(given, self.fitted["likelihood"])[0]
        return self.predict(data).draws(count, np.random.default_rng(seed), likelihood)


def _usual_likelihood(data: NodeData) -> str:
    likelihood, observed = _likelihood(data, "poisson")
    counts, exposure = likelihood.lower[observed], likelihood.exposure
    is_common = counts.sum() >= _COMMON * exposure[observed].sum()
    return "binomial" if is_common and is_proportion(likelihood.lower, exposure) else "poisson"


def _likelihood(data: NodeData, kind: str) -> tuple[Likelihood, Bools]:
    """Of every row, and which rows say anything of their rate."""
    if data.exposure is None:
        raise InputError("bym2 is a model of counts. Name their population: --exposure COLUMN")
    lower, upper = np.nan_to_num(data.target), np.where(data.known, data.target, np.inf)
    if data.censored is not None:
        lower[data.suppressed], upper[data.suppressed] = data.censored[data.suppressed].T
    if (lower < 0).any() or (lower % 1).any() or not (data.exposure[lower > 0] > 0).all():
        raise InputError("Counts must be whole numbers from 0 up, each with a positive exposure.")
    most = np.where(data.exposure == 0, 0, np.inf)
    if kind == "binomial":
        if not is_proportion(lower, data.exposure):
            raise InputError(
                "A binomial count needs an exposure that is a whole number, and no smaller than "
                "it. For events over person-time or expected numbers, --set likelihood=poisson."
            )
        most = np.nan_to_num(data.exposure, nan=np.inf)
    upper = np.minimum(upper, most)
    observed = (data.known | data.suppressed) & (data.exposure > 0)
    return LIKELIHOODS[kind](lower, upper, data.exposure), observed


def _propagation(data: NodeData, encoding: FeatureEncoding, kind: str) -> Propagation:
    likelihood, observed = _likelihood(data, kind)
    if not likelihood.lower[observed].any():
        raise InputError(
            "No count is known to be above zero, so there is no rate to estimate. Pool more years, "
            "or use larger areas."
        )
    field = build_field(data, encoding, _PRIOR_RATE)
    return Propagation(field, likelihood[observed], observed.reshape(-1, len(data.times)))


def _conditioned(propagation: Propagation, points: Floats) -> list[_Conditioned]:
    each = []
    for number, theta in enumerate(points, 1):
        log.info(f"Integrating over the variances: {number} of {len(points)}")
        posterior = propagation.converge(theta)
        marginal, cavity = (
            Normal(mean.ravel(), variance.ravel())
            for mean, variance in (posterior.marginal, posterior.cavity)
        )
        component = Component(marginal, cavity, propagation.spread(propagation.log_scores).ravel())
        density = propagation.log_evidence + propagation.field.prior.log_density(theta)
        each.append(_Conditioned(component, density, posterior.coefficients, posterior.covariance))
    return each
