"""Gaps in a category that no label has, such as a state that reports nothing.

No model can know such a category's effect, and ordinary folds never show the cost. So whole
categories are hidden in turn, and what that adds to the errors becomes those gaps' added variance,
in standard units. For classes it is the share by which logits shrink.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from foregraph.arrays import Bools, Floats, Ints
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.validation.conformal import fit_inverse_temperature
from foregraph.nodes.validation.folds import Folds, group_folds
from foregraph.nodes.validation.uncertainty import Calibration, error_variance
from foregraph.tables.covariates import is_numeric

_COLUMNS_MEASURED = 3  # each costs a round of validation
# Where nothing could be measured, a category may matter as much as all else that labels vary by.
_UNMEASURED_VARIANCE, _UNMEASURED_SHRINKAGE = 1.0, 0.5

# Held-out predictions for as many of the folds as a model can afford, with those folds.
Validation = Callable[[Folds], tuple[Folds, Floats]]


class LabelledLevels(TypedDict):
    """A column's categories that have labels. `doubt` is the added variance of any other."""

    column: str
    labelled: list[str]
    doubt: float


def fit_added_variances(
    data: NodeData, problem: Problem, calibration: Calibration, validate: Validation, seed: int
) -> list[LabelledLevels]:
    columns = {name: values for name, values in data.columns.items() if not is_numeric(values)}
    labelled = {name: np.unique(values[data.known]).tolist() for name, values in columns.items()}
    gaps = {name: _outside(values, labelled[name]).sum() for name, values in columns.items()}
    affected = [name for name in columns if gaps[name] and len(labelled[name]) > 1]
    affected.sort(key=lambda name: -gaps[name])
    variances = {}
    for name in affected[:_COLUMNS_MEASURED]:
        groups = np.unique(columns[name], return_inverse=True)[1]
        folds = group_folds(problem, groups, problem.known, np.random.default_rng(seed))
        usable = [fold for fold in folds.each if fold.training.known.sum() >= 2]
        if usable:
            folds, held = validate(replace(folds, each=usable))
            variances[name] = _added_variance(problem, calibration, folds, held, groups[folds.rows])
    if variances:
        variances |= dict.fromkeys(affected[_COLUMNS_MEASURED:], max(variances.values()))
    unmeasured = _UNMEASURED_SHRINKAGE if problem.classes else _UNMEASURED_VARIANCE
    return [
        {"column": name, "labelled": labelled[name], "doubt": variances.get(name, unmeasured)}
        for name in columns
    ]


def added_variances(learnt: list[LabelledLevels], data: NodeData) -> Floats:
    """Zero for a node if its categories have labels, here or in the data of the fit."""
    added = np.zeros(len(data))
    for entry in learnt:
        if (values := data.columns.get(entry["column"])) is not None:
            labelled = [*entry["labelled"], *np.unique(values[data.known])]
            added = np.maximum(added, entry["doubt"] * _outside(values, labelled))
    return added


def _outside(values: NDArray[np.str_], levels: list[str]) -> Bools:
    return ~np.isin(values, levels)


def _added_variance(
    problem: Problem, calibration: Calibration, folds: Folds, held: Floats, groups: Ints
) -> float:
    labels = problem.as_labels(problem.values[folds.rows])
    if problem.classes:
        return max(1 - fit_inverse_temperature(held, labels) / calibration["power"], 0)
    errors = (labels - held)[:, 0].astype(float)
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group, errors) / counts
    within = ((errors - means[group]) ** 2).sum() / max(len(errors) - len(counts), 1)
    shared = np.mean(means**2 - within / counts)
    # Where categories are regions, remoteness has widened the intervals already.
    unexpected = np.mean(errors**2 - error_variance(calibration, folds, held))
    # A variance that rests on few categories is itself unsure, as in Student's t.
    t_factor = stdtrit(max(len(counts) - 1, 1), 0.95) / ndtri(0.95)
    return float(max(min(shared, unexpected), 0) * t_factor**2)
