"""Stacking: several predictors as one, with the weights that do best on held-out labels."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax, softmax

from foregraph.arrays import Bools, Floats
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.validation.conformal import log_probabilities

Members = dict[str, Floats]  # each predictor's rows, by its name


class Stack(TypedDict):
    weights: dict[str, float]  # of the members that count


def _class_terms(name: str, scores: Floats) -> Floats:
    """A member's share of the logits. Only the logistic model's scores are true probabilities."""
    return log_probabilities(scores) if name == "linear" else 4 * scores


def fit_stack(problem: Problem, members: Members, labels: Floats) -> Stack:
    """Weights that are not negative: of an average for numbers, and of logits for classes."""
    if problem.classes:
        terms = np.stack([_class_terms(*member) for member in members.items()]).astype(float)

        def loss(weights: Floats) -> tuple[float, Floats]:
            logs = log_softmax(np.tensordot(weights, terms, 1), axis=1)
            gradient = np.tensordot(terms, np.exp(logs) - labels, 2) + 2 * weights
            return (weights @ weights - (logs * labels).sum()) / len(labels), gradient / len(labels)

        start = np.full(len(terms), 1 / len(terms))
        weights = minimize(loss, start, jac=True, bounds=[(0, None)] * len(terms)).x
    else:
        errors = np.hstack(list(members.values())).astype(float) - labels
        errors /= np.sqrt((errors**2).sum(axis=0).min()) + 1e-12
        # Scaled to add up to 1, the solution of this system is the best average.
        system = np.vstack([errors, np.ones(len(members)), 1e-3 * np.eye(len(members))])
        weights = nnls(system, np.r_[np.zeros(len(errors)), 1, np.zeros(len(members))])[0]
    kept = weights >= 0.02 * weights.max()
    weights = weights if problem.classes else weights / weights[kept].sum()
    return {
        "weights": {name: float(w) for name, w, k in zip(members, weights, kept, strict=True) if k}
    }


def stack(problem: Problem, fitted: Stack, members: Iterable[tuple[str, Floats]]) -> Floats:
    weights = fitted["weights"]
    total: Floats = sum(  # type: ignore[assignment]
        weights[name] * (_class_terms(name, rows) if problem.classes else rows)
        for name, rows in members
        if name in weights
    )
    return softmax(total, axis=1) if problem.classes else total


def nested_stack(problem: Problem, members: Members, labels: Floats, parts: list[Bools]) -> Floats:
    """Each part's held-out predictions, stacked with weights that the other parts chose."""
    stacked = np.empty_like(labels)
    for part in parts:
        others = ~part if not part.all() else part
        fitted = fit_stack(
            problem, {n: rows[others] for n, rows in members.items()}, labels[others]
        )
        stacked[part] = stack(problem, fitted, ((n, rows[part]) for n, rows in members.items()))
    return stacked
