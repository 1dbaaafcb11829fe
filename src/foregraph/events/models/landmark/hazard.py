"""One cause's hazard after an origin: an additive regression, stacked with a survival forest."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from foregraph.arrays import Floats, Ints
from foregraph.events.models.landmark.basis import Basis, Terms, expand, learn_basis, prior_of
from foregraph.events.models.landmark.features import Columns, Features
from foregraph.events.models.landmark.forest import Forest, grow_forest, log_ratios
from foregraph.events.models.landmark.regression import (
    Counts,
    Predictor,
    Regression,
    by_cluster,
    by_row,
    cross_validated,
    crude_rates,
    fit_regression,
)

_MOST_SCREENED, _PRECISION_OF_WEIGHTS = 15, 5.0
_SURE = 3.0  # standard errors
_STACK_DEVIATIONS = 0.25, 0.1  # of the two weights' difference from 0, and their sum from 1.05


class Effort(NamedTuple):
    """How much work a hazard is worth."""

    rows: int
    components: int
    terms: Terms
    screens_codes: bool = False
    trees: int | None = 0  # None for as many as the data's size allows
    tree_rows: int = 6000  # that choose a tree's splits


class Stack(TypedDict):
    """log h = offset + weights · (1, the regression's log ratio to the offset, the forest's).

    The offset is the crude hazard, with those of the regression's effects that are beyond doubt.
    A forest would dilute them, and so would stacking.
    """

    crude: Floats
    sure: Floats  # weights of the design's fixed columns
    weights: Floats
    forest: Forest


class Hazard(TypedDict):
    columns: Columns
    basis: Basis
    regression: Regression
    stack: Stack | None


class Sample(NamedTuple):
    """Some rows of the landmark data set, with their outcomes."""

    features: Features
    counts: Counts
    cluster: Ints


def fit_hazard(sample: Sample, effort: Effort, seed: int) -> Hazard:
    features, counts, cluster = sample
    crude, covariates = crude_rates(counts), features.covariates.shape[1]
    residuals = by_row(counts.events - counts.exposure * crude)
    codes = np.arange(features.codes.shape[1] if features.has_few_codes else 0)
    columns = Columns(components=effort.components, weights=np.zeros(0), codes=codes)

    def regress(columns: Columns, terms: Terms) -> tuple[Floats, Basis, Predictor, Regression]:
        values = features.columns(columns)
        basis = learn_basis(values, residuals, covariates, terms)
        predictor = expand(basis, values, len(crude))
        fitted = fit_regression(predictor, prior_of(basis, covariates), counts, cluster)
        return values, basis, predictor, fitted

    if effort.screens_codes and not features.has_few_codes:
        *_, predictor, fitted = regress(columns | {"components": 0}, Terms())
        expected = by_row(counts.exposure * np.exp(predictor(fitted["weights"])))
        found = _screen(features.codes, by_row(counts.events), expected, cluster)
        columns["weights"], columns["codes"] = found
    values, basis, predictor, fitted = regress(columns, effort.terms)
    stack = None
    if effort.trees != 0 and len(basis["kept"]) and counts.events.any():
        own = predictor.blocks[1]
        effects, errors = fitted["weights"][own], np.sqrt(np.diag(fitted["covariance"]))[own]
        sure = (effects * expit(3 * (abs(effects) / errors - _SURE))).astype(np.float32)
        ratio = np.exp(predictor.fixed @ sure)[:, None]
        crude = crude_rates(Counts(counts.events, counts.exposure * ratio))
        null, values = counts.exposure * crude * ratio, values.take(basis["kept"], 1)
        forest, by_forest = grow_forest(
            values, counts.events, null, cluster, effort.trees, effort.tree_rows, seed
        )
        by_regression = cross_validated(predictor, fitted, counts, cluster) - np.log(crude * ratio)
        weights = _stacking_weights(by_regression, by_forest, counts.events, null, cluster)
        stack = Stack(crude=crude, sure=sure, weights=weights, forest=forest)
    return Hazard(columns=columns, basis=basis, regression=fitted, stack=stack)


def _screen(
    codes: sparse.csr_array, observed: Floats, expected: Floats, cluster: Ints
) -> tuple[Floats, Ints]:
    """Weights for the columns that explain more of a fit's residuals than chance would; the best.

    One illness shows in many codes, and their weighted sum can level off where single ones cannot.
    """

    def squared(matrix: sparse.csr_array) -> sparse.csr_array:
        # `power` would sort the indices first.
        return sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)

    residuals = observed - expected
    shares = by_cluster(residuals, cluster) @ codes
    spread = expected @ squared(codes) - (expected @ codes) ** 2 / expected.sum()
    # For a rare code the clustered variance is too small if it has no events, else the model's.
    variance = np.maximum(squared(shares).sum(0), spread) + 1
    scores, by_chance = residuals @ codes, np.sqrt(2 * np.log(len(variance)))
    z = abs(scores) / np.sqrt(variance)
    weights = (z > by_chance) * scores / (spread + _PRECISION_OF_WEIGHTS)
    best = np.argsort(-z, kind="stable")[:_MOST_SCREENED]
    return weights.astype(np.float32), np.sort(best[z[best] > by_chance - 1])


def _stacking_weights(
    by_regression: Floats, by_forest: Floats, observed: Floats, null: Floats, cluster: Ints
) -> Floats:
    """By the likelihood of out-of-sample predictions (Wolpert 1992), with a prior on their mean."""
    at_risk = null > 0
    inputs = np.array([np.ones(at_risk.sum()), by_regression[at_risk], by_forest[at_risk]]).T
    each = np.bincount(cluster, by_row(observed))
    repeats = each @ each / each.sum()
    observed, null = observed[at_risk] / repeats, null[at_risk] / repeats
    contrasts = np.array([[0, 1, -1], [0, 1, 1]]) / np.array(_STACK_DEVIATIONS)[:, None]
    start = np.array([0, 0.525, 0.525])

    def loss(weights: Floats) -> tuple[float, Floats]:
        logs, away = inputs @ weights, contrasts @ (weights - start)
        expected = null * np.exp(np.minimum(logs, 30))
        value = expected.sum() - observed @ logs + away @ away / 2
        return value, (expected - observed) @ inputs + away @ contrasts

    return np.asarray(minimize(loss, start, jac=True, bounds=[(-2, 2), (0, 2), (0, 2)]).x)


class Rates(NamedTuple):
    """A hazard at some origins."""

    rates: Floats  # [origins, intervals]
    by_regression: Floats
    by_forest: Floats
    predictor: Predictor
    covariance: Floats

    def times(self, factors: Floats) -> "Rates":
        rates, by_regression, by_forest = (own * factors for own in self[:3])
        return self._replace(rates=rates, by_regression=by_regression, by_forest=by_forest)

    def variances(self, lengths: Sequence[Floats]) -> Floats:
        """[windows, origins]: of the cumulative hazard over each one's lengths of the intervals.

        To the regression's own, by the delta method, is added that of choosing between the two
        learners, as in model averaging (Buckland et al. 1997).
        """
        own = self.predictor.variances(self.covariance, (self.rates * each for each in lengths))
        gaps = self.rates - self.by_regression, self.rates - self.by_forest
        first, second = (np.array([by_row(gap * each) for each in lengths]) for gap in gaps)
        return np.asarray(np.array(list(own)) + abs(first * second))


def predict_hazard(hazard: Hazard, features: Features, intervals: int) -> Rates:
    basis, fitted = hazard["basis"], hazard["regression"]
    values = features.columns(hazard["columns"])
    predictor = expand(basis, values, intervals)
    logs = predictor(fitted["weights"])
    rates = by_regression = by_forest = np.exp(logs)
    if stack := hazard["stack"]:
        level, regression, forest = stack["weights"].astype(np.float32)
        offset = np.log(stack["crude"]) + (predictor.fixed @ stack["sure"])[:, None]
        ratios = log_ratios(stack["forest"], values.take(basis["kept"], 1))
        rates = np.exp(offset + level + regression * (logs - offset) + forest * ratios)
        by_forest = np.exp(offset + ratios)
    return Rates(rates, by_regression, by_forest, predictor, fitted["covariance"])
