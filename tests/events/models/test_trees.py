"""The forest's compiled trees, against scikit-learn's and against a plain walk."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from foregraph.events.models.landmark.trees import (
    TARGETS,
    binned,
    descend,
    grow_tree,
    quantile_cuts,
)

LEAST = 20


def leaves_of(features, targets, is_greedy):
    padded = np.zeros((len(features), TARGETS), np.float32)
    padded[:, : targets.shape[1]], padded[:, -1] = targets, 1
    cuts, rows = quantile_cuts(features), np.arange(len(features), dtype=np.uint32)
    tree = grow_tree(features, binned(features, cuts), cuts, padded, rows, LEAST, is_greedy, 0)
    return tree, descend(features, np.zeros(1, np.uint32), *tree)[:, 0]


def test_a_greedy_tree_on_one_feature_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.integers(25, size=(600, 1)).astype(np.float32)
    targets = np.sin(features / [2, 5]) + rng.normal(size=(600, 2))
    ours = leaves_of(features, targets, True)[1]
    theirs = DecisionTreeRegressor(min_samples_leaf=LEAST).fit(features, targets).apply(features)
    assert len(set(ours)) == len(set(theirs)) == len(set(zip(ours, theirs, strict=True))) > 10


@pytest.mark.parametrize("is_greedy", [False, True])
def test_rows_reach_the_leaves_that_the_thresholds_name(is_greedy):
    features = np.random.default_rng(0).normal(size=(700, 4)).astype(np.float32)
    signal = features[:, 2:3] > 0
    (feature, threshold, left), reached = leaves_of(features, signal, is_greedy)
    for row, leaf in zip(features, reached, strict=True):
        node = 0
        while left[node] != node:
            node = left[node] + (row[feature[node]] > threshold[node])
        assert node == leaf
    sizes = np.bincount(reached)[reached]
    assert sizes.min() >= LEAST
    assert np.corrcoef(np.bincount(reached, signal[:, 0])[reached] / sizes, signal.T)[0, 1] > 0.8
