"""Gaps in a category that no label has, such as a state that reports nothing.

No model can know such a category's effect, and ordinary folds never show the cost. So whole
categories are hidden in turn, and what that adds to the errors becomes those gaps' `doubt`: for
numbers, a variance in standard units, and for classes, the share by which logits shrink.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from foregraph.arrays import Bools, Floats, Ints, Tree
from foregraph.nodes.data.encoding import is_numeric
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.validation.conformal import fit_power
from foregraph.nodes.validation.folds import Folds, deal
from foregraph.nodes.validation.uncertainty import error_variance

_COLUMNS_MEASURED = 3  # each costs a round of validation
# Where nothing could be measured, a category may matter as much as all else that labels vary by.
_UNMEASURED_VARIANCE, _UNMEASURED_SHRINKAGE = 1.0, 0.5

# Held-out predictions for as many of the folds as a model can afford, with those folds.
Validation = Callable[[Folds], tuple[Folds, Floats]]


def learn_doubts(
    data: NodeData, problem: Problem, recipe: Tree, validate: Validation, seed: int
) -> list[Tree]:
    """For each column of categories: those that have labels, and the doubt about any other."""
    columns = {name: values for name, values in data.columns.items() if not is_numeric(values)}
    labelled = {name: np.unique(values[data.known]).tolist() for name, values in columns.items()}
    gaps = {name: _outside(values, labelled[name]).sum() for name, values in columns.items()}
    affected = [name for name in columns if gaps[name] and len(labelled[name]) > 1]
    affected.sort(key=lambda name: -gaps[name])
    doubts = {}
    for name in affected[:_COLUMNS_MEASURED]:
        groups = np.unique(columns[name], return_inverse=True)[1]
        folds = deal(problem, groups, problem.known, np.random.default_rng(seed))
        usable = [fold for fold in folds.each if fold.training.known.sum() >= 2]
        if usable:
            folds, held = validate(replace(folds, each=usable))
            doubts[name] = _doubt(problem, recipe, folds, held, groups[folds.rows])
    if doubts:
        doubts |= dict.fromkeys(affected[_COLUMNS_MEASURED:], max(doubts.values()))
    unmeasured = _UNMEASURED_SHRINKAGE if problem.classes else _UNMEASURED_VARIANCE
    return [
        {"column": name, "labelled": labelled[name], "doubt": doubts.get(name, unmeasured)}
        for name in columns
    ]


def node_doubts(learnt: list[Tree], data: NodeData) -> Floats:
    """Each node's doubt; zero if its categories have labels, here or in the data of the fit."""
    doubt = np.zeros(len(data))
    for entry in learnt:
        if (values := data.columns.get(entry["column"])) is not None:
            labelled = [*entry["labelled"], *np.unique(values[data.known])]
            doubt = np.maximum(doubt, entry["doubt"] * _outside(values, labelled))
    return doubt


def _outside(values: NDArray[np.str_], levels: list[str]) -> Bools:
    return ~np.isin(values, levels)


def _doubt(problem: Problem, recipe: Tree, folds: Folds, held: Floats, groups: Ints) -> float:
    labels = problem.as_labels(problem.values[folds.rows])
    if problem.classes:
        return max(1 - fit_power(held, labels) / float(recipe["power"]), 0)
    errors = (labels - held)[:, 0].astype(float)
    _, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(group, errors) / counts
    within = ((errors - means[group]) ** 2).sum() / max(len(errors) - len(counts), 1)
    shared = np.mean(means**2 - within / counts)
    # Where categories are regions, remoteness has widened the intervals already.
    unexpected = np.mean(errors**2 - error_variance(recipe, folds, held))
    # A variance that rests on few categories is itself unsure, as in Student's t.
    caution = stdtrit(max(len(counts) - 1, 1), 0.95) / ndtri(0.95)
    return float(max(min(shared, unexpected), 0) * caution**2)
