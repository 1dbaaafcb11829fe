"""Coefficients with standard errors that allow for the graph, and Moran's I."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr, stdtr, stdtrit

from foregraph.arrays import Floats, Ints
from foregraph.nodes.data.encoding import is_reduced, term_names, term_units
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.gmrf.model import GaussianMRF
from foregraph.nodes.models.linear import Regression
from foregraph.nodes.models.regression import has_labels_for_least_squares
from foregraph.nodes.validation.folds import spatial_blocks

_REGIONS = 20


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
class Coefficients:
    """In the units of the user's columns. A term that the others determine has NaN throughout.

    Attributes:
        independent_error: the classical standard error, which takes residuals to be independent.
        residual_moran: Moran's I of the regression's residuals, before any are propagated.
    """

    terms: list[str]
    estimate: Floats
    std_error: Floats
    degrees_of_freedom: float
    independent_error: Floats | None = None
    residual_moran: Moran | None = None

    def interval(self, level: float) -> tuple[Floats, Floats]:
        reach = stdtrit(self.degrees_of_freedom, (1 + level) / 2) * self.std_error
        return self.estimate - reach, self.estimate + reach

    @property
    def p_value(self) -> Floats:
        ratio = np.abs(self.estimate) / np.maximum(self.std_error, 1e-300)
        p_value: Floats = 2 * stdtr(self.degrees_of_freedom, -ratio)
        return p_value


def coefficients(model: NodeModel, data: NodeData) -> Coefficients | None:
    """Those of a linear model of numbers, fitted on `data` without a penalty; otherwise None."""
    encoding = model.state["encoding"]
    if model.state["classes"] or is_reduced(encoding):
        return None
    if isinstance(model, GaussianMRF):
        return _of_field(model)
    enough = has_labels_for_least_squares(int(data.known.sum()), len(term_names(encoding)))
    return _of_regression(model, data) if isinstance(model, Regression) and enough else None


def _of_field(model: GaussianMRF) -> Coefficients:
    """β = -H_xy / H_yy, with errors from the observed information by the delta method."""
    learnt, encoding = model.state["learnt"], model.state["encoding"]
    precision = learnt["H"][-1, -1]
    beta = -learnt["H"][:-1, -1] / precision
    slopes = -np.column_stack([np.eye(len(beta)), beta, np.zeros(len(beta))]) / precision
    errors = np.sqrt(np.diag(slopes @ learnt["covariance"] @ slopes.T))
    units = term_units(encoding)[1] * model.state["scale"]
    return Coefficients(term_names(encoding), beta * units, errors * units, np.inf)


def _independent_columns(gram: Floats) -> list[int]:
    """Each column that the ones before it do not determine."""
    left, kept = gram.copy(), []
    for column in range(len(gram)):
        if left[column, column] > 1e-9 * max(gram[column, column], 1e-3):
            kept.append(column)
            left -= np.outer(left[column], left[column]) / left[column, column]
    return kept


def _of_regression(model: Regression, data: NodeData) -> Coefficients:
    """Neighbours' residuals are alike, so errors come from a jackknife over connected regions."""
    problem, state = model.problem(data), model.state
    rows, y = np.flatnonzero(problem.known), problem.labels[:, 0].astype(float)
    x = np.column_stack([np.ones(len(y)), model.design(problem, state["choice"])[rows]])
    kept = _independent_columns(x.T @ x)
    x = x[:, kept]
    gram = x.T @ x
    beta = np.linalg.solve(gram, x.T @ y)
    residuals = y - x @ beta

    rng = np.random.default_rng(model.seed)
    groups = spatial_blocks(problem.graph, _REGIONS, rng)[rows]
    if len(np.unique(groups)) < 5:  # the labels lie close together, so smaller regions are needed
        groups = spatial_blocks(problem.graph, _REGIONS * len(data) // len(rows), rng)[rows]
    groups = np.unique(groups, return_inverse=True)[1] % (10 * _REGIONS)
    shifts = np.array(
        [
            np.linalg.pinv(gram - x[inside].T @ x[inside], 1e-12, hermitian=True)
            @ (residuals[inside] @ x[inside])
            for inside in (groups == group for group in range(groups.max() + 1))
        ]
    )
    count = len(shifts)
    robust = shifts.T @ shifts * (count - 1) / count if count > 1 else np.full_like(gram, np.nan)
    classical = np.linalg.inv(gram) * (residuals @ residuals) / max(len(y) - len(kept), 1)

    centres, factors = term_units(state["encoding"])
    to_units = np.diag(np.r_[1, factors])
    to_units[0, 1:] = -centres * factors
    to_units = problem.scale * to_units[:, kept]
    aliased = np.where(np.isin(np.arange(len(to_units)), kept), 0, np.nan)
    estimate = to_units @ beta + aliased
    estimate[0] += problem.centre

    def errors(covariance: Floats) -> Floats:
        deviations: Floats = np.sqrt(np.abs(np.diag(to_units @ covariance @ to_units.T))) + aliased
        return deviations

    # Uneven regions count as fewer.
    effective = len(groups) ** 2 / (np.bincount(groups) ** 2).sum()
    return Coefficients(
        ["intercept", *term_names(state["encoding"])],
        estimate,
        errors(robust),
        max(effective - 1, 1),
        errors(classical),
        morans_i(data.adjacency, rows, residuals),
    )
