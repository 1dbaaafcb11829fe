"""Expectation propagation (Minka 2001), with all sites updated in parallel.

Each count's likelihood is replaced by the Gaussian site that gives η the right mean and variance.
Unlike an expansion about the mode, this stays accurate for counts near zero and censored ones.
"""

import numpy as np

from foregraph.arrays import Bools, Floats
from foregraph.errors import FitError
from foregraph.nodes.models.areal.posterior import Field, Normal, Posterior, Sites
from foregraph.nodes.models.counts.likelihood import Likelihood

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2
_POWERS = np.vander(_NODES, 3, increasing=True)
_TOLERANCE = 0.005  # of any moment, in standard deviations
_MAX_SWEEPS = 200
_LEAST_PRECISION = 1e-8


class Propagation:
    """Attributes:

    observed: (areas, periods), where `likelihood`'s counts are.
    offset: the pooled rate's η. The field is what is added to it.
    log_scores: each count's log probability given all the others.
    """

    def __init__(self, field: Field, likelihood: Likelihood, observed: Bools) -> None:
        self.field, self.likelihood, self.observed = field, likelihood, observed
        lower, upper, exposure = likelihood.lower, likelihood.upper, likelihood.exposure
        middle = np.where(np.isfinite(upper), (lower + upper) / 2, lower)
        pooled = (middle.sum() + 0.5) / (exposure.sum() + (exposure >= 1).all())
        self.offset = float(likelihood.link(pooled))
        value, precision = likelihood.normal_approximation(np.clip(pooled * exposure, lower, upper))
        self.sites = Sites(self.spread(value - self.offset), self.spread(precision))
        self._damping, self._error = 1.0, np.inf
        self._theta: Floats = np.zeros(0)
        self._converged: Posterior | None = None

    def spread(self, values: Floats) -> Floats:
        full = np.zeros(self.observed.shape)
        full[self.observed] = values
        return full

    def sweep(self, theta: Floats) -> tuple[Posterior, bool]:
        """The posterior under the sites, and whether they have converged. If not, they improve."""
        if self._converged and np.array_equal(theta, self._converged.theta):
            return self._converged, True
        posterior, self._converged = Posterior(self.field, theta, self.sites), None
        value, precision, mean, variance, *rest = (
            part[self.observed] for part in (*self.sites, *posterior.marginal, *posterior.cavity)
        )
        cavity = Normal(*rest)
        self.log_scores, tilted = self._tilted(cavity, Normal(mean, variance))
        widening = 1 + precision * cavity.variance
        of_sites = np.log(widening) + precision * (cavity.mean - value) ** 2 / widening
        self.log_evidence = posterior.log_evidence + (self.log_scores + of_sites / 2).sum()

        shift = (tilted.mean - mean) / np.sqrt(variance)
        error = max(np.abs(shift).max(), np.abs(np.log(tilted.variance / variance)).max() / 2)
        if error < _TOLERANCE:
            self._converged = posterior
            return posterior, True
        # Parallel updates can overshoot where many weak sites push one way.
        is_worse = error > 0.9 * self._error and np.array_equal(theta, self._theta)
        self._damping = max(self._damping / 2, 0.1) if is_worse else min(1.2 * self._damping, 1)
        self._error, self._theta = error, theta
        wanted = np.maximum(1 / tilted.variance - 1 / cavity.variance, _LEAST_PRECISION)
        pull = wanted * tilted.mean + (tilted.mean - cavity.mean) / cavity.variance
        pull = precision * value + self._damping * (pull - precision * value)
        precision += self._damping * (wanted - precision)
        self.sites = Sites(self.spread(pull / precision), self.spread(precision))
        return posterior, False

    def converge(self, theta: Floats) -> Posterior:
        for _ in range(_MAX_SWEEPS):
            posterior, has_converged = self.sweep(theta)
            if has_converged:
                return posterior
        raise FitError("The model of the counts did not converge. Look for an impossible count.")

    def _tilted(self, cavity: Normal, guess: Normal) -> tuple[Floats, Normal]:
        """The log integral and the moments of cavity × likelihood, by adaptive Gauss-Hermite."""
        mean, sd, integral = guess.mean.copy(), np.sqrt(guess.variance), np.empty(len(guess.mean))
        rows = np.arange(len(mean))
        for _ in range(30):
            eta = mean[rows, None] + sd[rows, None] * _NODES
            logs = _LOG_WEIGHTS + self.likelihood[rows].log_probability(self.offset + eta)
            logs += log_normal(eta, cavity.mean[rows, None], cavity.variance[rows, None])
            most = logs.max(axis=1)
            total, *moments = (np.exp(logs - most[:, None]) @ _POWERS).T
            shift, square = moments / total
            integral[rows] = most + np.log(total * sd[rows])
            ratio = np.sqrt(np.maximum(square - shift**2, 0.1))
            mean[rows] += shift * sd[rows]
            sd[rows] *= np.where(np.abs(shift) > 4, 1.5, ratio)
            rows = rows[(np.abs(shift) > 1) | (np.abs(ratio - 1) > 0.3)]
            if not len(rows):
                break
        return integral, Normal(mean, sd**2)


def log_normal(x: Floats, mean: Floats, variance: Floats) -> Floats:
    logs: Floats = (x - mean) ** 2 * (-0.5 / variance) - np.log(2 * np.pi * variance) / 2
    return logs
