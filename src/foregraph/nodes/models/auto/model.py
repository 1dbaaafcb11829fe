"""The default: several predictors, stacked with the weights that do best on held-out labels.

Always among them are a linear model of a node's own and smoothed features, that model with its
residuals propagated over several ranges, and label propagation. Where the labels are few, an
exact Gaussian process joins them. Where they are many, boosted trees do, and nothing is dense.
Both use the nodes' coordinates, if there are any.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NotRequired, TypedDict

import numpy as np
from threadpoolctl import ThreadpoolController

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.auto import gaussian_process as gp
from foregraph.nodes.models.auto.stacking import Members, Stack, fit_stack, nested_stack, stack
from foregraph.nodes.models.base import NodeModel
from foregraph.nodes.models.linear import propagate_labels
from foregraph.nodes.models.regression import LinearFit, fit_linear, predict_linear
from foregraph.nodes.validation.conformal import as_probabilities
from foregraph.nodes.validation.folds import Folds
from foregraph.run import log

_RESIDUAL_RANGES = (0.5, 0.9, 0.99)
# Below this many labels each fold fits the process's weights. Above it, each half of them does.
_FEW_LABELS = 250
_LABELS_FOR_A_HALF = 700
_MAX_TREE_CLASSES = 8
_MAX_TREE_ROWS = 100_000
# OpenMP's threads spin at every split until all arrive. With less to share than this they gain
# little, and on a busy machine they make the trees ten times slower.
_WORTH_OPENMP = 2_000_000  # labels × terms
_LEAST_CLASS_NOISE = 0.3  # the likelihood finds none in indicators, and then predicts them badly


class Basis(TypedDict):
    """The ranges at which features are smoothed, and the factors that then even out their sizes."""

    ranges: list[float]
    factors: Floats


class Ensemble(TypedDict):
    basis: Basis
    exact: bool
    processes: dict[str, gp.KernelWeights]
    blend: Stack
    portable_blend: Stack  # of the members that serve a new table with too few labels to restack
    has_coordinates: NotRequired[bool]
    members: NotRequired[Members]  # on a new table, their held-out predictions


@dataclass(kw_only=True)
class Auto(NodeModel[Ensemble, LinearFit]):
    """A stacked ensemble, or super learner (Wolpert 1992; van der Laan, Polley and Hubbard 2007).

    y = Σ w_k f_k, with the weights w ≥ 0 that minimise the cross-validated loss.

    `exact` forces the Gaussian process on or off. By default it is used where affordable.

    >>> from foregraph import nodes
    >>> region = nodes.simulated_region(across=16)
    >>> result = nodes.predict(region.nodes, region.edges, target="rate", model="auto")
    >>> round(sum(result.model.chosen.values()), 6)
    1.0
    """

    name: ClassVar[str] = "auto"
    exact: bool | None = None

    def _check_settings(self) -> None:
        if self.exact not in (None, True, False):
            raise InputError(f"exact must be true or false; got {self.exact!r}.")

    @property
    def chosen(self) -> dict[str, float | str]:
        weights = self.fitted["choice"]["blend"]["weights"]
        return {f"weight of {name}": weight for name, weight in weights.items()}

    def _is_exact(self, problem: Problem) -> bool:
        affordable = gp.is_affordable(problem)
        if self.exact and not affordable:
            raise InputError(
                f"exact=true is for up to {gp.MAX_LABELS:,} labels, and fewer on a large "
                "graph. Leave the setting out."
            )
        return affordable and self.exact is not False

    def _tune(self, problem: Problem, folds: Folds) -> tuple[Ensemble, Floats]:
        basis, exact, empty = _learn_basis(problem), self._is_exact(problem), Stack(weights={})
        choice = Ensemble(basis=basis, exact=exact, processes={}, blend=empty, portable_blend=empty)
        choice["has_coordinates"] = problem.coordinates is not None
        everything = np.arange(problem.known.sum())
        choice["processes"] = {
            name: self._fit_process(problem, choice, name, everything)
            for name in (_process_names(problem) if choice["exact"] else [])
        }
        members = self._held_out_members(problem, folds, choice, None)
        labels = problem.as_labels(problem.values[folds.rows])
        choice["blend"] = fit_stack(problem, members, labels)
        portable = {name: rows for name, rows in members.items() if name.startswith("linear")}
        choice["portable_blend"] = fit_stack(problem, portable, labels)
        return choice, nested_stack(problem, members, labels, folds.parts())

    def _learn(self, problem: Problem, choice: Ensemble) -> LinearFit:
        return fit_linear(problem, _basis(problem, choice), ridge=True)

    def _predict(self, problem: Problem, choice: Ensemble, learnt: LinearFit) -> Floats:
        if not problem.known.any():
            return predict_linear(problem, _basis(problem, choice), learnt)
        wanted = choice["blend"]["weights"]

        def members() -> Iterator[tuple[str, Floats]]:
            yield from self._sparse_members(problem, choice, learnt, wanted)
            for name in filter(wanted.__contains__, choice["processes"]):
                posterior = self._posterior(problem, choice, name, choice["processes"][name])
                yield name, _from_process(problem, name, posterior.mean)

        return stack(problem, choice["blend"], members())

    def _cross_validate(self, problem: Problem, folds: Folds, choice: Ensemble) -> Floats:
        members = self._held_out_members(problem, folds, choice, None)
        return stack(problem, choice["blend"], members.items())

    def _transfer(self, problem: Problem, folds: Folds | None) -> tuple[Ensemble, LinearFit]:
        choice, learnt = self.fitted["choice"].copy(), self.fitted["learnt"]
        choice["exact"] = choice["exact"] and gp.is_affordable(problem)
        usable = _process_names(problem) if choice["exact"] and folds else []
        choice["processes"] = {n: p for n, p in choice["processes"].items() if n in usable}
        choice["blend"] = choice["portable_blend"]
        if folds:
            choice["members"] = self._held_out_members(problem, folds, choice, learnt)
            labels = problem.as_labels(problem.values[folds.rows])
            choice["blend"] = fit_stack(problem, choice["members"], labels)
        return choice, learnt

    def _validate_saved(
        self, problem: Problem, folds: Folds, choice: Ensemble, learnt: LinearFit
    ) -> Floats:
        labels = problem.as_labels(problem.values[folds.rows])
        return nested_stack(problem, choice["members"], labels, folds.parts())

    def _held_out_members(
        self, problem: Problem, folds: Folds, choice: Ensemble, saved: LinearFit | None
    ) -> Members:
        parts = []
        for number, fold in enumerate(folds.each, 1):
            log.info(f"Validating {self.name}: fold {number} of {len(folds.each)}")
            learnt = saved or self._learn(fold.training, choice)
            members = self._sparse_members(fold.training, choice, learnt)
            parts.append({name: rows[fold.rows] for name, rows in members})
        held = {name: np.vstack([part[name] for part in parts]) for name in parts[0]}
        labelled = np.flatnonzero(problem.known)
        for name, fitted in choice["processes"].items():
            means: list[Floats] = []
            inside = [np.searchsorted(labelled, fold.rows) for fold in folds.each]
            size = 1 if len(labelled) < _FEW_LABELS else -(-len(inside) // 2)
            for group in (inside[start : start + size] for start in range(0, len(inside), size)):
                if saved is None:  # no label may help to choose the weights that predict it
                    outside = np.delete(np.arange(len(labelled)), np.concatenate(group))
                    some = np.random.default_rng(self.seed).permutation(outside)[
                        :_LABELS_FOR_A_HALF
                    ]
                    fitted = self._fit_process(problem, choice, name, np.sort(some))
                means += map(self._posterior(problem, choice, name, fitted).held_out, group)
            held[name] = _from_process(problem, name, np.vstack(means))
        return held

    def _sparse_members(
        self,
        problem: Problem,
        choice: Ensemble,
        learnt: LinearFit,
        wanted: Collection[str] | None = None,
    ) -> Iterator[tuple[str, Floats]]:
        """Each member that needs only sparse solves, one at a time to spare memory."""
        basis = _basis(problem, choice)
        trends = {"linear": predict_linear(problem, basis, learnt)}
        grows_trees = basis.shape[1] and problem.classes <= _MAX_TREE_CLASSES
        if grows_trees and not choice["exact"] and _wants(wanted, "trees"):
            is_placed = choice.get("has_coordinates") and problem.coordinates is not None
            terms = np.c_[basis, problem.coordinates] if is_placed else basis
            trends["trees"] = _boosted(problem, terms, trends["linear"], self.seed)
        for base, trend in trends.items():
            yield base, trend
            errors = problem.errors(trend)
            for alpha in _RESIDUAL_RANGES:
                if _wants(wanted, name := f"{base} + residuals {alpha}"):
                    spread = problem.graph.extend(errors, problem.known, alpha, "laplacian")
                    yield name, trend + spread
        for alpha in _RESIDUAL_RANGES:
            if _wants(wanted, name := f"labels {alpha}"):
                spread = propagate_labels(problem, alpha, "laplacian")
                yield name, as_probabilities(spread) if problem.classes else spread

    def _kernels(self, problem: Problem, choice: Ensemble) -> gp.Kernels:
        def compute() -> gp.Kernels:
            log.info("Building kernels")
            own, around = np.hsplit(_basis(problem, choice), [problem.features.shape[1]])
            return gp.Kernels(problem, own, around, self.seed)

        return problem.derived("kernels", problem.known.tobytes(), compute)

    def _fit_process(
        self, problem: Problem, choice: Ensemble, name: str, labels: Ints
    ) -> gp.KernelWeights:
        kernels = self._kernels(problem, choice)
        hidden = np.ones(problem.graph.size, bool)
        hidden[kernels.labelled[labels]] = False
        # A feature's relevance, which stretches one kernel along it, is read off the linear model.
        terms = problem.features.shape[1]
        effects = np.linalg.norm(self._learn(problem.hiding(hidden), choice)["weights"], axis=1)
        relevance = effects[:terms] + 0.1 * effects[:terms].sum() / max(terms, 1) + 1e-12
        relevance = np.sqrt(relevance * terms / max(relevance.sum(), 1e-12))
        noise = _LEAST_CLASS_NOISE if problem.classes else 0.0
        y = _for_process(problem, name)[0][labels]
        return gp.fit_weights(kernels, labels, y, relevance, noise, is_kriging=name == "kriging")

    def _posterior(
        self, problem: Problem, choice: Ensemble, name: str, fitted: gp.KernelWeights
    ) -> gp.Posterior:
        def compute() -> gp.Posterior:
            y = _for_process(problem, name)[0]
            weights = fitted
            if problem.coordinates is None and gp.needs_coordinates(fitted):
                # In a saved model, other kernels must then take over what distance explained.
                weights = self._fit_process(problem, choice, name, np.arange(len(y)))
            return gp.Posterior(self._kernels(problem, choice), weights, y)

        version = problem.values.tobytes(), *fitted["weights"].values()
        return problem.derived(name, version, compute)


def _wants(wanted: Collection[str] | None, prefix: str) -> bool:
    return wanted is None or any(name.startswith(prefix) for name in wanted)


def _unscaled_basis(problem: Problem, ranges: list[float]) -> Floats:
    def compute() -> Floats:
        # Far outliers are drawn in, or one of them would decide every slope and distance.
        own = problem.features if problem.features.shape[1] > 100 else _arcsinh(problem.features)
        return np.hstack([own, *(problem.graph.smooth(own, a, "laplacian") for a in ranges)])

    return problem.derived("unscaled basis", tuple(ranges), compute)


def _arcsinh(features: Floats) -> Floats:
    transformed: Floats = 3 * np.arcsinh(features / 3)
    return transformed


def _learn_basis(problem: Problem) -> Basis:
    size, terms = problem.features.shape
    ranges = [0.5, 0.9, 0.99] if terms <= 100 else [0.5, 0.9]
    if size * terms > 100_000_000:
        ranges = [0.9]
    basis = _unscaled_basis(problem, ranges)
    variances = np.einsum("ij,ij->j", basis, basis) / size
    if terms > 100:  # principal components keep their relative sizes
        variances = np.repeat(variances.reshape(-1, terms).mean(axis=1), terms)
    return {"ranges": ranges, "factors": 1 / np.sqrt(np.maximum(variances, 1e-4))}


def _basis(problem: Problem, choice: Ensemble) -> Floats:
    """A node's own features, then those features smoothed at each range."""
    fitted = choice["basis"]

    def compute() -> Floats:
        basis = _unscaled_basis(problem, fitted["ranges"])
        problem.forget("unscaled basis")
        basis *= fitted["factors"].astype(basis.dtype)
        return basis

    return problem.derived("basis", fitted["factors"].tobytes(), compute)


def _process_names(problem: Problem) -> list[str]:
    """Positive numbers that are skewed to the right also get a process for their logarithm.

    A few labels cannot weigh twenty kernels well, so plain kriging then stands beside them.
    """
    values, names = problem.values[problem.known], ["process"]
    is_positive = not problem.classes and values.min() > 0 and np.ptp(values)
    if is_positive and abs(_skewness(np.log(values))) < abs(_skewness(values)):
        names.append("process of logs")
    if problem.coordinates is not None and len(values) < _FEW_LABELS:
        names.append("kriging")
    return names


def _skewness(values: Floats) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))


def _for_process(problem: Problem, name: str) -> tuple[Floats, Floats, float]:
    """The labels as a process sees them, with the centre and scale that standardise them."""
    y = problem.labels.astype(float)
    if name == "process of logs":
        y = np.log(problem.values[problem.known, None])
    centre = y.mean(axis=0)
    scale = float((y - centre).std()) or 1.0
    return (y - centre) / scale, centre, scale


def _from_process(problem: Problem, name: str, mean: Floats) -> Floats:
    y, centre, scale = _for_process(problem, name)
    if name == "process of logs":
        logs = centre + scale * np.minimum(mean, y.max() + 0.5)  # exp would magnify an overshoot
        return problem.as_labels(np.exp(logs[:, 0]))
    return (centre + scale * mean).astype(problem.features.dtype)


@cache
def _openmp() -> ThreadpoolController:
    """scikit-learn's threads, once it is imported."""
    return ThreadpoolController().select(user_api="openmp")


def _boosted(problem: Problem, basis: Floats, trend: Floats, seed: int) -> Floats:
    """The linear trend, plus what boosted trees can tell of its errors."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    rows = np.flatnonzero(problem.known)
    if len(rows) < 100:
        return trend
    rows = np.random.default_rng(seed).permutation(rows)[:_MAX_TREE_ROWS]
    errors, boosted = problem.errors(trend)[rows], trend.copy()
    threads = None if len(rows) * basis.shape[1] > _WORTH_OPENMP else 1
    # The errors of two classes mirror each other, so one set of trees serves both.
    for column in range(1 if problem.classes == 2 else trend.shape[1]):
        trees = HistGradientBoostingRegressor(
            max_iter=200, max_leaf_nodes=16, max_bins=127, early_stopping=True, random_state=seed
        )
        with _openmp().limit(limits=threads):
            trees.fit(np.column_stack([basis[rows], trend[rows, column]]), errors[:, column])
            for start in range(0, len(basis), _MAX_TREE_ROWS):
                part = slice(start, start + _MAX_TREE_ROWS)
                boosted[part, column] += trees.predict(np.c_[basis[part], trend[part, column]])
    if problem.classes == 2:
        boosted[:, 1] = 1 - boosted[:, 0]
    return boosted
