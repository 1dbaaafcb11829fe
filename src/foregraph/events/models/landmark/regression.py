"""Penalised piecewise-exponential regression, with every penalty chosen by marginal likelihood.

    log h_j(x) = α_j + x·β + (z·γ) g_j

in the interval j, where z is some columns of x and g rises from -1 to 1 across the intervals. Each
group of weights has a normal prior with a variance of its own, and those of one family are drawn
towards each other, so noise is shrunk hard. A weight that stands out from its family gets a wide
prior instead, as in a spike-and-slab model, so a treatment's effect survives many idle covariates.
The variances follow MacKay (1992), whose update is also Fellner and Schall's.

Arrays with a row for each origin are in single precision, and the weights in double.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.special import expit

from foregraph.arrays import Floats, Ints
from foregraph.parallel import stop_if_cancelled

_POOLING = 6.0  # degrees of freedom that a group borrows from its family
_FAMILY_POOLING = 0.5  # and a family from its starting deviation
_ODDS_OF_SLAB, _SLAB_WIDTH = 0.03, 2.0  # the second, in starting deviations
_STEP_DEVIATION = 0.4  # of the baseline from one interval to the next
_MOST_ITERATIONS, _SETTLED = 30, 0.02
_STALE = 0.12  # the root mean square change in log hazards after which the information is renewed
_ROUNDING = 1e-5  # of the information's diagonal; added to it, so that it stays positive definite
_ROWS_IN_CACHE = 2048


class Counts(NamedTuple):
    """[rows, intervals]: events, and time at risk."""

    events: Floats
    exposure: Floats


class Prior(NamedTuple):
    """For each column of x and then of z."""

    group: Ints  # numbered from 0
    family: Ints
    deviation: Floats  # to start from


class Regression(TypedDict):
    """The weights are the baseline's, then β, then γ."""

    weights: Floats
    covariance: Floats


def by_row(cells: Floats) -> Floats:
    """Sums over the intervals. A product is far quicker than `sum` on so short an axis."""
    return cells @ np.ones(cells.shape[1], cells.dtype)


def _by_interval(cells: Floats) -> Floats:
    return (np.ones(len(cells), cells.dtype) @ cells).astype(float)


def by_cluster(weights: Floats, cluster: Ints) -> sparse.csr_array:
    """[clusters, rows]: the matrix that gives each cluster's weighted sum of rows."""
    return sparse.csr_array((weights, (cluster, np.arange(len(cluster)))))


def crude_rates(counts: Counts) -> Floats:
    """Of each interval. Half an event at the overall rate keeps them positive."""
    events, exposure = map(_by_interval, counts)
    rates = (events + 0.5) / (exposure + 0.5 * exposure.sum() / (events.sum() + 0.5))
    return np.asarray(rates, np.float32)


def _dispersion(residuals: Floats, expected: Floats, cluster: Ints) -> float:
    sums = np.bincount(cluster, by_row(residuals))
    return max(float(sums @ sums) / max(float(expected.sum()), 1), 1)


@cache
def _baseline_basis(count: int) -> Floats:
    """A level, and a step at each break."""
    steps = np.tri(count, count - 1, -1)
    return np.column_stack([np.ones(count), steps - steps.mean(0)]).astype(np.float32)


@dataclass(frozen=True)
class Predictor:
    """The linear predictor of some rows, and its derivatives."""

    fixed: Floats
    varying: Floats
    intervals: int

    @property
    def tilt(self) -> Floats:
        return (2 * np.arange(self.intervals, dtype=np.float32) + 1) / self.intervals - 1

    @property
    def blocks(self) -> tuple[slice, slice, slice]:
        """Where α, β and γ lie among the weights."""
        middle = self.intervals + self.fixed.shape[1]
        return slice(self.intervals), slice(self.intervals, middle), slice(middle, None)

    def __call__(self, weights: Floats) -> Floats:
        """[rows, intervals], from one vector of weights or from one for each row."""
        weights, basis = np.asarray(weights, self.fixed.dtype), _baseline_basis(self.intervals)
        alpha, beta, gamma = (weights[..., block] for block in self.blocks)
        dot = np.matmul if weights.ndim == 1 else np.vecdot
        parts = np.array([dot(self.fixed, beta), dot(self.varying, gamma)])
        logs: Floats = parts.T @ np.array([basis[:, 0], self.tilt])
        logs += alpha @ basis.T
        return logs

    def gradients(self, shares: Floats) -> Floats:
        """[rows, weights]: of each row's sum over intervals, weighted by `shares`."""
        level, slope = by_row(shares)[:, None], (shares @ self.tilt)[:, None]
        base = shares @ _baseline_basis(self.intervals)
        return np.hstack([base, level * self.fixed, slope * self.varying])

    def variances(self, covariance: Floats, shares: Iterable[Floats]) -> Iterator[Floats]:
        """Of such sums, for each of several `shares`, which share the large products."""
        (a, b, c), basis = self.blocks, _baseline_basis(self.intervals)
        by_x, by_z = self.fixed @ covariance[b], self.varying @ covariance[c]
        xx, xz = np.vecdot(by_x[:, b], self.fixed), np.vecdot(by_x[:, c], self.varying)
        zz = np.vecdot(by_z[:, c], self.varying)
        xa, za, aa = by_x[:, a] @ basis.T, by_z[:, a] @ basis.T, basis @ covariance[a, a] @ basis.T
        for own in shares:
            level, slope = by_row(own), own @ self.tilt
            with_x = level * (level * xx + 2 * slope * xz + 2 * by_row(own * xa))
            with_z = slope * (slope * zz + 2 * by_row(own * za))
            yield np.maximum(by_row(own @ aa * own) + with_x + with_z, 0)

    def score(self, residuals: Floats) -> Floats:
        """The sum of the rows of `gradients`."""
        base = _by_interval(residuals) @ _baseline_basis(self.intervals)
        level, slope = by_row(residuals), residuals @ self.tilt
        return np.concatenate([base, level @ self.fixed, slope @ self.varying])

    def information(self, expected: Floats) -> Floats:
        (a, b, c), tilt, basis = self.blocks, self.tilt, _baseline_basis(self.intervals)
        matrix = np.zeros((self.intervals + self.fixed.shape[1] + self.varying.shape[1],) * 2)
        matrix[a, a] = (basis.T * _by_interval(expected)) @ basis
        for low in range(0, len(expected), _ROWS_IN_CACHE):
            rows = slice(low, low + _ROWS_IN_CACHE)
            x, z, own = self.fixed[rows], self.varying[rows], expected[rows]
            scaled = x * np.sqrt(by_row(own))[:, None]
            matrix[a, b] += basis.T @ (own.T @ x)
            matrix[a, c] += (basis.T * tilt) @ (own.T @ z)
            matrix[b, b] += scaled.T @ scaled
            matrix[b, c] += x.T @ (z * (own @ tilt)[:, None])
            matrix[c, c] += z.T @ (z * (own @ tilt**2)[:, None])
        matrix[b, a], matrix[c, a], matrix[c, b] = matrix[a, b].T, matrix[a, c].T, matrix[b, c].T
        return matrix


def fit_regression(predictor: Predictor, prior: Prior, counts: Counts, cluster: Ints) -> Regression:
    """Newton's method, with the prior's variances updated after each step.

    The rows of a cluster share events, so the likelihood is divided by their overdispersion.
    """
    count = predictor.intervals
    # The baseline's steps are one more group, in a family of their own.
    group, family = (np.append(np.zeros(count - 1, int), 1 + n) for n in prior[:2])
    start = np.append(np.full(count - 1, _STEP_DEVIATION), prior.deviation) ** 2
    variance, weights, crude = start.copy(), np.zeros(1 + len(start)), crude_rates(counts)
    weights[:count] = np.linalg.solve(_baseline_basis(count), np.log(crude))
    expected, is_stale = counts.exposure * crude, True
    for _ in range(_MOST_ITERATIONS):
        stop_if_cancelled()
        residuals = counts.events - expected
        dispersion = _dispersion(residuals, expected, cluster)
        if is_stale:
            information, moved = predictor.information(expected), np.zeros_like(expected)
        # The level's slight prior only keeps a cause with no events finite.
        precision, curvature = np.append(1e-3, 1 / variance), information / dispersion
        np.fill_diagonal(curvature, np.diag(curvature) * (1 + _ROUNDING) + precision)
        root = dtrtri(cholesky(curvature.T, overwrite_a=True, check_finite=False), overwrite_c=1)[0]
        precision[0] = 0
        gradient = predictor.score(residuals) / dispersion - precision * weights
        step = root @ (gradient @ root)
        gain, change = gradient @ step, predictor(step)
        for _ in range(30):
            with np.errstate(over="ignore", invalid="ignore"):
                after = expected * np.exp(change)
                fit = (np.vdot(counts.events, change) - (after - expected).sum()) / dispersion
            if fit >= precision @ (step * (weights + step / 2)) - _SETTLED / 10:
                break
            step, change = step / 2, change / 2
        weights, expected, moved = weights + step, after, moved + change
        if gain < _SETTLED:
            break
        is_stale = np.vdot(expected * moved, moved) > _STALE**2 * expected.sum()
        freedom = 1 - np.vecdot(root, root)[1:] / variance
        variance = _variances(weights[1:], freedom, variance, start, group, family)
    return {"weights": weights, "covariance": (root @ root.T).astype(np.float32)}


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
    members = by_cluster(np.ones(len(cluster), np.float32), cluster)
    dispersion = _dispersion(residuals, expected, cluster)
    influence = (members @ predictor.gradients(residuals)) @ fitted["covariance"] / dispersion
    influence[:, : predictor.intervals] = 0  # the baseline is common to all that are compared
    return logs - predictor(influence[cluster])
