"""The graph that joins every two members of a group, with several weights on each edge."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.graph.compiled import kernel

MAX_EDGES = 100_000_000


class Cooccurrence(NamedTuple):
    """A symmetric CSR pattern with sorted rows and no diagonal."""

    starts: Ints
    columns: Ints
    weights: Floats  # (entries, kinds of weight)
    first: Ints  # each entry's first group, or the one with which it reached `least`; else -1


def cooccurrence(groups: sp.csr_array, weights: Floats, least: float = 0) -> Cooccurrence:
    """Gᵀ diag(w) G off the diagonal, for each column w of `weights`, in one pass.

    `least` is a threshold on the sums of the first column.
    """
    memberships = groups.tocsc()
    arrays = memberships.indptr, memberships.indices, groups.indptr, groups.indices
    node_starts, node_groups, group_starts, members = (
        a.astype(np.int32, copy=False) for a in arrays
    )
    both_ways = node_starts, node_groups, group_starts, members
    starts = _row_starts(*both_ways, 2 * MAX_EDGES)
    if not len(starts):
        raise InputError(
            f"These data link more than {MAX_EDGES:,} pairs of concepts, which is the limit. Keep "
            "fewer concepts, such as each paper's main ones, or fewer papers."
        )
    weights = np.ascontiguousarray(weights, np.float32)
    return Cooccurrence(starts, *_project(*both_ways, starts, weights, float(least)))


@kernel
def _row_starts(
    node_starts: Ints, node_groups: Ints, group_starts: Ints, members: Ints, most: int
) -> Ints:
    """Empty as soon as there are more than `most` entries."""
    size = len(node_starts) - 1
    last_met = np.full(size, -1, np.int32)
    starts = np.zeros(size + 1, np.int64)
    for node in range(size):
        last_met[node] = node
        starts[node + 1] = starts[node]
        for group in node_groups[node_starts[node] : node_starts[node + 1]]:
            for other in members[group_starts[group] : group_starts[group + 1]]:
                starts[node + 1] += last_met[other] != node
                last_met[other] = node
        if starts[node + 1] > most:
            return starts[:0]
    return starts


@kernel
def _project(
    node_starts: Ints, node_groups: Ints, group_starts: Ints, members: Ints,
    starts: Ints, weights: Floats, least: float,
) -> tuple[Ints, Floats, Ints]:  # fmt: skip
    size = len(node_starts) - 1
    columns, first = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32)
    sums = np.zeros((starts[-1], weights.shape[1]), np.float32)
    # Each node is appended to its neighbours' rows, which leaves every row sorted.
    last_met = np.full(size, -1, np.int32)
    ends = starts[:-1].copy()
    for node in range(size):
        for group in node_groups[node_starts[node] : node_starts[node + 1]]:
            for other in members[group_starts[group] : group_starts[group + 1]]:
                if other == node:
                    continue
                if last_met[other] != node:
                    last_met[other] = node
                    columns[ends[other]], first[ends[other]] = node, -1 if least else group
                    ends[other] += 1
                for kind in range(weights.shape[1]):
                    sums[ends[other] - 1, kind] += weights[group, kind]
                if least and first[ends[other] - 1] < 0 and sums[ends[other] - 1, 0] >= least:
                    first[ends[other] - 1] = group
    return columns, sums, first
