"""Penalised piecewise-exponential regression, with every penalty chosen by marginal likelihood.

    log h_j(x) = α_j + x·β + (z·γ) g_j

in the interval j, where z is some columns of x and g rises from -1 to 1 across the intervals. Each
group of weights has a normal prior with a variance of its own, and those of one family are drawn
towards each other, so noise is shrunk hard. A weight that stands out from its family gets a wide
prior instead, as in a spike-and-slab model, so a treatment's effect survives many idle covariates.
The variances follow MacKay (1992), whose update is also Fellner and Schall's.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from foregraph.arrays import Floats, Ints
from foregraph.parallel import stop_if_cancelled

_POOLING = 6.0  # degrees of freedom that a group borrows from its family
_FAMILY_POOLING = 0.5  # and a family from its starting deviation
_ODDS_OF_SLAB, _SLAB_WIDTH = 0.03, 2.0  # the second, in starting deviations
_STEP_DEVIATION = 0.4  # of the baseline from one interval to the next
_MOST_ITERATIONS, _SETTLED = 30, 0.02


class Counts(NamedTuple):
    """[rows, intervals]: events, and time at risk."""

    events: Floats
    exposure: Floats


class Design(NamedTuple):
    """The columns of x and of z. The other three follow those of x and then those of z."""

    fixed: Floats
    varying: Floats
    group: Ints  # numbered from 0
    family: Ints
    deviation: Floats  # the prior's, to start from


class Regression(TypedDict):
    """The weights are the baseline's, then β, then γ."""

    weights: Floats
    covariance: Floats


def crude_rates(counts: Counts) -> Floats:
    """Of each interval. Half an event at the overall rate keeps them positive."""
    events, exposure = counts.events.sum(0), counts.exposure.sum(0)
    return np.asarray((events + 0.5) / (exposure + 0.5 * exposure.sum() / (events.sum() + 0.5)))


def _dispersion(counts: Counts, expected: Floats, cluster: Ints) -> float:
    by_cluster = np.bincount(cluster, (counts.events - expected).sum(1))
    return max(float(by_cluster @ by_cluster) / max(float(expected.sum()), 1), 1)


def _baseline_basis(count: int) -> Floats:
    """A level, and a step at each break."""
    steps = np.tri(count, count - 1, -1)
    return np.column_stack([np.ones(count), steps - steps.mean(0)])


@dataclass(frozen=True)
class Predictor:
    """The linear predictor of some rows, and its derivatives."""

    fixed: Floats
    varying: Floats
    intervals: int

    @property
    def tilt(self) -> Floats:
        return (2 * np.arange(self.intervals) + 1) / self.intervals - 1

    def __call__(self, weights: Floats) -> Floats:
        """[rows, intervals], from one vector of weights or from one for each row."""
        edges = self.intervals, self.intervals + self.fixed.shape[1]
        alpha, beta, gamma = np.split(weights, edges, axis=-1)
        dot = np.matmul if weights.ndim == 1 else np.vecdot
        level, slope = dot(self.fixed, beta), dot(self.varying, gamma)
        logs = alpha @ _baseline_basis(self.intervals).T + np.outer(slope, self.tilt)
        return np.asarray(logs + level[:, None])

    def gradients(self, shares: Floats) -> Floats:
        """[rows, weights]: of each row's sum over intervals, weighted by `shares`."""
        level, slope = shares.sum(1, keepdims=True), (shares @ self.tilt)[:, None]
        base = shares @ _baseline_basis(self.intervals)
        return np.hstack([base, level * self.fixed, slope * self.varying])

    def score(self, residuals: Floats) -> Floats:
        """The sum of the rows of `gradients`."""
        base = residuals.sum(0) @ _baseline_basis(self.intervals)
        return np.hstack(
            [base, residuals.sum(1) @ self.fixed, residuals @ self.tilt @ self.varying]
        )

    def information(self, expected: Floats) -> Floats:
        x, z, tilt, basis = self.fixed, self.varying, self.tilt, _baseline_basis(self.intervals)
        scaled = x * np.sqrt(expected.sum(1, keepdims=True))
        ax, az = basis.T @ (expected.T @ x), (basis.T * tilt) @ (expected.T @ z)
        xz = x.T @ (z * (expected @ tilt)[:, None])
        return np.block(
            [
                [(basis.T * expected.sum(0)) @ basis, ax, az],
                [ax.T, scaled.T @ scaled, xz],
                [az.T, xz.T, z.T @ (z * (expected @ tilt**2)[:, None])],
            ]
        )


def fit_regression(design: Design, counts: Counts, cluster: Ints) -> Regression:
    """Newton's method, with the prior's variances updated after each step.

    The rows of a cluster share events, so the likelihood is divided by their overdispersion.
    """
    events, exposure = counts
    count = events.shape[1]
    predictor = Predictor(design.fixed, design.varying, count)
    # The baseline's steps are one more group, in a family of their own.
    group, family = (np.r_[np.zeros(count - 1, int), 1 + n] for n in (design.group, design.family))
    start = np.r_[np.full(count - 1, _STEP_DEVIATION), design.deviation] ** 2
    variance, weights = start.copy(), np.zeros(1 + len(start))
    weights[:count] = np.linalg.solve(_baseline_basis(count), np.log(crude_rates(counts)))
    logs = predictor(weights)
    for _ in range(_MOST_ITERATIONS):
        stop_if_cancelled()
        expected = exposure * np.exp(logs)
        residuals = events - expected
        dispersion = _dispersion(counts, expected, cluster)
        # The level's slight prior only keeps a cause with no events finite.
        precision = np.r_[1e-3, 1 / variance]
        information = predictor.information(expected) / dispersion + np.diag(precision)
        covariance = cho_solve(cho_factor(information), np.eye(len(weights)))
        precision[0] = 0
        gradient = predictor.score(residuals) / dispersion - precision * weights
        step = covariance @ gradient
        gain, change = gradient @ step, predictor(step)
        for _ in range(30):
            with np.errstate(over="ignore", invalid="ignore"):
                fit = (events * change - expected * np.expm1(change)).sum() / dispersion
            if fit >= precision @ (step * (weights + step / 2)):
                break
            step, change = step / 2, change / 2
        weights, logs = weights + step, logs + change
        if gain < _SETTLED:
            break
        freedom = 1 - np.diag(covariance)[1:] / variance
        variance = _variances(weights[1:], freedom, variance, start, group, family)
    return {"weights": weights, "covariance": covariance.astype(np.float32)}


def _variances(
    weights: Floats, freedom: Floats, last: Floats, start: Floats, group: Ints, family: Ints
) -> Floats:
    """The prior's next variances. `freedom` is the share of each weight that the data decide."""

    def pooled(labels: Ints, prior: Floats, strength: float) -> Floats:
        total, count = (np.bincount(labels, x)[labels] for x in (weights**2, freedom))
        return np.asarray((total + strength * prior) / (count + strength))

    usual = pooled(family, start, _FAMILY_POOLING)
    wide = np.maximum(usual, _SLAB_WIDTH**2 * start)
    # Each weight's estimate without its own prior, and that estimate's variance.
    freedom = np.clip(freedom, 1e-6, 1 - 1e-9)
    estimate, noise = weights / freedom, last * (1 - freedom) / freedom
    spike, slab = (np.log(v + noise) + estimate**2 / (v + noise) for v in (usual, wide))
    chance = expit(np.log(_ODDS_OF_SLAB) + (spike - slab) / 2)
    usual = pooled(group, usual, _POOLING)
    return np.asarray(usual + chance * np.maximum(wide - usual, 0))


def cross_validated(
    predictor: Predictor, fitted: Regression, counts: Counts, cluster: Ints
) -> Floats:
    """Each row's log hazards without its own cluster, by one Newton step."""
    logs = predictor(fitted["weights"])
    expected = counts.exposure * np.exp(logs)
    residuals = counts.events - expected
    members = sparse.csr_array((np.ones(len(cluster)), (cluster, np.arange(len(cluster)))))
    dispersion = _dispersion(counts, expected, cluster)
    influence = (members @ predictor.gradients(residuals)) @ fitted["covariance"] / dispersion
    influence[:, : predictor.intervals] = 0  # the baseline is common to all that are compared
    return logs - predictor(influence[cluster])
