"""What all models of node values share: validation, intervals, islands and new tables.

A model supplies `_learn` and `_predict`, and `_choices` if it has settings to choose. They work
on a `Problem`, and a prediction is (nodes, 1) standardised numbers or (nodes, classes) scores.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar, Generic, NotRequired, Self, TypedDict, cast

import numpy as np
from typing_extensions import TypeVar

from foregraph.arrays import Bools, Floats
from foregraph.errors import InputError
from foregraph.learn.model import Model
from foregraph.nodes.data.encoding import (
    FeatureEncoding,
    check_cells,
    encode,
    learn_encoding,
    term_names,
)
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.regression import LinearFit, fit_linear, predict_linear
from foregraph.nodes.validation.categories import (
    LabelledLevels,
    added_variances,
    fit_added_variances,
)
from foregraph.nodes.validation.estimate import Estimate, HeldOut
from foregraph.nodes.validation.fingerprint import Fingerprint, fingerprint, is_same, new_labels
from foregraph.nodes.validation.folds import FOLDS, Folds, choose_folds
from foregraph.nodes.validation.uncertainty import (
    Calibration,
    calibrate,
    estimate,
    held_out_loss,
)
from foregraph.run import log

_FLOAT64_CELLS = 4_000_000

Choice = TypeVar("Choice", default=Any)  # the hyperparameters that validation chooses
Learnt = TypeVar("Learnt", default=Any)  # the parameters that are learnt with them


class Standardisation(TypedDict):
    encoding: FeatureEncoding
    classes: list[str]
    centre: float
    scale: float


class State(Standardisation, Generic[Choice, Learnt]):
    choice: Choice
    learnt: Learnt
    features_only: LinearFit  # the fallback, for nodes that no path joins to a label
    calibration: Calibration
    categories: list[LabelledLevels]
    bounds: NotRequired[Floats]
    never_negative: bool  # what version 0.2.0 kept in their place
    fitted_on: Fingerprint


@dataclass(kw_only=True)
class NodeModel(Model, ABC, Generic[Choice, Learnt]):
    """The base class of the models of numbers and classes, with validation and intervals."""

    task: ClassVar[str] = "nodes"
    predicts_classes: ClassVar[bool] = True
    uses_features: ClassVar[bool] = True
    # How many folds score each choice, and how many then measure the chosen one's errors.
    screening_folds: ClassVar[int] = FOLDS
    measuring_folds: ClassVar[int] = FOLDS

    @property
    def fitted(self) -> State[Choice, Learnt]:
        """`state`, with its type."""
        return cast(State[Choice, Learnt], self.state)

    def _check_settings(self) -> None:
        """Refuse settings that cannot be used."""

    def _choices(self, problem: Problem) -> list[Choice]:
        """The alternatives among which validation chooses."""
        return [cast(Choice, {})]

    @abstractmethod
    def _learn(self, problem: Problem, choice: Choice) -> Learnt: ...

    @abstractmethod
    def _predict(self, problem: Problem, choice: Choice, learnt: Learnt) -> Floats:
        """A row for every node. The known nodes' rows are ignored, and there may be none."""

    def _cross_validate(self, problem: Problem, folds: Folds, choice: Choice) -> Floats:
        return folds.gather(lambda part: self._predict(part, choice, self._learn(part, choice)))

    def _tune(self, problem: Problem, folds: Folds) -> tuple[Choice, Floats]:
        """The best choice, with its held-out predictions for the first few of the folds."""
        choices, screening = self._choices(problem), folds.first(self.screening_folds)
        labels = problem.as_labels(problem.values[screening.rows])
        tried = []
        for number, choice in enumerate(choices, 1):
            log.info(f"Validating {self.name}: {number} of {len(choices)}")
            tried.append(self._cross_validate(problem, screening, choice))
        best = int(np.argmin([held_out_loss(problem, held, labels) for held in tried]))
        return choices[best], tried[best]

    def _transfer(self, problem: Problem, folds: Folds | None) -> tuple[Choice, Learnt]:
        """The choice and what was learnt, made ready for data other than that of the fit."""
        return self.fitted["choice"], self.fitted["learnt"]

    def _validate_saved(
        self, problem: Problem, folds: Folds, choice: Choice, learnt: Learnt
    ) -> Floats:
        return folds.gather(lambda part: self._predict(part, choice, learnt))

    def validate(self, problem: Problem, folds: Folds) -> Floats:
        """Held-out predictions under the best choice, on folds that another model has used.

        This is for the baselines, whose choices are values of α in order. The loss falls and then
        rises along them, so a bisection finds the best.
        """
        choices, labels = self._choices(problem), problem.as_labels(problem.values[folds.rows])
        held = cache(lambda number: self._cross_validate(problem, folds, choices[number]))

        def next_is_worse(number: int) -> bool:
            own, following = (held_out_loss(problem, held(n), labels) for n in (number, number + 1))
            return following > own

        log.info(f"Validating {self.name}")
        return held(bisect_left(range(len(choices) - 1), True, key=next_is_worse))

    @property
    def chosen(self) -> dict[str, float | str]:
        """What validation chose, for a reader."""
        return dict(self.state["choice"])

    def fit(self, data: NodeData, *, intervals: bool = True) -> Self:
        """Choose settings by cross-validation on the labelled nodes, and learn from them all.

        Without `intervals`, folds that would only measure the errors are skipped.
        """
        self._check_settings()
        labels = data.target[data.known]
        if len(labels) < 2:
            raise InputError(f"At least 2 nodes need a known value; found {len(labels)}.")
        if data.classes and not self.predicts_classes:
            raise InputError(f"{self.name} is a model of numbers. For classes, choose another.")
        standardisation = Standardisation(
            encoding=learn_encoding(data, self.seed),
            classes=list(data.classes),
            centre=float(labels.mean(dtype=float)),
            scale=float(labels.std(dtype=float)) if np.ptp(labels) else 1.0,
        )
        problem = _problem(standardisation, data)
        folds = choose_folds(problem, self.seed)
        choice, held = self._tune(problem, folds)
        folds = folds.first(self.measuring_folds if intervals else self.screening_folds)
        if left := folds.each[self.screening_folds :]:
            held = np.vstack([held, self._cross_validate(problem, Folds(left), choice)])
        log.info(f"Fitting {self.name}")
        calibration, held_out = calibrate(problem, folds, held, _held_out_fallback(folds))
        state: State[Choice, Learnt] = {
            **standardisation,
            "choice": choice,
            "learnt": self._learn(problem, choice),
            "features_only": _fit_features_only(problem),
            "calibration": calibration,
            "categories": [],
            "bounds": np.array(data.bounds),
            "never_negative": False,
            "fitted_on": fingerprint(data, problem),
        }
        if intervals:
            validate = partial(self._validate_choice, problem, choice)
            state["categories"] = fit_added_variances(
                data, problem, calibration, validate, self.seed
            )
        self.state = dict(state)
        self._last_fit = data, problem, held_out
        return self

    def _validate_choice(
        self, problem: Problem, choice: Choice, folds: Folds
    ) -> tuple[Folds, Floats]:
        folds = folds.first(self.measuring_folds)
        cut_off = folds.gather(lambda part: part.cut_off)[:, None]
        held = self._cross_validate(problem, folds, choice)
        return folds, np.where(cut_off, _held_out_fallback(folds), held)

    def problem(self, data: NodeData) -> Problem:
        """The data as this fitted model standardises it."""
        last = getattr(self, "_last_fit", None)
        return last[1] if last and last[0] is data else _problem(self.fitted, data)

    def predict(self, data: NodeData) -> Estimate:
        """Fill the gaps of the data that the model was fitted on, or of a new table and graph.

        On new data, what the model learnt about features is kept. The new labels, if there are
        enough, set the target's level and spread, and the intervals are calibrated on them.
        """
        state, problem = self.fitted, self.problem(data)
        held_out = None
        if not is_same(state["fitted_on"], problem):
            state, problem, held_out = self._adapt(data, problem)
        elif hasattr(self, "_last_fit"):
            held_out = self._last_fit[2]
        prediction = fallback = _features_only(problem, state["features_only"])
        if self.uses_features or problem.known.any():
            prediction = self._predict(problem, state["choice"], state["learnt"])
        added = added_variances(state["categories"], data)
        found = estimate(state["calibration"], problem, prediction, fallback, added)
        if not problem.classes:
            bounds = self.bounds(data)
            found = replace(found, value=np.clip(found.value, *bounds), bounds=bounds)
        return replace(found, held_out=held_out, classes=tuple(state["classes"]))

    def bounds(self, data: NodeData) -> tuple[float, float]:
        """The data's, or else those of the fit unless a label lies beyond them."""
        floor = 0 if self.fitted["never_negative"] else -np.inf
        low, high = self.fitted.get("bounds", (floor, np.inf))
        if np.isfinite(data.bounds).any() or ((data.target < low) | (data.target > high)).any():
            return data.bounds
        return float(low), float(high)

    def _aligned(self, data: NodeData, problem: Problem) -> tuple[Problem, Bools]:
        """The problem with its target rescaled if its labels are new, and which of them are."""
        new = new_labels(self.fitted["fitted_on"], data, problem)
        if new.any() and not problem.classes:
            problem = _realigned(problem, _features_only(problem, self.fitted["features_only"]))
        return problem, new

    def _adapt(
        self, data: NodeData, problem: Problem
    ) -> tuple[State[Choice, Learnt], Problem, HeldOut | None]:
        state, (problem, new) = self.fitted.copy(), self._aligned(data, problem)
        # A label that the model was fitted to cannot test it.
        folds = choose_folds(problem, self.seed, new) if new.any() else None
        state["choice"], state["learnt"] = self._transfer(problem, folds)
        if folds is None:
            return state, problem, None
        held = self._validate_saved(problem, folds, state["choice"], state["learnt"])
        fallback = _features_only(problem, state["features_only"])[folds.rows]
        state["calibration"], held_out = calibrate(problem, folds, held, fallback)
        return state, problem, held_out


def _problem(state: Standardisation, data: NodeData) -> Problem:
    if data.exposure is not None or len(data.times) > 1:
        raise InputError("--exposure and --time have models of their own. Leave --model out.")
    classes, values = state["classes"], data.target.astype(float)
    if data.known.any() and bool(classes) != bool(data.classes):
        kinds = ["numbers", "classes"]
        raise InputError(
            f"The model predicts {kinds[bool(classes)]}, and the target holds {kinds[not classes]}."
        )
    if unknown := sorted(set(data.classes) - set(classes)):
        raise InputError(f"The model knows no class {unknown[0]!r}. Fit a new model.")
    if data.classes:
        position = np.array([classes.index(name) for name in data.classes])
        values[data.known] = position[values[data.known].astype(int)]
    check_cells(len(data), len(classes), "classes")
    cells = len(data) * max(len(term_names(state["encoding"])), len(classes))
    features = encode(state["encoding"], data, np.float64 if cells < _FLOAT64_CELLS else np.float32)
    graph, units = Graph(data.adjacency), (state["centre"], state["scale"])
    return Problem(graph, features, values, len(classes), *units, data.coordinates)


def _realigned(problem: Problem, trend: Floats) -> Problem:
    """Standardise new labels so that they lie around the saved trend with a slope of 1."""
    labels, trend = problem.values[problem.known], trend[problem.known, 0]
    spread = labels.std() if np.ptp(labels) else problem.scale
    x, y = trend - trend.mean(), (labels - labels.mean()) / spread
    prior = 4.0  # worth a few labels, it keeps the slope near 1 where the trend says little
    scale = spread * max((x @ y + prior) / (x @ x + prior), 0.2)
    return replace(problem, centre=labels.mean() - scale * trend.mean(), scale=scale)


def _fit_features_only(problem: Problem) -> LinearFit:
    return fit_linear(problem, problem.features, ridge=True)


def _held_out_fallback(folds: Folds) -> Floats:
    return folds.gather(lambda part: _features_only(part, _fit_features_only(part)))


def _features_only(problem: Problem, fitted: LinearFit) -> Floats:
    return predict_linear(problem, problem.features, fitted)
