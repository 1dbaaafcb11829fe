"""A random survival forest (Ishwaran et al. 2008) of ratios of observed to expected events.

Trees split on martingale residuals, summed up to several times, much as the log-rank rule does.
Two in three are extremely randomised (Geurts et al. 2006), which makes the forest smooth. They are
grown by scikit-learn, and kept as plain arrays.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.compiled import kernel
from foregraph.parallel import stop_if_cancelled

_MOST_TREES, _FEWEST_TREES, _CELLS_OF_ALL_TREES = 240, 60, 6_000_000  # rows × features
_SHARE, _MOST_ROWS = 0.6, 6000  # of the clusters, and of their rows, that choose a tree's splits
_LEAF = 5.0  # clusters, if all had the event
_SMOOTHING = 0.8  # intervals
_PRIOR_SHARE = 0.03  # of the mean expected events


class Forest(TypedDict):
    """The nodes of all trees, end to end. A leaf's `left` is -1 less its row of `leaves`."""

    roots: Ints
    feature: Ints
    threshold: Floats
    left: Ints
    right: Ints
    leaves: Floats  # [leaves, 2 × columns] mean observed and expected events
    prior: Floats  # [columns] added to both


@kernel
def _mean_leaves(
    features: Floats,
    roots: Ints,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    right: Ints,
    leaves: Floats,
    skipped: Bools,
    cluster: Ints,
) -> Floats:
    sums, counts = np.zeros((len(features), leaves.shape[1])), np.zeros((len(features), 1))
    for tree, root in enumerate(roots):
        for row in range(len(features)):
            if not skipped[tree, cluster[row]]:
                node = root
                while left[node] >= 0:
                    is_low = features[row, feature[node]] <= threshold[node]
                    node = left[node] if is_low else right[node]
                for column in range(leaves.shape[1]):
                    sums[row, column] += leaves[-1 - left[node], column]
                counts[row, 0] += 1
    return sums / np.maximum(counts, 1)


def _log_ratios(forest: Forest, features: Floats, skipped: Bools, cluster: Ints) -> Floats:
    nodes = forest["roots"], forest["feature"], forest["threshold"], forest["left"], forest["right"]
    means = _mean_leaves(features.astype(np.float32), *nodes, forest["leaves"], skipped, cluster)
    observed, expected = np.split(means, 2, axis=1)
    return np.asarray(np.log((observed + forest["prior"]) / (expected + forest["prior"])))


def log_ratios(forest: Forest, features: Floats) -> Floats:
    """[rows, columns]: of observed to expected events among a row's neighbours."""
    none = np.zeros((len(forest["roots"]), 1), bool)
    return _log_ratios(forest, features, none, np.zeros(len(features), int))


def grow_forest(
    features: Floats,
    observed: Floats,
    expected: Floats,
    cluster: Ints,
    trees: int | None,
    seed: int,
) -> tuple[Forest, Floats]:
    """A forest, and each row's log ratios from the trees that never saw its cluster."""
    from sklearn.tree import DecisionTreeRegressor  # only a fit needs it

    rng, rows = np.random.default_rng(seed), np.ascontiguousarray(features, np.float32)
    # A leaf has few events in any one interval, so each borrows from its neighbours.
    both = np.hstack([gaussian_filter1d(x, _SMOOTHING) for x in (observed, expected)])
    residuals = observed - expected
    targets = np.ascontiguousarray(residuals.cumsum(1)[:, ::-2])
    clusters = cluster.max() + 1
    cells = min(_SHARE * len(rows), _MOST_ROWS) * rows.shape[1]
    trees = trees or int(np.clip(_CELLS_OF_ALL_TREES / cells, _FEWEST_TREES, _MOST_TREES))
    in_bag = rng.random((trees, clusters)) < _SHARE
    in_bag[np.arange(trees), rng.choice(cluster, trees)] = True
    repeats = max(len(rows) / clusters * min(_MOST_ROWS / (_SHARE * len(rows)), 1), 1)
    least = int(np.ceil(_LEAF * repeats / max(observed.sum(1).mean(), 1e-9) ** 0.5))
    parts, nodes, leaves = [], 0, 0
    for number, chosen in enumerate(in_bag):
        stop_if_cancelled()
        sample, is_greedy = np.flatnonzero(chosen[cluster]), number % 3 == 1
        own = rng.permutation(sample)[:_MOST_ROWS]
        grower = DecisionTreeRegressor(
            splitter="best" if is_greedy else "random",
            min_samples_leaf=least,
            max_features=max(round(rows.shape[1] / 3), 1) if is_greedy else None,
            random_state=rng.integers(2**31),
        )
        tree = grower.fit(rows[own], targets[own], check_input=False).tree_
        is_leaf = tree.children_left < 0
        leaf = (np.cumsum(is_leaf) - 1)[tree.apply(rows[sample])]
        sums = (
            sparse.csr_array((np.ones(len(leaf)), (leaf, sample)), (leaf.max() + 1, len(rows)))
            @ both
        )
        left = np.where(is_leaf, -leaves - np.cumsum(is_leaf), nodes + tree.children_left)
        links = [nodes], tree.feature, tree.threshold, left, nodes + tree.children_right
        parts.append((*links, sums / np.bincount(leaf)[:, None]))
        nodes, leaves = nodes + len(is_leaf), leaves + len(sums)
    roots, feature, threshold, left, right, means = map(np.concatenate, zip(*parts, strict=True))
    forest: Forest = {
        "roots": roots,
        "feature": feature.astype(np.int32),
        "threshold": threshold,
        "left": left.astype(np.int32),
        "right": right.astype(np.int32),
        "leaves": means.astype(np.float32),
        "prior": _PRIOR_SHARE * expected.mean(0) + 1e-12,
    }
    return forest, _log_ratios(forest, features, in_bag, cluster)
