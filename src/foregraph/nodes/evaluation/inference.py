"""Covariates' effects, with standard errors that allow for the graph; and Moran's I.

Two columns that each vary smoothly over a graph are correlated by chance far more often than
classical errors allow. So the effects come from a partially linear model, y = Xβ + f + noise with f
smooth. What the graph explains is first taken out of y and of every feature (Speckman 1988), and
the errors then come from a jackknife over connected regions.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.special import ndtr, stdtrit

from foregraph.arrays import Floats, Ints
from foregraph.graph.solver import solve
from foregraph.learn.coefficients import coefficient_table
from foregraph.nodes.data.encoding import (
    FeatureEncoding,
    covariate_encoder,
    is_reduced,
    term_names,
    term_units,
)
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.areal.base import ArealModel
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.models.linear import Regression
from foregraph.nodes.models.regression import has_labels_for_least_squares, independent_columns
from foregraph.nodes.validation.folds import spatial_blocks

WITHIN = ", within an area"  # ends the name of a term for change over time
_REGIONS = (20, 8, 5)
_PENALTIES = (100, 10, 2, 0.4, 0.05)  # on the roughness of f
_SHRINKAGE = 1e-3  # of f towards zero, relative to that
_PROBES = 7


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


@dataclass(frozen=True)
class PartialRegression:
    """The intercept's and each standardised term's figures. One that the others determine has NaN.

    Attributes:
        degrees_of_freedom: a term that varies in few regions has few.
        residual_moran: Moran's I of the residuals of ordinary least squares.
    """

    estimate: Floats
    std_error: Floats
    degrees_of_freedom: Floats
    residual_moran: Moran


def partial_regression(problem: Problem, seed: int) -> PartialRegression:
    """The intercept has no standard error, since f takes up any level."""
    rows, y, rng = np.flatnonzero(problem.known), problem.labels, np.random.default_rng(seed)
    x = problem.features[rows].astype(float)
    centre, y = x.mean(axis=0), y - (level := y.mean(dtype=float))
    x -= centre
    kept = independent_columns(x.T @ x)
    # Any two values that have diffused over a graph are both high at its hubs.
    root_degree = np.sqrt(problem.graph.degree[rows])
    x = np.column_stack([x[:, kept], np.ones(len(y))])
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    if penalty := _best_penalty(problem, residuals, rng):
        x = np.column_stack([x, root_degree - root_degree.mean()])
        x, y = np.hsplit(_without_smooth_part(problem, np.hstack([x, y]), penalty), [-1])
    # With no noise to speak of, even the differences between neighbours are alike over a long way.
    counts = _REGIONS if penalty == _PENALTIES[-1] else _REGIONS[:1]
    each = np.array([_jackknife(x, y[:, 0], _regions(problem, count, rng)) for count in counts])
    widest = np.nan_to_num(each[:, 1] * stdtrit(each[:, 2], 0.975)).argmax(axis=0)
    beta, errors, freedom = each[widest, :, np.arange(x.shape[1])].T[:, : len(kept)]
    figures = np.full((3, 1 + len(centre)), np.nan)
    figures[:, 1:][:, kept] = beta, errors, freedom
    figures[0, 0] = level - centre[kept] @ beta
    moran = morans_i(problem.graph.adjacency, rows, residuals[:, 0])
    return PartialRegression(figures[0], figures[1], figures[2], moran)


def _without_smooth_part(problem: Problem, values: Floats, penalty: float) -> Floats:
    """The known nodes' values, less the f that minimises |values - f|² + penalty × roughness."""
    graph, known = problem.graph, problem.known
    coupling = penalty / (graph.degree.mean() or 1)
    diagonal = known + coupling * graph.degree + penalty * _SHRINKAGE
    smooth = solve(graph.adjacency, diagonal, coupling, problem.on_known(values), tolerance=1e-6)
    return values - smooth[known]


def _best_penalty(problem: Problem, residuals: Floats, rng: np.random.Generator) -> float | None:
    """By generalised cross-validation. None if no f helps."""
    probes = rng.choice([-1.0, 1.0], (len(residuals), _PROBES))
    losses: dict[float | None, float] = {None: float(np.mean(residuals**2))}
    for penalty in _PENALTIES:
        left = _without_smooth_part(problem, np.hstack([residuals, probes]), penalty)
        losses[penalty] = np.mean(left[:, 0] ** 2) / np.mean(left[:, 1:] * probes) ** 2
    return min(losses, key=losses.__getitem__)


def _regions(problem: Problem, count: int, rng: np.random.Generator) -> Ints:
    """Of the known nodes."""
    graph, known = problem.graph, problem.known
    groups = spatial_blocks(graph, count, rng)[known]
    if len(np.unique(groups)) <= count // 2:  # the labels lie close together
        groups = spatial_blocks(graph, count * graph.size // known.sum(), rng)[known]
    numbers: Ints = np.unique(groups, return_inverse=True)[1] % (10 * count)
    return numbers


def _jackknife(x: Floats, y: Floats, groups: Ints) -> tuple[Floats, Floats, Floats]:
    """Least squares, with errors and their degrees of freedom from leaving out each group."""
    norms = np.sqrt((x**2).sum(axis=0)) + 1e-300
    x = x / norms
    inverse = np.linalg.pinv(gram := x.T @ x, 1e-12, hermitian=True)
    beta = inverse @ (x.T @ y)
    shifts, shares = [], []
    for inside in (groups == group for group in range(groups.max() + 1)):
        own = x[inside]
        # A term that only this group informs has no replicate, and so no standard error.
        without = gram - own.T @ own + 1e-10 * np.eye(len(gram))
        shifts.append(np.linalg.solve(without, (y[inside] - own @ beta) @ own))
        shares.append(((own @ inverse) ** 2).sum(axis=0) + 1e-100)
    # Groups that inform a term unevenly count as fewer (Carter, Schnepel and Steigerwald 2017).
    effective = np.sum(shares, axis=0) ** 2 / np.square(shares).sum(axis=0)
    errors = np.sqrt(np.square(shifts).sum(axis=0))
    return (
        beta / norms,
        np.where(effective > 1.2, errors / norms, np.nan),
        np.maximum(effective - 1, 1),
    )


def coefficients(model: NodeModel, data: NodeData) -> tuple[pl.DataFrame, Moran] | None:
    """For numbers with more than three labels a term. They are the same for every model."""
    encoding, problem = model.fitted["encoding"], model.problem(data)
    terms = problem.features.shape[1]
    if problem.classes or not terms or is_reduced(encoding) or not model.uses_features:
        return None
    if not has_labels_for_least_squares(int(data.known.sum()), terms):
        return None
    found = partial_regression(problem, model.seed)

    def in_units(standard: Floats) -> Floats:
        return _in_units(encoding, problem.scale * standard + np.r_[problem.centre, [0] * terms])

    errors = found.std_error * problem.scale * np.r_[1, term_units(encoding)[1]]
    table = _table(
        encoding, in_units(found.estimate), errors, degrees_of_freedom=found.degrees_of_freedom
    )
    if isinstance(model, Regression):
        own = np.r_[model.fitted["learnt"]["intercept"], model.fitted["learnt"]["weights"][:, 0]]
        table = table.with_columns(model_weight=in_units(own))
    elif isinstance(model, GaussianMRF):
        table = table.with_columns(model_weight=np.r_[np.nan, model.field.beta]).fill_nan(None)
    return table, found.residual_moran


def area_coefficients(model: ArealModel[Any], data: NodeData) -> pl.DataFrame | None:
    """Posterior means and standard deviations. For counts they are of log rates, or of log odds."""
    encoding, (estimate, covariance) = model.state["encoding"], model.effects(data)
    if len(estimate) == 1 or is_reduced(encoding):
        return None
    errors, factors = np.sqrt(np.diag(covariance)) + 0 * estimate, term_units(encoding)[1]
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
    return np.r_[standard[0] - np.nansum(centres * slopes), slopes]


def _table(
    encoding: FeatureEncoding, estimate: Floats, errors: Floats, **more: Any
) -> pl.DataFrame:
    terms, references = ["intercept", *term_names(encoding)], covariate_encoder(encoding).references
    return coefficient_table(terms, estimate, errors, references=references, **more)
