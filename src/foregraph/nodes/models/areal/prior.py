"""The prior of the linear predictor: BYM2 in space and, with periods, its interaction with time.

Over areas and periods, the random effects have covariance Q⁺ ⊗ S + I ⊗ C, for Q as in `icar`:

    S = σ² φ + τ² ψ R            R_st = ρ^|s - t|
    C = σ² (1 - φ) + τ² (1 - ψ) R + ε² I

With one period only the σ terms remain, which is BYM2 (Riebler et al. 2016). The τ terms are the
interactions of types IV and II of Knorr-Held (2000), with autoregressions for his random walks.
Standard deviations have exponential priors (Simpson et al. 2017), and φ, ψ and ρ uniform ones.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.fft import dct
from scipy.special import expit, log_expit

from foregraph.arrays import Floats

NAMES = (
    "sd between areas",
    "share of it that is spatial",
    "sd of areas' own trends",
    "share of that which is spatial",
    "correlation between periods",
    "sd of noise",
)
_IS_SD = np.array([True, False, True, False, False, True])
_INTERCEPT_SD, _COEFFICIENT_SD = 10.0, 2.0
_TREND_SDS = np.geomspace(0.002, 3, 13)


@dataclass(frozen=True)
class Prior:
    """Hyperparameters θ are the logs of standard deviations and the logits of the rest.

    Attributes:
        times: of the periods, in usual steps.
        fields: how many ICAR fields there are. With fewer than periods, S is spatial only along
            the slowest cosines of time, and the rest of it joins C.
        rate: of the exponential priors.
    """

    times: Floats
    fields: int
    rate: float

    def start(self, spread: float) -> Floats:
        sd = np.log(spread)
        return np.array([sd, 0.0] if len(self.times) == 1 else [sd, 0, sd - 1, 0, 0.5, sd - 1.5])

    def log_density(self, theta: Floats) -> float:
        sds, shares = theta - self.rate * np.exp(theta), log_expit(theta) + log_expit(-theta)
        return float(np.where(_IS_SD[: len(theta)], sds, shares).sum())

    @cached_property
    def basis(self) -> Floats:
        """(periods, fields), orthonormal."""
        cosines: Floats = dct(np.eye(len(self.times)), norm="ortho")[:, : self.fields]
        return cosines

    def covariances(self, components: Floats) -> tuple[Floats, Floats]:
        """S in the coordinates of `basis`, and C."""
        identity = np.eye(len(self.times))
        spatial, local = (np.full_like(identity, variance) for variance in components[:2])
        if len(components) > 2:
            serial = components[4] ** np.abs(self.times[:, None] - self.times)
            spatial += components[2] * serial
            local += components[3] * serial + components[5] * identity
        rest = identity - self.basis @ self.basis.T
        return self.basis.T @ spatial @ self.basis, local + rest @ spatial @ rest

    def fixed_effects(self, units: Floats) -> list[tuple[float, Floats]]:
        """A mixture, as log weights and covariances, for the intercept, terms and period effects.

        The periods' common effect is a random walk or noise, with or without a drift. Few periods
        say little of which, or of its size, so a forecast averages over them all.
        """
        variances = np.r_[_INTERCEPT_SD, _COEFFICIENT_SD * units] ** 2
        if len(self.times) == 1:
            return [(0.0, np.diag(variances))]
        elapsed = self.times - self.times[0]
        walk, drift = np.minimum.outer(elapsed, elapsed), np.outer(elapsed, elapsed)
        noise = np.eye(len(elapsed)) + walk / 10
        mixture = []
        for shape in (walk, walk + drift, walk + 16 * drift, noise, noise + drift):
            for sd in _TREND_SDS:
                covariance = np.diag(np.r_[variances, np.zeros(len(elapsed))])
                covariance[len(variances) :, len(variances) :] = sd**2 * shape
                mixture.append((np.log(sd) - self.rate * sd, covariance))
        return mixture


def natural(theta: Floats) -> Floats:
    """The values that `NAMES` name."""
    return np.where(_IS_SD[: len(theta)], np.exp(theta), expit(theta))


def variance_components(theta: Floats) -> Floats:
    """σ²φ and σ²(1 - φ); then τ²ψ, τ²(1 - ψ), ρ and ε². S and C are linear in all but ρ."""
    sd, share, *rest = natural(theta)
    components = [sd**2 * share, sd**2 * (1 - share)]
    if rest:
        sd, share, correlation, noise = rest
        components += [sd**2 * share, sd**2 * (1 - share), correlation, noise**2]
    return np.array(components)
