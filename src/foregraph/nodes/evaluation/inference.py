"""Covariates' effects, with standard errors that allow for the graph; and Moran's I."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.special import ndtr, ndtri, stdtrit

from foregraph.arrays import Floats, Ints
from foregraph.learn.coefficients import coefficient_table
from foregraph.nodes.data.encoding import (
    FeatureEncoding,
    covariate_encoder,
    is_reduced,
    term_names,
    term_units,
)
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.evaluation.partial_regression import partial_regression
from foregraph.nodes.models.areal.base import ArealModel
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.models.linear import Regression
from foregraph.nodes.models.regression import (
    fit_linear,
    has_labels_for_least_squares,
    predict_linear,
)

WITHIN = ", within an area"  # ends the name of a term for change over time


@dataclass(frozen=True)
class Moran:
    """Moran's I, and its two-sided p-value against no autocorrelation. NaN if it is undefined."""

    value: float
    p_value: float


def morans_i(adjacency: sp.csr_array, rows: Ints, values: Floats) -> Moran:
    """Among some of the nodes, with row-standardised weights and the variance under normality."""
    weights = adjacency[rows][:, rows].astype(float)
    totals = weights.sum(axis=1)
    linked = totals > 0
    count = int(linked.sum())
    if count < 4 or not np.ptp(values[linked]):
        return Moran(np.nan, np.nan)
    weights = sp.diags_array(1 / totals[linked]) @ weights[linked][:, linked]
    centred = values[linked] - values[linked].mean()
    value, expected = centred @ (weights @ centred) / (centred @ centred), -1 / (count - 1)
    s1, s2 = (weights + weights.T).power(2).sum() / 2, ((1 + weights.sum(axis=0)) ** 2).sum()
    variance = (s1 - s2 / count + 3) / (count**2 - 1) - expected**2
    distance = abs(value - expected) / np.sqrt(max(variance, 1e-300))
    return Moran(float(value), float(2 * ndtr(-distance)))


def coefficients(model: NodeModel, data: NodeData) -> tuple[pl.DataFrame, Moran] | None:
    """For numbers with more than three labels a term. They are the same for every model."""
    encoding, problem = model.fitted["encoding"], model.problem(data)
    terms = problem.features.shape[1]
    if problem.classes or not terms or is_reduced(encoding) or not model.uses_features:
        return None
    if not has_labels_for_least_squares(int(data.known.sum()), terms):
        return None
    x, y = problem.features[data.known].astype(float), problem.labels[:, 0].astype(float)
    found = partial_regression(problem.graph, x, y, 1.0 * data.known[:, None], model.seed)

    def in_units(standard: Floats) -> Floats:
        return _in_units(encoding, problem.scale * standard + np.r_[problem.centre, [0] * terms])

    # The intercept has no standard error, since the smooth part takes up any level.
    estimate = np.r_[y.mean() - np.nansum(x.mean(axis=0) * found.estimate), found.estimate]
    errors = np.r_[np.nan, found.std_error * problem.scale * term_units(encoding)[1]]
    freedom = np.r_[1, found.degrees_of_freedom]
    table = _table(encoding, in_units(estimate), errors, degrees_of_freedom=freedom)
    if isinstance(model, Regression):
        own = np.r_[model.fitted["learnt"]["intercept"], model.fitted["learnt"]["weights"][:, 0]]
        table = table.with_columns(model_weight=in_units(own))
    elif isinstance(model, GaussianMRF):
        table = table.with_columns(model_weight=np.r_[np.nan, model.field.beta]).fill_nan(None)
    residuals = y - predict_linear(problem, x, fit_linear(problem, problem.features))[:, 0]
    return table, morans_i(data.adjacency, np.flatnonzero(data.known), residuals)


def area_coefficients(model: ArealModel[Any], data: NodeData) -> pl.DataFrame | None:
    """Posterior means. For counts they are of log rates, or of log odds.

    The posterior is too sure where a covariate and the outcome are both smoother than the model's
    field. So its standard deviation gives way, if it is smaller, to the partial regression's
    standard error combined with the gap between the two estimates.
    """
    encoding, effects = model.state["encoding"], model.effects(data)
    estimate = effects.estimate
    if len(estimate) == 1 or is_reduced(encoding):
        return None
    errors, factors = np.sqrt(np.diag(effects.covariance)) + 0 * estimate, term_units(encoding)[1]
    (y, weights), x = effects.working, effects.design
    if has_labels_for_least_squares(weights.any(axis=1).sum(), len(factors) + 5):
        graph, seen = Graph(data.adjacency), weights > 0
        robust = partial_regression(graph, x[seen], y[seen], weights, model.seed)
        widened = robust.std_error * stdtrit(robust.degrees_of_freedom, 0.975) / ndtri(0.975)
        widened = np.hypot(widened, robust.estimate - estimate[1:])
        errors[1:] = np.where(widened > errors[1:], widened, errors[1:])
    between, within = slice(1 + len(factors)), slice(1 + len(factors), None)
    is_ratio = None if data.exposure is None else True
    slopes = _in_units(encoding, estimate[between])
    table = _table(
        encoding, slopes, errors[between] * np.r_[np.nan, factors], is_log_ratio=is_ratio
    )
    if len(data.times) > 1:
        slopes, errors = (np.r_[np.nan, part[within] * factors] for part in (estimate, errors))
        changes = _table(encoding, slopes, errors, is_log_ratio=is_ratio).drop_nulls("estimate")
        table = pl.concat([table, changes.with_columns(pl.col("term") + WITHIN)])
    is_odds = model.state.get("likelihood") == "binomial"
    return table.rename({"rate_ratio": "odds_ratio"}) if is_odds else table


def _in_units(encoding: FeatureEncoding, standard: Floats) -> Floats:
    """An intercept and slopes, for the features as the user gave them."""
    centres, factors = term_units(encoding)
    slopes = standard[1:] * factors
    converted: Floats = np.r_[standard[0] - np.nansum(centres * slopes), slopes]
    return converted


def _table(
    encoding: FeatureEncoding, estimate: Floats, errors: Floats, **more: Any
) -> pl.DataFrame:
    terms, references = ["intercept", *term_names(encoding)], covariate_encoder(encoding).references
    return coefficient_table(terms, estimate, errors, references=references, **more)
