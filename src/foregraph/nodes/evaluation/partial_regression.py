"""A regression whose standard errors hold when neighbours are alike.

Two columns that each vary smoothly over a graph are correlated by chance far more often than
classical errors allow. So the effects come from a partially linear model, y = Xβ + f + noise with f
smooth. What the graph explains is first taken out of y and of every feature (Speckman 1988), and
the errors then come from a jackknife over connected regions.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.solver import solve
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.models.regression import independent_columns
from foregraph.nodes.validation.folds import spatial_blocks

_REGIONS, _LARGE_REGIONS = 20, (8, 5)
_PENALTIES = (100, 10, 2, 0.4, 0.05)  # on the roughness of f
_SHRINKAGE = 1e-3  # of f towards zero, relative to that
_PROBES = 7


class Slopes(NamedTuple):
    """A term that the others determine has NaN. One that varies in few regions has few degrees."""

    estimate: Floats
    std_error: Floats
    degrees_of_freedom: Floats


def partial_regression(graph: Graph, x: Floats, y: Floats, weights: Floats, seed: int) -> Slopes:
    """`weights` is (nodes, periods), and zero where y is unknown. x and y have rows for the rest.

    Each period has its own f, and a region is left out in all its periods at once.
    """
    rng, (node, period) = np.random.default_rng(seed), np.nonzero(weights)
    smoother = _Smoother(graph, weights / weights[node, period].mean())
    # Any two values that have diffused over a graph are both high at its hubs.
    columns = np.column_stack([x, np.sqrt(graph.degree[node]), y])
    for rows in (period == each for each in np.unique(period)):
        columns[rows] -= np.average(columns[rows], 0, weights[node[rows], period[rows]])
    columns *= smoother.roots
    kept = independent_columns(columns[:, :-2].T @ columns[:, :-2])
    design, response = np.hstack([columns[:, kept], smoother.roots]), columns[:, -1:]
    residuals = response - design @ np.linalg.lstsq(design, response)[0]
    if penalty := smoother.best_penalty(residuals, rng):
        rough = smoother.remainder(np.hstack([design, columns[:, -2:]]), penalty)
        design, response = rough[:, :-1], rough[:, -1:]

    def jackknife(count: int) -> Floats:
        groups = _regions(graph, weights.sum(axis=1) > 0, count, rng)[node]
        return _jackknife(design, response[:, 0], groups)[:, : len(kept)]

    found = jackknife(_REGIONS)
    # With no noise to speak of, even the differences between neighbours can be alike far and wide.
    for other in map(jackknife, _LARGE_REGIONS if penalty == _PENALTIES[-1] else ()):
        found = np.where(other[1] > 1.2 * found[1], other, found)
    figures = np.full((3, x.shape[1]), np.nan)
    figures[:, kept] = found
    return Slopes(*figures)


class _Smoother:
    """Values have a row for each known y, and come multiplied by the `roots` of their weights."""

    def __init__(self, graph: Graph, weights: Floats) -> None:
        periods, self._weights = weights.shape[1], weights.ravel()
        self._known, self._adjacency = self._weights > 0, graph.adjacency
        if periods > 1:
            self._adjacency = sp.csr_array(
                sp.kron(graph.adjacency, sp.eye_array(periods, dtype="f"))
            )
        self._degree, self._usual = graph.degree.repeat(periods), graph.degree.mean() or 1
        self.roots: Floats = np.sqrt(self._weights[self._known, None])

    def remainder(self, values: Floats, penalty: float) -> Floats:
        """Less the f that minimises the weighted squares plus the penalty times its roughness."""
        full = np.zeros((len(self._known), values.shape[1]))
        full[self._known] = self.roots * values
        diagonal = self._weights + penalty * (self._degree / self._usual + _SHRINKAGE)
        solve(
            self._adjacency, diagonal, penalty / self._usual, full, tolerance=1e-5, overwrite=True
        )
        return values - self.roots * full[self._known]

    def best_penalty(self, residuals: Floats, rng: np.random.Generator) -> float | None:
        """By generalised cross-validation. None if no f helps."""
        probes = rng.choice([-1.0, 1.0], (len(residuals), _PROBES))
        losses: dict[float | None, float] = {None: float(np.mean(residuals**2))}
        for penalty in _PENALTIES:
            left = self.remainder(np.hstack([residuals, probes]), penalty)
            losses[penalty] = np.mean(left[:, 0] ** 2) / np.mean(left[:, 1:] * probes) ** 2
        return min(losses, key=losses.__getitem__)


def _regions(graph: Graph, known: Bools, count: int, rng: np.random.Generator) -> Ints:
    """About so many, among the known nodes."""
    groups = spatial_blocks(graph, count, rng)
    if len(np.unique(groups[known])) <= count // 2:  # the labels lie close together
        groups = spatial_blocks(graph, count * graph.size // known.sum(), rng)
    return groups % (10 * count)  # small components share groups


def _jackknife(x: Floats, y: Floats, groups: Ints) -> Floats:
    """The rows of `Slopes`, by least squares and from leaving out each group."""
    norms = np.sqrt((x**2).sum(axis=0)) + 1e-300
    x = x / norms
    inverse = np.linalg.pinv(gram := x.T @ x, 1e-12, hermitian=True)
    beta = inverse @ (x.T @ y)
    shifts, shares = [], []
    for inside in (groups == group for group in np.unique(groups)):
        own = x[inside]
        without = gram - own.T @ own + 1e-10 * np.eye(len(gram))
        shifts.append(np.linalg.solve(without, (y[inside] - own @ beta) @ own))
        shares.append(((own @ inverse) ** 2).sum(axis=0) + 1e-100)
    # Groups that inform a term unevenly count as fewer (Carter, Schnepel and Steigerwald 2017).
    # One that a single group informs has no replicate, and so no standard error.
    effective = np.sum(shares, axis=0) ** 2 / np.square(shares).sum(axis=0)
    errors = np.where(effective > 1.2, np.sqrt(np.square(shifts).sum(axis=0)), np.nan)
    return np.array([beta / norms, errors / norms, np.maximum(effective - 1, 1)])
