"""Linear models of the labels: least squares for numbers and logistic regression for classes."""

import warnings
from contextlib import nullcontext
from typing import TypedDict

import numpy as np
from scipy.special import softmax

from foregraph.arrays import Floats
from foregraph.nodes.data.problem import Problem
from foregraph.parallel import one_blas_thread

_ABSENT = -20.0  # the logit of a class that no training node has
_WORTH_THREADS = 10_000_000  # labels × terms


class LinearFit(TypedDict):
    weights: Floats  # (terms, 1 or classes)
    intercept: Floats


def has_labels_for_least_squares(labels: int, terms: int) -> bool:
    return labels > 3 * terms


def fit_linear(problem: Problem, features: Floats, *, ridge: bool = False) -> LinearFit:
    """Numbers get no penalty unless it is asked for or labels are few."""
    x, y = features[problem.known].astype(float), problem.labels.astype(float)
    centre, level = x.mean(axis=0), y.mean(axis=0)
    x -= centre
    variances, axes = _principal_axes(x)
    projections = axes.T @ (x.T @ (y - level))
    penalty, noise = 0.0, 0.0
    if len(variances) and (ridge or problem.classes or not has_labels_for_least_squares(*x.shape)):
        penalty, noise = _ridge_penalty(variances, projections, y - level)
    if problem.classes:
        # Near its optimum logistic regression is a ridge regression weighted by p(1 - p).
        weights, level = _fit_logistic(x.astype(features.dtype), y, penalty * noise)
    else:
        weights = axes @ (projections / (variances + penalty)[:, None])
    return {"weights": weights, "intercept": level - centre @ weights}


def independent_columns(gram: Floats) -> list[int]:
    """Each column that the ones before it do not determine."""
    left, kept = gram.copy(), []
    for column in range(len(gram)):
        if left[column, column] > 1e-9 * max(gram[column, column], 1e-3):
            kept.append(column)
            left -= np.outer(left[column], left[column]) / left[column, column]
    return kept


def _principal_axes(x: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of xᵀx that are not zero, and their vectors; from xxᵀ if it is smaller."""
    is_wide = x.shape[1] > len(x)
    variances, axes = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    informative = variances > 1e-10 * max(variances.max(initial=0), 1e-6)
    variances, axes = variances[informative], axes[:, informative]
    return variances, x.T @ (axes / np.sqrt(variances)) if is_wide else axes


def _ridge_penalty(variances: Floats, projections: Floats, y: Floats) -> tuple[float, float]:
    """The penalty with the least generalised cross-validation error, and that error."""
    penalties = variances.mean() * np.logspace(-4, 3, 36)
    kept = variances / (variances + penalties[:, None])
    explained = (kept * (2 - kept)) @ ((projections**2).sum(axis=1) / variances)
    # Counting each degree of freedom 1.4 times guards against the criterion's rare undersmoothing.
    spare = np.maximum(1 - (1 + 1.4 * kept.sum(axis=1)) / len(y), 1e-6)
    errors = np.maximum((y**2).sum() - explained, 0) / y.size / spare**2
    best = len(errors) - 1 - errors[::-1].argmin()
    return penalties[best], min(errors[best], y.var())


def _fit_logistic(x: Floats, y: Floats, penalty: float) -> tuple[Floats, Floats]:
    # scikit-learn takes longer to import than most numeric fits take to run.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    present = y.any(axis=0)
    weights, intercept = np.zeros((x.shape[1], y.shape[1])), np.full(y.shape[1], _ABSENT)
    intercept[present] = np.log(y.mean(axis=0)[present])
    if penalty and present.sum() > 1:
        threads = one_blas_thread() if x.size < _WORTH_THREADS else nullcontext()
        with threads, warnings.catch_warnings():
            # Stopping early is one more mild penalty, and held-out labels judge the outcome.
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            # The same as C = 1 / penalty, a setting that scikit-learn 1.10 renames.
            weight = np.full(len(x), 1 / penalty)
            fitted = LogisticRegression(tol=3e-4).fit(x, y.argmax(axis=1), weight)
        intercept[present] = 0
        # With two classes there is one row of weights, for the second.
        columns = fitted.classes_[-len(fitted.coef_) :]
        weights[:, columns], intercept[columns] = fitted.coef_.T, fitted.intercept_
    return weights, intercept


def predict_linear(problem: Problem, features: Floats, fitted: LinearFit) -> Floats:
    """Standardised numbers, or class probabilities."""
    scores: Floats = features @ fitted["weights"].astype(features.dtype)
    scores += fitted["intercept"]
    return softmax(scores, axis=1) if problem.classes else scores
