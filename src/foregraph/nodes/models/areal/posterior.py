"""The exact posterior of the linear predictor, given Gaussian observations of it.

An area's row of periods is η = X β + B u + r, with ICAR fields u, loadings B Bᵀ = S, and r of
covariance C. Each area's r is integrated out by itself, u by a sparse factor, and β last.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from foregraph.arrays import Floats
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.models.areal.icar import Icar
from foregraph.nodes.models.areal.prior import Prior, variance_components


class Normal(NamedTuple):
    """(areas, periods) means and variances."""

    mean: Floats
    variance: Floats


class Sites(NamedTuple):
    """(areas, periods) observations of η with their precisions, which are zero for no data."""

    value: Floats
    precision: Floats


@dataclass(frozen=True)
class Field:
    """`design` is (areas, periods, columns): an intercept, the terms, and any period effects."""

    icar: Icar
    prior: Prior
    design: Floats
    units: Floats  # of each term, by which its prior is scaled

    @classmethod
    def of(
        cls, graph: Graph, times: Floats, features: Floats, units: Floats, rate: float
    ) -> "Field":
        """`features` has a row for each area and period, area by area."""
        icar, shape = Icar(graph, len(times)), (graph.size, len(times))
        parts = [np.ones((*shape, 1)), features.reshape(*shape, features.shape[1])]
        if len(times) > 1:
            parts.append(np.broadcast_to(np.eye(len(times)), (*shape, len(times))))
        prior = Prior(times, icar.fields, rate)
        return cls(icar, prior, np.concatenate(parts, axis=2), units)

    @cached_property
    def fixed_effects(self) -> list[tuple[float, Floats]]:
        return self.prior.fixed_effects(self.units)


class Posterior:
    """It shares the field's sparse factor, so only the newest one can `score` or `draw`.

    Attributes:
        log_evidence: log E exp(-½ Σ precision (η - value)²) under the prior, up to a constant.
        coefficients, covariance: of β.
        marginal: of η.
        cavity: of η, without its own observation. This is leave-one-out prediction.
    """

    def __init__(self, field: Field, theta: Floats, sites: Sites) -> None:
        self.field, self.theta, self.sites = field, theta, sites
        spatial, self._local = field.prior.covariances(variance_components(theta))
        self._root = np.linalg.cholesky(spatial + 1e-12 * np.eye(len(spatial)))
        self._loadings = loadings = field.prior.basis @ self._root
        y, root = sites.value[..., None], np.sqrt(sites.precision)
        outer = root[:, :, None] * root[:, None, :]
        inner = outer * self._local + np.eye(len(self._local))
        self._weights = weights = outer * np.linalg.inv(inner)  # (C + 1 / precision)⁻¹

        field.icar.condition(loadings.T @ weights @ loadings)
        solved = field.icar.solve(loadings.T @ weights @ np.concatenate([field.design, y], axis=2))
        self._slopes, fields = solved[..., :-1], solved[..., -1:]
        self._design = field.design - loadings @ self._slopes  # what u leaves of it
        weighted = weights @ self._design
        self.coefficients, self.covariance, evidence = _fixed_effects(
            field.fixed_effects, _inner(field.design, weighted), _inner(weighted, y)[:, 0]
        )
        misfit = _inner(weights @ y, y - loadings @ fields).item()
        determinants = np.linalg.slogdet(inner)[1].sum() + field.icar.log_determinant
        self.log_evidence = float(evidence - (misfit + determinants) / 2)

        self._fields = fields - self._slopes @ self.coefficients[:, None]
        shared = field.design @ self.coefficients[:, None] + loadings @ self._fields
        self._residuals = weights @ (y - shared)  # y's inverse covariance, times y
        spread = self._design @ self.covariance
        self._cross = loadings @ field.icar.variances()
        covariance = self._cross @ loadings.T + spread @ self._design.mT
        self._cross -= spread @ self._slopes.mT  # the covariance of X β + B u with u
        self._inverse = weights - weights @ covariance @ weights  # y's, within each area
        self._kept = np.eye(len(self._local)) - self._local @ weights
        self.marginal = Normal(
            (shared + self._local @ self._residuals)[..., 0],
            np.einsum("nst,nst->ns", self._kept, self._kept @ covariance + self._local),
        )

    @cached_property
    def cavity(self) -> Normal:
        (mean, variance), (value, precision) = self.marginal, self.sites
        # Each formula cancels badly where the other is accurate.
        is_sharp = precision * variance > 0.5
        inverse = np.where(is_sharp, np.einsum("ntt->nt", self._inverse), 1)
        weak = variance / np.where(is_sharp, 1, 1 - precision * variance)
        variance = np.where(is_sharp, 1 / inverse - 1 / np.maximum(precision, 1e-300), weak)
        return Normal(
            np.where(
                is_sharp,
                value - self._residuals[..., 0] / inverse,
                mean + weak * precision * (mean - value),
            ),
            np.maximum(variance, 1e-12),
        )

    def score(self) -> tuple[Floats, Floats]:
        """The evidence's gradient and average information in the variance components.

        These are the ingredients of AI-REML (Gilmour, Thompson and Cullis 1995).
        """
        prior, residuals, unroot = self.field.prior, self._residuals, np.linalg.inv(self._root)
        by_local = (residuals[..., 0].T @ residuals[..., 0] - self._inverse.sum(axis=0)) / 2
        by_loadings = (residuals @ self._fields.mT - self._weights @ self._cross).sum(axis=0)
        by_spatial = prior.basis.T @ by_loadings @ unroot / 2
        smoothed = unroot.T @ self._fields  # Q⁺ times the residuals, along the basis
        components, gradient, changes = variance_components(self.theta), [], []
        for step in np.diag(1e-4 * components):
            pairs = zip(*(prior.covariances(components + s) for s in (step, -step)), strict=True)
            spatial, local = ((up - down) / (2 * step.sum()) for up, down in pairs)
            gradient.append((by_spatial * spatial).sum() + (by_local * local).sum())
            changes.append(prior.basis @ spatial @ smoothed + local @ residuals)
        change = np.concatenate(changes, axis=2)
        weighted = self._weights @ change
        on_fields, on_design = self._loadings.T @ weighted, _inner(self._design, weighted)
        information = _inner(change, weighted) - on_design.T @ self.covariance @ on_design
        information -= _inner(on_fields, self.field.icar.solve(on_fields))
        return np.array(gradient), information / 2

    def draw(self, rng: np.random.Generator) -> Floats:
        """(areas, periods): a joint draw of η, less its mean."""
        beta = _gaussian(self.covariance, rng)
        shared = self._design @ beta + self._loadings @ self.field.icar.draw(rng)[..., None]
        draw: Floats = (self._kept @ shared + _gaussian(self._kept @ self._local, rng))[..., 0]
        return draw


def _inner(first: Floats, second: Floats) -> Floats:
    """firstᵀ second, summed over the areas."""
    return np.tensordot(first, second, ([0, 1], [0, 1]))


def _gaussian(covariance: Floats, rng: np.random.Generator) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    noise = np.sqrt(np.maximum(variances, 0)) * rng.standard_normal(variances.shape)
    draw: Floats = axes @ noise[..., None]
    return draw


def _fixed_effects(
    mixture: list[tuple[float, Floats]], information: Floats, score: Floats
) -> tuple[Floats, Floats, float]:
    """The mean, covariance and log evidence of β under a prior that is a Gaussian mixture."""
    log_weights, priors = (np.array(part) for part in zip(*mixture, strict=True))
    system = np.eye(len(score)) + priors @ information
    covariances = np.linalg.solve(system, priors)
    means = covariances @ score
    log_weights += (means @ score - np.linalg.slogdet(system)[1]) / 2
    weights = np.exp(log_weights - (evidence := logsumexp(log_weights)))
    offsets = means - (mean := weights @ means)
    covariance = np.tensordot(weights, covariances, 1) + (weights * offsets.T) @ offsets
    return mean, (covariance + covariance.T) / 2, evidence
