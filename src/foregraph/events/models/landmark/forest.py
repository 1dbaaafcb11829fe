"""A random survival forest (Ishwaran et al. 2008) of ratios of observed to expected events.

Trees split on martingale residuals, summed up to several times, much as the log-rank rule does.
Two in three are extremely randomised (Geurts et al. 2006), which makes the forest smooth.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse

from foregraph.arrays import Floats, Ints
from foregraph.events.models.landmark.trees import (
    TARGETS,
    binned,
    descend,
    grow_tree,
    quantile_cuts,
)
from foregraph.parallel import stop_if_cancelled

_MOST_TREES, _FEWEST_TREES, _CELLS_OF_ALL_TREES = 240, 60, 6_000_000  # rows × features
_SHARE = 0.6  # of the clusters, in a tree's bag
_LEAF = 5.0  # clusters, if all had the event
_MOST_LEAVES = 150
_SMOOTHING = 0.8  # intervals
_PRIOR_SHARE = 0.03  # of the mean expected events


class Forest(TypedDict):
    """The nodes of all trees, end to end; see `grow_tree`."""

    roots: Ints
    feature: Ints
    threshold: Floats
    left: Ints
    leaves: Floats  # [leaves, 2 × columns] mean observed and expected events
    prior: Floats  # [columns] added to both


def _membership(forest: Forest, features: Floats) -> sparse.csr_array:
    """[rows, leaves]: 1 for each tree's leaf. The stored values lie as [rows, trees]."""
    left = forest["left"]
    nodes = descend(features, forest["roots"], forest["feature"], forest["threshold"], left)
    number = np.cumsum(left == np.arange(len(left)), dtype=np.int32) - 1
    starts = np.arange(len(nodes) + 1, dtype=np.int32) * nodes.shape[1]
    parts = np.ones(nodes.size, np.float32), number.take(nodes.ravel()), starts
    return sparse.csr_array(parts, (len(nodes), number[-1] + 1))


def _log_ratios(forest: Forest, means: Floats) -> Floats:
    observed, expected = np.split(means, 2, axis=1)
    return np.asarray(np.log((observed + forest["prior"]) / (expected + forest["prior"])))


def log_ratios(forest: Forest, features: Floats) -> Floats:
    """[rows, columns]: of observed to expected events among a row's neighbours."""
    members = _membership(forest, np.ascontiguousarray(features, np.float32))
    return _log_ratios(forest, members @ forest["leaves"] / len(forest["roots"]))


def _smoother(count: int) -> Floats:
    """Gaussian, and reflected at both ends."""
    reach = np.arange(-3, 4)
    weights = np.exp(-((reach / _SMOOTHING) ** 2) / 2)
    source = np.pad(np.arange(count), 3, "symmetric")[3 + np.arange(count)[:, None] + reach]
    return np.asarray(weights / weights.sum() @ np.eye(count)[source], np.float32).T


def grow_forest(
    features: Floats,
    observed: Floats,
    expected: Floats,
    cluster: Ints,
    trees: int | None,
    most_rows: int,
    seed: int,
) -> tuple[Forest, Floats]:
    """A forest, and each row's log ratios from the trees that never saw its cluster.

    At most so many rows choose a tree's splits, and all that are in its bag fill its leaves.
    """
    rng, rows = np.random.default_rng(seed), np.ascontiguousarray(features, np.float32)
    cuts = quantile_cuts(rows)
    bins, sums = binned(rows, cuts), (observed - expected).cumsum(1)[:, ::-2]
    targets = np.zeros((len(rows), TARGETS), np.float32)
    targets[:, : sums.shape[1]], targets[:, -1] = sums, 1
    clusters, size = cluster.max() + 1, min(_SHARE * len(rows), most_rows)
    cells = size * rows.shape[1]
    trees = trees or int(np.clip(_CELLS_OF_ALL_TREES / cells, _FEWEST_TREES, _MOST_TREES))
    in_bag = rng.random((trees, clusters)) < _SHARE
    in_bag[np.arange(trees), rng.choice(cluster, trees)] = True
    in_bag = in_bag.take(cluster, 1)
    repeats = max(size / (_SHARE * clusters), 1)
    least = _LEAF * repeats / max(observed.sum() / len(rows), 1e-9) ** 0.5
    least = int(np.ceil(max(least, size / _MOST_LEAVES)))
    grown = []
    for number, chosen in enumerate(in_bag):
        stop_if_cancelled()
        own = np.sort(rng.permutation(np.flatnonzero(chosen))[:most_rows]).astype(np.uint32)
        draw = int(rng.integers(2**31))
        grown.append(grow_tree(rows, bins, cuts, targets, own, least, number % 3 == 1, draw))
    sizes = [len(left) for *_, left in grown]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.uint32)
    feature, threshold, left = map(np.concatenate, zip(*grown, strict=True))
    forest: Forest = {
        "roots": roots,
        "feature": feature,
        "threshold": threshold,
        "left": left + roots.repeat(sizes),
        "leaves": np.zeros(0),
        "prior": (_PRIOR_SHARE * expected.mean(0) + 1e-12).astype(np.float32),
    }
    # A leaf has few events in any one interval, so each borrows from its neighbours.
    smoother = _smoother(observed.shape[1])
    both = np.hstack([observed @ smoother, expected @ smoother], dtype=np.float32)
    members = _membership(forest, rows)
    members.data[:] = in_bag.T.ravel()
    forest["leaves"] = members.T @ both / (members.T @ targets[:, -1:])
    members.data[:] = 1 - members.data
    unseen = np.maximum(trees - in_bag.sum(0), 1).astype(np.float32)
    return forest, _log_ratios(forest, members @ forest["leaves"] / unseen[:, None])
