"""From held-out errors to intervals, exceedance probabilities and class probabilities.

For numbers, an error is divided by its expected size, which depends on the node's circumstances.
The distribution of those scores over held-out labels then serves as the predictive distribution
(a conformal predictive system), so nothing assumes that errors are Gaussian.
"""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from foregraph.arrays import Floats, Ints, Tree
from foregraph.nodes.data.problem import Problem

_MAX_SCORES = 4001
_SHRINKAGE = 20  # the prior precision of each circumstance's effect on the log of an error's size
_MOST_UNSEEN = 0.025
_TINY = 1e-12
_FLOOR = 1e-3  # the share of probability that is spread evenly before taking logs


def circumstances(problem: Problem, prediction: Floats, rows: Ints) -> Floats:
    """(rows, 4): remoteness from labels, degree, how unusual the features are, the prediction."""
    features = problem.features
    unusual = problem.derived("unusual", None, lambda: np.einsum("ij,ij->i", features, features))
    degree = np.diff(problem.graph.adjacency.indptr)
    return np.column_stack(
        [problem.remoteness[rows], np.log1p(degree[rows]), np.log1p(unusual[rows]), prediction]
    )


def fit_errors(errors: Floats, about: Floats, together: float = 1.0) -> Tree:
    """The distribution of errors, given each one's circumstances (a row of `about`).

    Labels that were hidden `together` in one region err alike, so they are fewer pieces of
    evidence than their count. More room is then left for errors beyond those seen.
    """
    centre, spread = about.mean(axis=0), about.std(axis=0)
    spread = np.where(spread > 1e-6, spread, np.inf)
    design, size = (about - centre) / spread, np.abs(errors) + _TINY

    def laplace_loss(effects: Floats) -> tuple[float, Floats]:
        ratios = size * np.exp(-design @ effects)
        prior = _SHRINKAGE * np.sqrt(together) * effects / len(size)
        return np.log(ratios.mean()) + prior @ effects / 2, prior - ratios @ design / ratios.sum()

    effects = np.zeros(about.shape[1])
    if len(effects):
        # Being far from labels is never taken to make a node easier.
        bounds = [(0, 2)] + [(-2, 2)] * (len(effects) - 1)
        effects = minimize(laplace_loss, effects, jac=True, bounds=bounds).x
    low, high = about.min(axis=0), about.max(axis=0)
    high[:1] = np.inf  # remoteness alone is extrapolated
    recipe = {"centre": centre, "slopes": effects / spread, "low": low, "high": high}
    scores = np.sort(errors / error_size(recipe, about))
    unseen = max(1 / (len(scores) + 1), min(0.5 * together / len(scores), _MOST_UNSEEN))
    grid = _ranks(min(len(scores), _MAX_SCORES))
    return recipe | {"scores": score_quantile(scores, grid, unseen)}


def error_size(recipe: Tree, about: Floats) -> Floats:
    """What a node's score is multiplied by."""
    within = np.clip(about, recipe["low"], recipe["high"])
    size: Floats = np.exp((within - recipe["centre"]) @ recipe["slopes"])
    return size


def skewness(values: Floats) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def _ranks(count: int) -> Floats:
    """The chance that a new score falls below each of `count` sorted ones."""
    return np.arange(1, count + 1) / (count + 1)


def score_quantile(scores: Floats, chance: Floats | float, unseen: float | None = None) -> Floats:
    """The score below which a new one falls with this chance.

    Beyond each end of the scores lies an exponential tail, whose chance is `unseen`.
    """
    unseen = unseen or 1 / (len(scores) + 1)
    within = np.interp(chance, np.linspace(unseen, 1 - unseen, len(scores)), scores)
    beyond = np.maximum(np.log(unseen / np.minimum(chance, 1 - chance)), 0)
    quantile: Floats = within + np.sign(chance - 0.5) * np.abs(scores).mean() * beyond
    return quantile


def score_chance(scores: Floats, values: Floats) -> Floats:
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


def sharpened(scores: Floats, power: Floats | float) -> Floats:
    """Probabilities raised to a power, which leaves the likeliest class as it is."""
    probabilities: Floats = softmax(power * log_probabilities(scores), axis=1)
    return probabilities


def fit_power(scores: Floats, labels: Floats) -> float:
    """The power under which held-out classes are likeliest, drawn towards 1 when they are few."""
    logs = log_probabilities(scores.astype(float))

    def loss(log_power: float) -> float:
        chances = (softmax(np.exp(log_power) * logs, axis=1) * labels).sum(axis=1)
        return float(log_power**2 - np.log(chances + _TINY).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 4), options={"xatol": 1e-3}).x))
