"""Cox regression with a shared gamma frailty, by penalised partial likelihood.

Therneau, Grambsch and Pankratz (2003, J. Comput. Graph. Stat. 12:156) show that for a given
variance this gives the estimates of the EM algorithm, and how to recover the marginal likelihood.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import gammaln

from foregraph.arrays import Floats, Ints
from foregraph.events.models.classical.estimation import covariance
from foregraph.events.models.classical.partial_likelihood import PartialLikelihood, RiskSets
from foregraph.parallel import stop_if_cancelled

_LEAST_VARIANCE, _MOST_VARIANCE = 1e-4, 100.0
_MOST_ITERATIONS = 60
_RIDGE = 1e-6


class FrailtyFit(NamedTuple):
    effects: Floats
    covariance: Floats  # of the effects, given the variance
    log_frailty: Floats  # of each row
    variance: float
    variance_error: float | None
    likelihood_ratio: float  # twice the gain over no frailty


class _Penalised:
    """The parameters are the effects, and then each sequence's log frailty."""

    def __init__(self, likelihood: PartialLikelihood, sequence: Ints, effects: Floats) -> None:
        self.likelihood, self.terms = likelihood, len(effects)
        self.member = np.unique(sequence, return_inverse=True)[1]
        self.events = np.bincount(self.member[likelihood.cases], None, self.member.max() + 1)
        self.point = np.r_[effects, np.zeros(len(self.events))]

    def predictor(self, point: Floats) -> Floats:
        own: Floats = point[self.terms :][self.member]
        return self.likelihood.design @ point[: self.terms] + own

    def _gather(self, values: Floats) -> Floats:
        return np.append(values @ self.likelihood.design, np.bincount(self.member, values))

    def _at(self, point: Floats, shape: float) -> tuple[float, RiskSets]:
        sets, logs = self.likelihood.at(self.predictor(point)), point[self.terms :]
        return sets.log_likelihood + shape * float((logs - np.expm1(logs)).sum()), sets

    def solver(self, shape: float) -> Callable[[Floats], Floats]:
        """Divides by the information, which is dense but quick to multiply by."""
        sets = self._at(self.point, shape)[1]
        penalty = np.r_[np.full(self.terms, _RIDGE), shape * np.exp(self.point[self.terms :])]
        diagonal = np.r_[np.diag(sets.information()), np.bincount(self.member, sets.expected)]

        def times(vector: Floats) -> Floats:
            bent = sets.curvature(self.predictor(vector)[:, None])[:, 0]
            return np.asarray(self._gather(bent) + penalty * vector)

        matrix = LinearOperator((len(penalty),) * 2, times, dtype=float)
        scaling = diags_array(1 / (diagonal + penalty))
        return lambda vector: cg(matrix, vector, rtol=1e-7, maxiter=500, M=scaling)[0]

    def marginal(self, log_variance: float) -> float:
        """Move to the best parameters for a variance, and give the marginal log-likelihood."""
        shape = float(np.exp(-log_variance))
        value, sets = self._at(self.point, shape)
        for _ in range(_MOST_ITERATIONS):
            stop_if_cancelled()
            gradient = self._gather(sets.martingale)
            gradient[self.terms :] -= shape * np.expm1(self.point[self.terms :])
            step = self.solver(shape)(gradient)
            if gradient @ step < 1e-8:
                break
            step /= max(abs(step).max() / 2, 1)
            while not (found := self._at(self.point + step, shape))[0] >= value - 1e-9:
                step /= 2
            self.point, (value, sets) = self.point + step, found
        total = shape + self.events
        integrated = gammaln(total) - gammaln(shape) + shape * np.log(shape) - total * np.log(total)
        return value + float((integrated + self.events).sum())


def fit_frailty(likelihood: PartialLikelihood, sequence: Ints, effects: Floats) -> FrailtyFit:
    """From the effects of the fit without frailty. `sequence` is that of each row."""
    fit = _Penalised(likelihood, sequence, effects)
    without, _, information = likelihood(effects)
    bounds = np.log([_LEAST_VARIANCE, _MOST_VARIANCE])
    best = minimize_scalar(lambda x: -fit.marginal(x), bounds=bounds, options={"xatol": 1e-3}).x
    below, above, peak = (fit.marginal(best + change) for change in (-0.1, 0.1, 0))
    if peak < without + 1e-4:
        return FrailtyFit(effects, covariance(information), np.zeros(len(sequence)), 0, None, 0)
    variance, bend = float(np.exp(best)), (2 * peak - below - above) / 0.1**2
    solve, terms = fit.solver(1 / variance), len(effects)
    columns = [solve(unit)[:terms] for unit in np.eye(terms, len(fit.point))]
    return FrailtyFit(
        fit.point[:terms],
        np.reshape(columns, (terms, terms)),
        fit.point[terms:][fit.member],
        variance,
        variance / bend**0.5 if bend > 0 else None,
        2 * (peak - without),
    )
