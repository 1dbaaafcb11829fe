"""One cause's hazard after an origin: an additive regression, stacked with a survival forest."""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from foregraph.arrays import Floats, Ints
from foregraph.events.models.landmark.basis import Basis, expand, learn_basis
from foregraph.events.models.landmark.features import FEW_COLUMNS, Features
from foregraph.events.models.landmark.forest import Forest, grow_forest, log_ratios
from foregraph.events.models.landmark.regression import (
    Counts,
    Predictor,
    Regression,
    cross_validated,
    crude_rates,
    fit_regression,
)

_MOST_SCREENED = 30
_SURE = 3.0  # standard errors
_STACK_DEVIATIONS = 0.25, 0.1  # of the two weights' difference from 0, and their sum from 1.05


class Effort(NamedTuple):
    """How much work a hazard is worth."""

    rows: int
    components: int
    curved: int
    interacting: int
    screens_codes: bool = False
    trees: int | None = 0  # None for as many as the data's size allows
    varying: int = 0  # effects that may change with time, as those of curved features always may


class Stack(TypedDict):
    """log h = offset + weights · (1, the regression's log ratio to the offset, the forest's).

    The offset is the crude hazard, with those of the regression's effects that are beyond doubt.
    A forest would dilute them, and so would stacking.
    """

    crude: Floats
    sure: Floats  # weights of the design's fixed columns
    weights: Floats
    forest: Forest


class Columns(TypedDict):
    """The features that a hazard reads."""

    own_type: str | None
    components: int
    codes: Ints
    kept: Ints  # of all those, less any that is constant or repeats another


class Hazard(TypedDict):
    columns: Columns
    basis: Basis
    regression: Regression
    stack: Stack | None


class Sample(NamedTuple):
    """Some rows of the landmark data set, with their outcomes."""

    rows: Ints
    counts: Counts
    cluster: Ints


def _all_columns(columns: Columns, features: Features, rows: Ints) -> Floats:
    of_history = np.hstack(
        [
            features.summaries[rows],
            features.of_type(columns["own_type"], rows),
            features.components[rows, : columns["components"]],
            features.codes[rows][:, columns["codes"]].toarray(),
        ]
    )
    # Curves go by rank, and must not tell a count that has decayed to 1e-50 from one at 1e-100.
    return np.hstack([features.covariates[rows], of_history.round(4)])


def _distinct(values: Floats) -> Ints:
    varies = np.flatnonzero(np.ptp(values, 0) > 1e-6)
    standard = (values[:, varies] - values[:, varies].mean(0)) / values[:, varies].std(0)
    alike = abs(standard.T @ standard) > 0.9999 * len(values)
    return np.asarray(varies[~np.tril(alike, -1).any(1)])


def fit_hazard(
    features: Features, own_type: str | None, sample: Sample, effort: Effort, seed: int
) -> Hazard:
    rows, counts, cluster = sample
    crude = crude_rates(counts)
    null, width = counts.exposure * crude, features.codes.shape[1]
    codes = np.arange(width if width <= FEW_COLUMNS else 0)
    columns = Columns(own_type=own_type, components=effort.components, codes=codes, kept=codes)

    def regress(curved: int, interacting: int) -> tuple[Floats, Basis, Predictor, Regression]:
        values = _all_columns(columns, features, rows)
        columns["kept"] = _distinct(values)
        values = values[:, columns["kept"]]
        is_covariate = columns["kept"] < features.covariates.shape[1]
        residuals = (counts.events - null).sum(1)
        basis = learn_basis(values, residuals, is_covariate, curved, interacting, effort.varying)
        design = expand(basis, values)
        predictor = Predictor(design.fixed, design.varying, len(crude))
        return values, basis, predictor, fit_regression(design, counts, cluster)

    if effort.screens_codes and width > FEW_COLUMNS:
        *_, predictor, fitted = regress(0, 0)
        expected = counts.exposure * np.exp(predictor(fitted["weights"]))
        columns["codes"] = _screen(
            features.codes[rows], counts.events.sum(1), expected.sum(1), cluster
        )
    values, basis, predictor, fitted = regress(effort.curved, effort.interacting)
    stack = None
    if effort.trees != 0 and values.shape[1] and counts.events.any():
        own = slice(len(crude), len(crude) + predictor.fixed.shape[1])
        effects, errors = fitted["weights"][own], np.sqrt(np.diag(fitted["covariance"]))[own]
        sure = effects * expit(3 * (abs(effects) / errors - _SURE))
        ratio = np.exp(predictor.fixed @ sure)[:, None]
        crude = crude_rates(Counts(counts.events, counts.exposure * ratio))
        null = counts.exposure * crude * ratio
        forest, by_forest = grow_forest(values, counts.events, null, cluster, effort.trees, seed)
        by_regression = cross_validated(predictor, fitted, counts, cluster) - np.log(crude * ratio)
        weights = _stacking_weights(by_regression, by_forest, counts.events, null, cluster)
        stack = Stack(crude=crude, sure=sure, weights=weights, forest=forest)
    return Hazard(columns=columns, basis=basis, regression=fitted, stack=stack)


def _screen(codes: sparse.csr_array, observed: Floats, expected: Floats, cluster: Ints) -> Ints:
    """The columns that explain more of a fit's residuals than is likely by chance."""
    residuals = observed - expected
    shares = sparse.csr_array((residuals, (cluster, np.arange(len(cluster))))) @ codes
    spread = expected @ codes.power(2) - (expected @ codes) ** 2 / expected.sum()
    # For a rare code the clustered variance is too small if it has no events, else the model's.
    variance = np.maximum(shares.power(2).sum(0), spread) + 1
    z = abs(shares.sum(0)) / np.sqrt(variance)
    best = np.argsort(-z, kind="stable")[:_MOST_SCREENED]
    return np.sort(best[z[best] > np.sqrt(2 * np.log(len(z))) - 1])


def _stacking_weights(
    by_regression: Floats, by_forest: Floats, observed: Floats, null: Floats, cluster: Ints
) -> Floats:
    """By the likelihood of out-of-sample predictions (Wolpert 1992), with a prior on their mean."""
    at_risk = null > 0
    inputs = np.column_stack([np.ones(at_risk.sum()), by_regression[at_risk], by_forest[at_risk]])
    by_cluster = np.bincount(cluster, observed.sum(1))
    repeats = by_cluster @ by_cluster / by_cluster.sum()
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

    def variance(self, lengths: Floats) -> Floats:
        """Of the cumulative hazard over these lengths of each interval.

        To the regression's own, by the delta method, is added that of choosing between the two
        learners, as in model averaging (Buckland et al. 1997).
        """
        gradients = self.predictor.gradients(self.rates * lengths)
        parts = self.rates, self.by_regression, self.by_forest
        stacked, first, second = (np.vecdot(rates, lengths) for rates in parts)
        between = abs((stacked - first) * (stacked - second))
        return np.asarray(np.vecdot(gradients @ self.covariance, gradients) + between)


def predict_hazard(hazard: Hazard, features: Features, intervals: int) -> Rates:
    columns, fitted = hazard["columns"], hazard["regression"]
    values = _all_columns(columns, features, np.arange(len(features.summaries)))[:, columns["kept"]]
    design = expand(hazard["basis"], values)
    predictor = Predictor(design.fixed, design.varying, intervals)
    logs = by_regression = by_forest = predictor(fitted["weights"])
    if stack := hazard["stack"]:
        level, regression, forest = stack["weights"]
        offset = np.log(stack["crude"]) + (design.fixed @ stack["sure"])[:, None]
        by_forest = offset + log_ratios(stack["forest"], values)
        logs = offset + level + regression * (logs - offset) + forest * (by_forest - offset)
    return Rates(
        np.exp(logs), np.exp(by_regression), np.exp(by_forest), predictor, fitted["covariance"]
    )
