"""Regression trees with several targets, as compiled loops.

scikit-learn's take ten times as long, since they visit one feature at a time. These loops run along
a row of features or of targets, which the compiler turns into vector instructions.
"""

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.graph.compiled import kernel

TARGETS = 8  # one vector of them. The last is 1, so that its sum counts the rows.
_BINS, _ROWS_FOR_CUTS = 64, 4000
_ROWS_IN_STEP, _ROWS_IN_CACHE = 16, 256


def quantile_cuts(features: Floats) -> Floats:
    """[features, cuts]: where a greedy tree may split."""
    ordered = np.sort(features[:: len(features) // _ROWS_FOR_CUTS + 1].T, axis=1)
    return np.ascontiguousarray(ordered[:, np.arange(_BINS - 1) * ordered.shape[1] // (_BINS - 1)])


@kernel
def binned(features: Floats, cuts: Floats) -> Ints:
    """How many of its feature's cuts lie below each value."""
    bins = np.empty(features.shape, np.uint8)
    for row in range(len(features)):
        for f in range(len(cuts)):
            value, below = features[row, f], 0
            for cut in range(_BINS - 1):
                below += cuts[f, cut] < value
            bins[row, f] = below
    return bins


@kernel
def _gain(left: Floats, place: int, total: Floats, least: int) -> float:
    """The squared error that a split removes, up to a constant; -1 if a side is too small."""
    count, rest = left[place, -1], total[-1] - left[place, -1]
    if min(count, rest) < least:
        return -1.0
    low = high = np.float32(0)
    for target in range(TARGETS - 1):
        low += left[place, target] ** 2
        high += (total[target] - left[place, target]) ** 2
    return float(low / count + high / rest)


@kernel
def _random_split(
    features: Floats, targets: Floats, rows: Ints, total: Floats, least: int
) -> tuple[int, float]:
    """The best of one uniform threshold for each feature. The feature is -1 if none will do."""
    width = features.shape[1]
    cut, high = features[rows[0]].copy(), features[rows[0]].copy()
    for row in rows:
        for f in range(width):
            cut[f], high[f] = min(cut[f], features[row, f]), max(high[f], features[row, f])
    for f in range(width):
        cut[f] += np.random.random() * (high[f] - cut[f])  # noqa: NPY002
    is_left = np.empty((len(rows), width), np.float32)
    own = np.empty((len(rows), TARGETS), np.float32)
    for place, row in enumerate(rows):
        for f in range(width):
            is_left[place, f] = features[row, f] <= cut[f]
        for target in range(TARGETS):
            own[place, target] = targets[row, target]
    left, best, most = np.dot(is_left.T, own), -1, -1.0
    for f in range(width):
        gain = _gain(left, f, total, least)
        if gain > most:
            best, most = f, gain
    return best, cut[best]


@kernel
def _greedy_split(
    bins: Ints, cuts: Floats, targets: Floats, rows: Ints, total: Floats, least: int
) -> tuple[int, float]:
    """The best cut of a random third of the features, or of more while none of them will do."""
    width = len(cuts)
    order, left = np.arange(width), np.empty((_BINS, TARGETS), np.float32)
    best, threshold, most = -1, 0.0, -1.0
    for tried in range(width):
        if best >= 0 and 3 * tried + 1 >= width:
            break
        other = tried + int(np.random.random() * (width - tried))  # noqa: NPY002
        f, order[other] = order[other], order[tried]
        left[:] = 0
        for row in rows:
            place = bins[row, f]
            for target in range(TARGETS):
                left[place, target] += targets[row, target]
        last = np.int64(-1)
        for own in range(_BINS):
            if left[own, -1]:
                if last >= 0:
                    gain = _gain(left, int(last), total, least)
                    if gain > most:
                        best, threshold, most = f, cuts[f, (last + own - 1) // 2], gain
                    for target in range(TARGETS):
                        left[own, target] += left[last, target]
                last = np.int64(own)
    return best, threshold


@kernel
def grow_tree(
    features: Floats,
    bins: Ints,
    cuts: Floats,
    targets: Floats,
    rows: Ints,
    least: int,
    is_greedy: bool,
    seed: int,
) -> tuple[Ints, Floats, Ints]:
    """Each node's feature, threshold and left child, which the right one follows.

    A leaf has at least `least` rows. It is its own left child, and has an infinite threshold.
    """
    np.random.seed(seed)  # noqa: NPY002 (numba's generator, which is this thread's own)
    most = 2 * len(rows) // least + 1
    feature, left = np.zeros(most, np.uint32), np.zeros(most, np.uint32)
    threshold, bounds = np.empty(most, np.float32), np.zeros((most, 2), np.int64)
    total, node, count = np.empty(TARGETS, np.float32), 0, 1
    bounds[0, 1] = len(rows)
    while node < count:
        low, high = bounds[node, 0], bounds[node, 1]
        own, best, cut = rows[low:high], -1, 0.0
        if len(own) >= 2 * least:
            total[:] = 0
            for row in own:
                for target in range(TARGETS):
                    total[target] += targets[row, target]
            if is_greedy:
                best, cut = _greedy_split(bins, cuts, targets, own, total, least)
            else:
                best, cut = _random_split(features, targets, own, total, least)
        left[node], threshold[node] = node, np.inf
        if best >= 0:
            middle = low
            for place in range(low, high):
                if features[rows[place], best] <= cut:
                    rows[middle], rows[place] = rows[place], rows[middle]
                    middle += 1
            feature[node], threshold[node], left[node] = best, cut, count
            bounds[count, 0], bounds[count, 1] = low, middle
            bounds[count + 1, 0], bounds[count + 1, 1] = middle, high
            count += 2
        node += 1
    return feature[:count], threshold[:count], left[:count]


@kernel
def descend(features: Floats, roots: Ints, feature: Ints, threshold: Floats, left: Ints) -> Ints:
    """[rows, trees]: the leaves reached. Several rows go down in step, with no branch to guess."""
    reached = np.empty((len(features), len(roots)), np.uint32)
    nodes = np.empty(_ROWS_IN_STEP, np.uint32)
    for block in range(0, len(features), _ROWS_IN_CACHE):
        for tree in range(len(roots)):
            for low in range(block, min(block + _ROWS_IN_CACHE, len(features)), _ROWS_IN_STEP):
                own, moved = features[low : low + _ROWS_IN_STEP], True
                nodes[:] = roots[tree]
                while moved:
                    moved = False
                    for row in range(len(own)):
                        node = nodes[row]
                        nodes[row] = left[node] + (own[row, feature[node]] > threshold[node])
                        moved |= nodes[row] != node
                for row in range(len(own)):
                    reached[low + row, tree] = nodes[row]
    return reached
