"""From held-out errors to intervals, exceedance probabilities and class probabilities.

For numbers, an error is divided by its expected size, a log-linear function of a few covariates.
The distribution of those scores over held-out labels then serves as the predictive distribution
(a conformal predictive system), so nothing assumes that errors are Gaussian.
"""

from typing import TypedDict

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from foregraph.arrays import Bools, Floats, Ints
from foregraph.nodes.data.problem import Problem

_MAX_SCORES = 4001
_SHRINKAGE = 20  # the prior precision of each covariate's effect on the log of an error's scale
_MAX_TAIL = 0.025
_TINY = 1e-12
_FLOOR = 1e-3  # the share of probability that is spread evenly before taking logs


class ErrorModel(TypedDict):
    """An error is one of the sorted `scores` times exp(slopes · (covariates - centre)).

    The covariates are first clipped to `low` and `high`.
    """

    centre: Floats
    slopes: Floats
    low: Floats
    high: Floats
    scores: Floats


def scale_covariates(problem: Problem, prediction: Floats, rows: Ints) -> Floats:
    """(rows, 4): remoteness from labels, degree, how unusual the features are, the prediction."""
    features = problem.features
    unusual = problem.derived("unusual", None, lambda: np.einsum("ij,ij->i", features, features))
    degree = np.diff(problem.graph.adjacency.indptr)
    return np.column_stack(
        [problem.remoteness[rows], np.log1p(degree[rows]), np.log1p(unusual[rows]), prediction]
    )


def fit_errors(errors: Floats, covariates: Floats, cluster_size: float = 1.0) -> ErrorModel:
    """The distribution of errors, given each one's row of `covariates`.

    Labels that were hidden in one region, `cluster_size` at a time, err alike, which lowers the
    effective sample size. More room is then left for errors beyond those seen.
    """
    centre, spread = covariates.mean(axis=0), covariates.std(axis=0)
    spread = np.where(spread > 1e-6, spread, np.inf)
    design, size = (covariates - centre) / spread, np.abs(errors) + _TINY

    def laplace_loss(effects: Floats) -> tuple[float, Floats]:
        ratios = size * np.exp(-design @ effects)
        prior = _SHRINKAGE * np.sqrt(cluster_size) * effects / len(size)
        return np.log(ratios.mean()) + prior @ effects / 2, prior - ratios @ design / ratios.sum()

    effects = np.zeros(covariates.shape[1])
    if len(effects):
        # Being far from labels is never taken to make a node easier.
        bounds = [(0, 2)] + [(-2, 2)] * (len(effects) - 1)
        effects = minimize(laplace_loss, effects, jac=True, bounds=bounds).x
    low, high = covariates.min(axis=0), covariates.max(axis=0)
    high[:1] = np.inf  # remoteness alone is extrapolated
    model = ErrorModel(centre=centre, slopes=effects / spread, low=low, high=high, scores=errors)
    scores = np.sort(errors / error_scale(model, covariates))
    tail = max(1 / (len(scores) + 1), min(0.5 * cluster_size / len(scores), _MAX_TAIL))
    grid = _ranks(min(len(scores), _MAX_SCORES))
    return model | {"scores": score_quantile(scores, grid, tail)}


def error_scale(model: ErrorModel, covariates: Floats) -> Floats:
    """What a node's score is multiplied by."""
    within = np.clip(covariates, model["low"], model["high"])
    size: Floats = np.exp((within - model["centre"]) @ model["slopes"])
    return size


def cross_fitted_pit(
    errors: Floats, covariates: Floats, parts: list[Bools], cluster_size: float = 1.0
) -> Floats:
    """Each error's place in the distribution that the other parts' errors give it."""
    pit = score_cdf(np.sort(errors), errors)
    for part in parts:
        if part.any() and not part.all():
            others = fit_errors(errors[~part], covariates[~part], cluster_size)
            scores = errors[part] / error_scale(others, covariates[part])
            pit[part] = score_cdf(others["scores"], scores)
    return pit


def _ranks(count: int) -> Floats:
    """The chance that a new score falls below each of `count` sorted ones."""
    return np.arange(1, count + 1) / (count + 1)


def score_quantile(scores: Floats, chance: Floats | float, tail: float | None = None) -> Floats:
    """The score below which a new one falls with this chance.

    Beyond each end of the scores lies an exponential tail, whose probability is `tail`.
    """
    tail = tail or 1 / (len(scores) + 1)
    within = np.interp(chance, np.linspace(tail, 1 - tail, len(scores)), scores)
    beyond = np.maximum(np.log(tail / np.minimum(chance, 1 - chance)), 0)
    quantile: Floats = within + np.sign(chance - 0.5) * np.abs(scores).mean() * beyond
    return quantile


def score_cdf(scores: Floats, values: Floats) -> Floats:
    """The chance that a new score falls below each value: the inverse of `score_quantile`."""
    ranks, tail = _ranks(len(scores)), np.abs(scores).mean() + _TINY
    beyond = values - np.clip(values, scores[0], scores[-1])
    left_out = ranks[0] * (1 - np.exp(-np.abs(beyond) / tail))
    chance: Floats = np.interp(values, scores, ranks) + np.sign(beyond) * left_out
    return chance


def as_probabilities(scores: Floats) -> Floats:
    """Rows of class scores, made positive and scaled to add up to 1."""
    positive = np.maximum(scores, 1e-30)
    positive /= positive.sum(axis=1, keepdims=True)
    return positive


def log_probabilities(scores: Floats) -> Floats:
    logs: Floats = np.log(as_probabilities(scores) + _FLOOR / scores.shape[1])
    return logs


def temperature_scaled(scores: Floats, power: Floats | float) -> Floats:
    """Temperature scaling (Guo et al. 2017); `power` is the inverse temperature."""
    probabilities: Floats = softmax(power * log_probabilities(scores), axis=1)
    return probabilities


def fit_inverse_temperature(scores: Floats, labels: Floats) -> float:
    """The power under which held-out classes are likeliest, drawn towards 1 when they are few."""
    logs = log_probabilities(scores.astype(float))

    def loss(log_power: float) -> float:
        chances = (softmax(np.exp(log_power) * logs, axis=1) * labels).sum(axis=1)
        return float(log_power**2 - np.log(chances + _TINY).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 4), options={"xatol": 1e-3}).x))
