"""A continuous value in the same areas over several periods."""

from dataclasses import dataclass
from typing import ClassVar, TypedDict, cast

import numpy as np
from scipy.special import ndtri

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.nodes.data.encoding import FeatureEncoding
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.models.areal.base import (
    ArealModel,
    Check,
    Effects,
    build_field,
    covariate_effects,
)
from foregraph.nodes.models.areal.hyperparameters import find_mode
from foregraph.nodes.models.areal.posterior import Field, Posterior, Sites
from foregraph.nodes.validation import conformal
from foregraph.nodes.validation.estimate import Estimate

_PRIOR_RATE = 1.0  # the target is standardised
_EXACT = 1e6  # the precision of a known value; its noise is a part of the field
_LEAST_VALUES = 6


class State(TypedDict):
    encoding: FeatureEncoding
    mode: Floats
    on_logs: bool


class _Scale:
    """The target, or its logarithm, standardised."""

    def __init__(self, data: NodeData, on_logs: bool) -> None:
        values = np.log(data.target) if on_logs else data.target
        self.on_logs, self.centre = on_logs, np.nanmean(values)
        self.sd = np.nanstd(values) or 1.0
        standard = np.nan_to_num((values - self.centre) / self.sd).reshape(-1, len(data.times))
        self.sites = Sites(standard, _EXACT * data.known.reshape(standard.shape))
        self._log_jacobian = -np.nansum(np.log(self.sd) + values * on_logs)

    def fit(self, field: Field) -> Posterior:
        start = field.prior.start(0.7)
        return find_mode(lambda theta: (Posterior(field, theta, self.sites), True), start)[0]

    def log_evidence(self, posterior: Posterior) -> float:
        return float(posterior.log_evidence + self._log_jacobian)

    def predictions(self, posterior: Posterior) -> tuple[Floats, Floats]:
        """The mean and about the standard deviation of each row, given all the others."""
        mean = self.centre + self.sd * posterior.cavity.mean.ravel()
        sd = self.sd * np.sqrt(posterior.cavity.variance.ravel())
        if not self.on_logs:
            return mean, sd
        # Not knowing the next period's level is no reason to expect it to be higher.
        mean = np.exp(mean + np.minimum(sd, sd[self.sites.precision.ravel() > 0].max()) ** 2 / 2)
        return mean, mean * sd


@dataclass(kw_only=True)
class SpaceTime(ArealModel[Estimate]):
    """A Gaussian spatio-temporal mixed model (Knorr-Held 2000), fitted by restricted likelihood.

    y = Xβ + a trend + BYM2 effects of areas + their interaction with time + noise, where the
    interaction is a BYM2 field that follows an autoregression. A positive target is modelled as its
    logarithm if that is likelier. Intervals are conformal, from the leave-one-out errors.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.years, region.edges, target="rate", time="year")
    >>> result.model.name, result.forecast["year"][0]
    ('space-time', 2025)
    """

    name: ClassVar[str] = "space-time"

    @property
    def fitted(self) -> State:
        return cast(State, self.state)

    @property
    def chosen(self) -> dict[str, float | str]:
        return {"scale": "logarithmic" if self.fitted["on_logs"] else "linear"} | super().chosen

    def _fit(self, data: NodeData, encoding: FeatureEncoding, intervals: bool) -> Estimate:
        field = _field(data, encoding)
        scale = _Scale(data, on_logs=False)
        posterior = scale.fit(field)
        # Coefficients are in the target's own units, whichever scale predicts.
        self._keep_effects(scale, posterior)
        if np.nanmin(data.target) > 0:
            logs = _Scale(data, on_logs=True)
            if logs.log_evidence(other := logs.fit(field)) > scale.log_evidence(posterior):
                scale, posterior = logs, other
        self.state = dict(State(encoding=encoding, mode=posterior.theta, on_logs=scale.on_logs))
        return self._estimate(data, scale, posterior)

    def _apply(self, data: NodeData) -> Estimate:
        if self.fitted["on_logs"] and (data.target <= 0).any():
            raise InputError("The saved model is of positive values. Fit a new model.")
        field, scale = _field(data, self.fitted["encoding"]), _Scale(data, self.fitted["on_logs"])
        linear = _Scale(data, on_logs=False)
        self._keep_effects(linear, linear.fit(field))
        return self._estimate(data, scale, Posterior(field, self.fitted["mode"], scale.sites))

    def _keep_effects(self, scale: _Scale, posterior: Posterior) -> None:
        mean = scale.sd * posterior.coefficients
        mean[0] += scale.centre
        working = Sites(scale.sd * scale.sites.value, scale.sites.precision)
        covariance = scale.sd**2 * posterior.covariance
        self._effects = covariate_effects(posterior.field, mean, covariance, working)

    def _estimate(self, data: NodeData, scale: _Scale, posterior: Posterior) -> Estimate:
        (mean, sd), known = scale.predictions(posterior), data.known
        mean = np.clip(mean, *data.bounds)
        # The model's deviations order the rows, and the errors' size may follow the level too.
        covariates = np.column_stack([np.zeros(len(data)), mean])
        errors = ((data.target - mean) / sd)[known]
        fitted = conformal.fit_errors(errors, covariates[known])
        rows = np.flatnonzero(known)
        periods = [rows % len(data.times) % 10 == part for part in range(10)]
        pit = conformal.cross_fitted_pit(errors, covariates[known], periods)
        self._left_out = Check(rows, mean[known], np.c_[pit, pit])
        nowhere = np.zeros(len(data), bool)
        return Estimate(
            np.where(known, data.target, mean),
            known,
            nowhere,
            nowhere,
            error_scale=_error_scale(sd, known, fitted, covariates),
            scores=(fitted["scores"], fitted["scores"]),
            bounds=data.bounds,
        )

    def effects(self, data: NodeData) -> Effects:
        self.predict(data)
        return self._effects

    def leave_one_out(self, data: NodeData) -> Check:
        self.predict(data)
        return self._left_out

    def check(self, data: NodeData, truth: NodeData, rows: Ints) -> Check:
        estimate, rows = self.predict(data), rows[truth.known[rows]]
        pit = estimate.cdf(np.nan_to_num(truth.target))[rows]
        return Check(rows, estimate.value[rows], np.c_[pit, pit])


def _error_scale(
    sd: Floats, known: Bools, fitted: conformal.ErrorModel, covariates: Floats
) -> Floats:
    """Left-out values may show that the model's variance is too large for gaps like themselves.

    They say nothing of the variance beyond that, as of a new period, so it is never scaled down.
    """
    scale, tested = (
        conformal.error_scale(fitted, covariates),
        np.minimum(sd, np.quantile(sd[known], 0.9)),
    )
    normal = 2 * ndtri(0.95) / (np.ptp(np.quantile(fitted["scores"], [0.05, 0.95])) + 1e-12)
    total: Floats = np.hypot(tested * scale, np.sqrt(sd**2 - tested**2) * np.maximum(scale, normal))
    return total


def _field(data: NodeData, encoding: FeatureEncoding) -> Field:
    if len(data.times) == 1 or data.exposure is not None:
        raise InputError("space-time needs --time, and no --exposure. Leave --model out.")
    if (count := data.known.sum()) < _LEAST_VALUES:
        raise InputError(f"With --time, at least {_LEAST_VALUES} values are needed; found {count}.")
    return build_field(data, encoding, _PRIOR_RATE)
