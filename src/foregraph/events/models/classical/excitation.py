"""Hawkes processes of any kernel: λ_k = μ_k exp(β_k·x) + Σ_j A[k, type of j] φ(t - t_j).

The kernel φ is a density, so A[k, l] is the number of events of type k that one of type l sets
off. For a fixed kernel each type is a small problem of its own, solved by Newton's method; the
kernel's shape is then chosen by that profile likelihood.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Self, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.base import ClassicalModel, Coefficient, StoredCoefficients
from foregraph.events.models.classical.estimation import (
    UNSEEN_EVENTS,
    constant_runs,
    covariance,
    covariate_rows,
    given_encoding,
    maximise,
    parameter,
    standard_error,
    stored,
)
from foregraph.events.process.protocol import Memory
from foregraph.graph.compiled import kernel

Shape = dict[str, float]
_MOST_CELLS = 3e8  # events × types


class ExcitationState(TypedDict):
    shape: Shape  # of the kernel
    rate: Floats  # [types]
    excitation: Floats  # [excited, exciting]
    effects: Floats  # [terms, types]
    coefficients: StoredCoefficients


@kernel
def _intensities(features: Floats, covariates: Floats, weights: Floats) -> tuple[Floats, ...]:
    """At some events: the rate ratio and the relative intensity; the gradient of its log's sum."""
    types, terms = features.shape[1], covariates.shape[1]
    ratio, rate, gradient = np.ones(len(features)), np.empty(len(features)), np.zeros(len(weights))
    for row in range(len(features)):
        effect = excited = 0.0
        for term in range(terms):
            effect += covariates[row, term] * weights[1 + types + term]
        if terms:
            ratio[row] = np.exp(effect)
        for k in range(types):
            excited += features[row, k] * weights[1 + k]
        rate[row] = weights[0] * ratio[row] + excited
        inverse = 1 / rate[row]
        gradient[0] += ratio[row] * inverse
        for k in range(types):
            gradient[1 + k] += features[row, k] * inverse
        for term in range(terms):
            gradient[1 + types + term] += weights[0] * ratio[row] * inverse * covariates[row, term]
    return ratio, rate, gradient


@kernel
def _scores(
    features: Floats, covariates: Floats, share: float, ratio: Floats, rate: Floats, free: Bools
) -> Floats:
    """The gradient of the log intensity at each of those events, in the `free` parameters."""
    first, exciting = np.int64(free[0]), np.nonzero(free[1 : 1 + features.shape[1]])[0]
    edge = first + len(exciting)
    scores = np.empty((len(rate), edge + covariates.shape[1]))
    for row in range(len(rate)):
        inverse = 1 / rate[row]
        if first:
            scores[row, 0] = ratio[row] * inverse
        for place, k in enumerate(exciting):
            scores[row, first + place] = features[row, k] * inverse
        for term in range(covariates.shape[1]):
            scores[row, edge + term] = share * ratio[row] * inverse * covariates[row, term]
    return scores


class Profile:
    """The likelihood of some steps, maximised over all but the kernel's shape.

    Each type's parameters are its background rate, its row of A and its covariates' effects. The
    first two are scaled to the share of its events that they explain.
    """

    def __init__(self, model: "ExcitationModel", steps: Steps, types: int) -> None:
        self.model, self.steps, self.types = model, steps, types
        source, slot = steps.outcomes()
        # Responses are laid out by the type of the event, so that each type's are one block.
        order = np.argsort(slot.astype(np.int16), kind="stable")  # which is then a radix sort
        self.source: Ints = source
        self.place: Ints = np.empty_like(order)
        self.place[order] = np.arange(len(order))
        self.blocks = np.searchsorted(slot[order], np.arange(types + 1))
        self.covariates = np.ascontiguousarray(steps.inputs.covariates[source[order]], float)
        terms = self.covariates.shape[1]
        starts, exposure = constant_runs(steps, apart=False)
        # Group 0 is always at risk. Each type that can happen only once is a group of its own.
        once = np.flatnonzero(~steps.inputs.eligible.all(0))
        self.group = np.zeros(types, int)
        self.group[once] = 1 + np.arange(len(once))
        self.eligible = np.column_stack([np.ones(len(steps), bool), steps.inputs.eligible[:, once]])
        self.design = steps.inputs.covariates[starts]
        self.time_share = self.eligible[starts].T * exposure / exposure.sum()
        self.weights = np.zeros((types, 1 + types + terms))
        self.weights[:, 0], self.weights[:, 1 : 1 + types] = 0.5, 0.5 / types
        self.lower = np.r_[1e-6, np.zeros(types), np.full(terms, -np.inf)]

    def _features(self, shape: Shape) -> tuple[Floats, Floats]:
        """Each event's responses as multiples of their time averages; each group's integrals."""
        responses, integrals = self.model.responses(self, shape)
        # A response that is never in force is given a cost, so that its weight goes to zero.
        integrals = np.where(integrals > 0, integrals, integrals.max(initial=1e-300))
        responses *= self.steps.exposure.sum() / integrals[0]
        return responses, integrals

    def _objective(
        self, features: Floats, integrals: Floats, group: int, rows: slice, weights: Floats
    ) -> tuple[float, Floats, Floats]:
        count, edge, own = rows.stop - rows.start, 1 + self.types, self.covariates[rows]
        ratio, rate, found = _intensities(features[rows], own, weights)
        at_risk = count * self.time_share[group] * np.exp(self.design @ weights[edge:])
        expected = np.concatenate(
            [
                [at_risk.sum()],
                count * integrals[group] / integrals[0],
                weights[0] * at_risk @ self.design,
            ]
        )
        value = np.log(rate).sum() - expected[:edge] @ weights[:edge]
        gradient = found - expected
        # Among many types most excitations rest at zero, and their curvature is never asked for.
        free = (weights > self.lower) | (gradient > 0)
        scores = _scores(features[rows], own, weights[0], ratio, rate, free)
        curvature, terms = scores.T @ scores, own.shape[1]
        if terms and np.isfinite(curvature).all() and np.isfinite(value):
            if free[0]:
                curvature[0, -terms:] -= gradient[edge:] / weights[0]
                curvature[-terms:, 0] = curvature[0, -terms:]
            curvature[-terms:, -terms:] += weights[0] * (self.design.T * at_risk) @ self.design
            curvature[-terms:, -terms:] -= own.T @ scores[:, -terms:]
            # With covariates the likelihood is not concave, and a step must still go uphill.
            sizes, axes = np.linalg.eigh(curvature)
            curvature = (axes * abs(sizes)) @ axes.T
        information = np.zeros((len(weights),) * 2)
        information[np.ix_(free, free)] = curvature
        return float(value), gradient, information

    def _each_type(self) -> list[tuple[int, slice]]:
        rows = map(slice, self.blocks[:-1], self.blocks[1:])
        return [(k, block) for k, block in enumerate(rows) if block.stop > block.start]

    def __call__(self, shape: Shape) -> float:
        """The log-likelihood, up to a constant. The weights stay, to start the next call."""
        features, integrals = self._features(shape)
        total = 0.0
        for k, rows in self._each_type():
            objective = partial(self._objective, features, integrals, self.group[k], rows)
            # An earlier shape may have left the background at nothing, or its effects far out.
            self.weights[k, 0] = max(self.weights[k, 0], 0.01)
            self.weights[k, 1 + self.types :] = self.weights[k, 1 + self.types :].clip(-1, 1)
            self.weights[k], value, _ = maximise(objective, self.weights[k], self.lower)
            total += value
        return total

    def estimates(self, shape: Shape, smooth: list[str], encoding: Encoding) -> ExcitationState:
        """The fitted state. Errors allow for having estimated the `smooth` parts of the shape."""
        self(shape)
        features, integrals = self._features(shape)
        edge, counts = 1 + self.types, np.diff(self.blocks)
        units = counts[:, None] / np.r_[self.steps.exposure.sum(), integrals[0]]
        slopes = np.zeros((len(features), len(smooth)))
        for index, name in enumerate(smooth):
            moved, moved_integrals = self._features(shape | {name: shape[name] * (1 + 1e-5)})
            change = (moved * moved_integrals[0] / integrals[0] - features) / 1e-5
            slopes[:, index] = (change * np.repeat(self.weights[:, 1:edge], counts, 0)).sum(1)
        # The information is Σ ∇log λ ∇log λᵀ over events; the shape is eliminated type by type.
        shape_information, blocks = np.zeros((len(smooth),) * 2), []
        for k, rows in self._each_type():
            weights, given = self.weights[k], (features[rows], self.covariates[rows])
            (ratio, rate, _), free = _intensities(*given, weights), weights > self.lower
            scores = _scores(*given, weights[0], ratio, rate, free)
            by_shape = slopes[rows] / rate[:, None]
            inverse, cross = covariance(scores.T @ scores), scores.T @ by_shape
            shape_information += by_shape.T @ by_shape - cross.T @ inverse @ cross
            blocks.append((k, free, np.diag(inverse), inverse @ cross))
        shape_spread = covariance(shape_information)
        errors = dict(zip(smooth, map(standard_error, np.diag(shape_spread)), strict=True))
        table = [
            Coefficient(n, None, v, (errors.get(n) or 0) * v or None) for n, v in shape.items()
        ]
        values = self.weights[:, :edge] * units
        values[counts == 0, 0] = UNSEEN_EVENTS / self.steps.exposure.sum()
        labels = ["rate", *(f"excitation by {name}" for name in encoding.types)]
        for k, free, own, pull in blocks:
            variances = np.full(len(free), np.inf)
            variances[free] = own + np.einsum("ij,jk,ik->i", pull, shape_spread, pull)
            for index, label in enumerate(labels):
                error = standard_error(variances[index])
                scaled = error and error * units[k, index]
                table.append(Coefficient(label, encoding.types[k], values[k, index], scaled))
            effects = self.weights[k, edge:]
            table += covariate_rows(encoding, encoding.types[k], effects, variances[edge:])
        return {
            "shape": shape,
            "rate": values[:, 0],
            "excitation": values[:, 1:],
            "effects": self.weights[:, edge:].T,
            "coefficients": stored(table),
        }


@dataclass(kw_only=True)
class ExcitationModel(ClassicalModel):
    """A Hawkes process, less its kernel."""

    @property
    def fitted(self) -> ExcitationState:
        return cast(ExcitationState, self.state)

    @abstractmethod
    def responses(self, profile: Profile, shape: Shape) -> tuple[Floats, Floats]:
        """Σ φ by the earlier event's type: at each scored event, [events, types] in the order
        of `profile.place`, and integrated over each group's time at risk, [groups, types]."""

    @abstractmethod
    def _search(self, profile: Profile) -> tuple[Shape, list[str]]:
        """The best shape, and those of its estimated parts in which the likelihood is smooth."""

    def _learn(self, histories: Histories, encoding: Encoding) -> ExcitationState:
        if histories.scored.sum() * len(encoding.types) > _MOST_CELLS:
            raise InputError(
                f"{self.name} takes up to {_MOST_CELLS:,.0f} events × types. Group the rare types."
            )
        profile = Profile(self, Steps.of(histories, encoding), len(encoding.types))
        return profile.estimates(*self._search(profile), encoding)

    def _given(self, rate: ArrayLike, excitation: ArrayLike, shape: Shape) -> Self:
        rates = parameter(rate, "rate")
        count = len(rates)
        self.state = {
            "encoding": given_encoding(count),
            "shape": {k: float(parameter(v, k, 1, 1e-300)[0]) for k, v in shape.items()},
            "rate": rates,
            "excitation": parameter(excitation, "excitation", count**2).reshape(count, count),
            "effects": np.zeros((0, count)),
        }
        return self

    def _background(self, step: Step) -> Floats:
        rates: Floats = self.fitted["rate"] * np.exp(step.covariates @ self.fitted["effects"])
        return rates

    def _no_background(self, count: int) -> Memory:
        return {"background": np.zeros((count, len(self.fitted["rate"])))}
