"""Models whose log intensity is linear: the Poisson and self-correcting processes."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from foregraph.arrays import Floats, Ints
from foregraph.errors import check_range
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.base import ClassicalModel, Coefficient, StoredCoefficients
from foregraph.events.models.classical.estimation import (
    UNSEEN_EVENTS,
    by_sequence,
    constant_runs,
    covariance,
    covariate_rows,
    given_encoding,
    maximise,
    parameter,
    standard_error,
    stored,
)
from foregraph.events.process.protocol import Memory


class LogLinearState(TypedDict):
    log_rate: Floats  # [types], as are the next two
    growth: Floats
    correction: Floats
    effects: Floats  # [terms, types]
    coefficients: StoredCoefficients


def _moments(z: Floats) -> tuple[Floats, Floats, Floats]:
    """∫ sⁿ exp(zs) ds over [0, 1], for n = 0, 1, 2."""
    small = abs(z) < 1e-3
    safe, zeroth = np.where(small, 1, z), exprel(z)
    first = np.where(small, 1 / 2 + z / 3 + z**2 / 8, (np.exp(z) - zeroth) / safe)
    return zeroth, first, np.where(small, 1 / 3 + z / 4, (np.exp(z) - 2 * first) / safe)


@dataclass(frozen=True)
class _Intervals:
    """The time at risk. A row's features, at time t into its interval, are design + t · drift."""

    design: Floats
    drift: Floats
    length: Floats
    precision: Floats  # of each weight's prior

    def _moments(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """∫ tⁿ λ dt over each interval, for n = 0, 1, 2."""
        level, length = np.exp(self.design @ weights) * self.length, self.length
        zeroth, first, second = _moments(length * (self.drift @ weights))
        return level * zeroth, level * length * first, level * length**2 * second

    def objective(self, cases: Ints, weights: Floats) -> tuple[float, Floats, Floats]:
        """For one type, whose events end the intervals `cases`."""
        design, drift, (zeroth, first, second) = self.design, self.drift, self._moments(weights)
        observed = design[cases].sum(0) + self.length[cases].sum() * drift
        cross = np.outer(first @ design, drift)
        information = (design.T * zeroth) @ design + cross + cross.T
        information += second.sum() * np.outer(drift, drift) + np.diag(self.precision)
        pull = self.precision * weights
        gradient = observed - zeroth @ design - first.sum() * drift - pull
        return float((observed - pull / 2) @ weights - zeroth.sum()), gradient, information

    def residuals(self, cases: Ints, weights: Floats) -> Floats:
        """[intervals, features]: each one's part in the gradient."""
        (zeroth, first, _), count = (
            self._moments(weights),
            np.bincount(cases, None, len(self.length)),
        )
        parts: Floats = (count - zeroth)[:, None] * self.design
        return parts + np.outer(count * self.length - first, self.drift)


@dataclass(kw_only=True)
class Poisson(ClassicalModel):
    """Poisson regression, or the exponential hazards model (Frome 1983, Biometrics 39:665).

    λ_k = exp(b_k + β_k·x): a constant rate for each type, given the covariates x.

    A standard error is the greater of the model's own and the one clustered by sequence.

    >>> from foregraph import events
    >>> drawn = events.simulate(Poisson().with_parameters(rate=0.3), end=50)
    >>> model = Poisson().fit(drawn.source.histories)
    >>> round(model.coefficients[0].estimate, 1)
    0.3

    Attributes:
        shrinkage: the precision of a normal prior on the effect of one standard deviation of x.
    """

    name: ClassVar[str] = "poisson"
    has_trend: ClassVar[bool] = False
    shrinkage: float = 0.0

    @property
    def fitted(self) -> LogLinearState:
        return cast(LogLinearState, self.state)

    def with_parameters(self, *, rate: ArrayLike = 1.0) -> Self:
        """Become the process with these rates, one for each type."""
        return self._given(rate, 0, 0)

    def _given(self, rate: ArrayLike, growth: ArrayLike, correction: ArrayLike) -> Self:
        rates = parameter(rate, "rate")
        self.state = {
            "encoding": given_encoding(len(rates)),
            "log_rate": np.log(np.maximum(rates, 1e-300)),
            "growth": parameter(growth, "growth", len(rates), -np.inf),
            "correction": parameter(correction, "correction", len(rates), -np.inf),
            "effects": np.zeros((0, len(rates))),
        }
        return self

    def _learn(self, histories: Histories, encoding: Encoding) -> LogLinearState:
        check_range("shrinkage", self.shrinkage, 0, 1e9)
        steps = Steps.of(histories, encoding)
        inputs = steps.inputs
        starts, exposure = constant_runs(steps, apart=inputs.first | self.has_trend)
        # Time is scaled by the longest follow-up, and the count by the greatest.
        count = steps.running_total(inputs.counts.sum(1) * (inputs.since_entry > 0))
        scales = np.array([1, encoding.horizon, -max(count.max(), 1)])[: 3 if self.has_trend else 1]
        own = np.column_stack([np.ones(len(steps)), inputs.since_entry + steps.risk_from, count])
        design = np.hstack([own[starts, : len(scales)] / scales, inputs.covariates[starts]])
        drift = np.zeros(design.shape[1])
        drift[1:2] = self.has_trend / encoding.horizon
        source, slot = steps.outcomes()
        weights = np.zeros((len(encoding.types), len(drift)))
        weights[:, 0], rows = np.log(UNSEEN_EVENTS / steps.exposure.sum()), []
        precision = self.shrinkage * (np.arange(len(drift)) >= len(scales))
        place = np.searchsorted(starts, source, side="right") - 1
        clusters = by_sequence(steps.sequence[starts])
        for k in np.unique(slot):
            cases: Ints = place[slot == k]
            at_risk = exposure * inputs.eligible[starts, k]
            intervals = _Intervals(design, drift, at_risk, precision)
            weights[k, 0] = np.log(len(cases) / at_risk.sum())
            weights[k], _, information = maximise(partial(intervals.objective, cases), weights[k])
            naive = covariance(information)
            # Some patients have more events than others, which the model's own errors ignore.
            influence = clusters @ intervals.residuals(cases, weights[k]) @ naive
            variances = np.maximum(np.diag(naive), (influence**2).sum(0))
            rows += _rows(encoding, encoding.types[k], weights[k], variances, scales)
        trend = weights[:, 1:3] / abs(scales[1:]) if self.has_trend else np.zeros((len(weights), 2))
        return {
            "log_rate": weights[:, 0],
            "growth": trend[:, 0],
            "correction": trend[:, 1],
            "effects": weights[:, len(scales) :].T,
            "coefficients": stored(rows),
        }

    def begin(self, count: int) -> Memory:
        return {"count": np.zeros(count), "level": np.zeros((count, len(self.fitted["log_rate"])))}

    def advance(self, memory: Memory, step: Step) -> Memory:
        state = self.fitted
        count = memory["count"] + step.counts.sum(1) * (step.since_entry > 0)
        level = state["log_rate"] + step.covariates @ state["effects"]
        level += np.maximum(step.since_entry, 0)[:, None] * state["growth"]
        level -= count[:, None] * state["correction"]
        return {"count": count, "level": level} | self._weights(step)

    def rates(self, memory: Memory, elapsed: Floats) -> Floats:
        rates: Floats = np.exp(
            np.minimum(memory["level"] + elapsed[:, None] * self.fitted["growth"], 600)
        )
        return rates

    def total(self, curve: Memory, start: Floats, stop: Floats) -> tuple[Floats, Floats]:
        length, first, last = stop - start, self.rates(curve, start), self.rates(curve, stop)
        # From the higher end, which cannot overflow.
        mean = np.maximum(first, last) * exprel(-length[:, None] * abs(self.fitted["growth"]))
        return length * (mean * curve["weight"]).sum(1), (last * curve["weight"]).sum(1)


def _rows(
    encoding: Encoding, kind: str, weights: Floats, variances: Floats, scales: Floats
) -> list[Coefficient]:
    own = len(scales)
    rate, error = float(np.exp(weights[0])), standard_error(variances[0])
    rows = [Coefficient("rate", kind, rate, error and rate * error)]
    for index, term in enumerate(["growth", "correction"][: own - 1], start=1):
        error = standard_error(variances[index])
        estimate = float(weights[index] / abs(scales[index]))
        rows.append(Coefficient(term, kind, estimate, error and error / abs(scales[index])))
    return rows + covariate_rows(encoding, kind, weights[own:], variances[own:])


@dataclass(kw_only=True)
class SelfCorrecting(Poisson):
    """The self-correcting process (Isham and Westcott 1979, Stoch. Process. Appl. 8:335).

    λ_k = rate_k · exp(growth_k · t - correction_k · N + β_k·x), where both the time t and the
    number of events N count from entry.

    >>> from foregraph import events
    >>> drawn = events.simulate(SelfCorrecting().with_parameters(correction=0.5), end=50)
    >>> model = SelfCorrecting().fit(drawn.source.histories)
    >>> model.state["correction"].round(1)
    array([0.5])
    """

    name: ClassVar[str] = "self-correcting"
    has_trend: ClassVar[bool] = True

    def with_parameters(
        self, *, rate: ArrayLike = 1.0, growth: ArrayLike = 0.5, correction: ArrayLike = 0.2
    ) -> Self:
        """Become the process with these parameters, one of each for each type."""
        return self._given(rate, growth, correction)
