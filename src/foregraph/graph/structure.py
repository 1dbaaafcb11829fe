"""Measures of a graph's shape: distances and centrality."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.compiled import kernel
from foregraph.parallel import thread_map


def distance_counts(adjacency: sp.csr_array, sources: Ints) -> Ints:
    """How many (source, other node) pairs are 0, 1, 2, ... steps apart. None is 0 apart."""
    starts = adjacency.indptr.astype(np.int64)
    columns = adjacency.indices.astype(np.int32, copy=False)
    groups = np.array_split(sources.astype(np.int64), len(sources) // 64 + 1)
    counts: Ints = np.sum(list(thread_map(partial(_search, starts, columns), groups)), axis=0)
    return counts[: 1 + np.count_nonzero(counts)]


@kernel
def _search(starts: Ints, columns: Ints, sources: Ints) -> Ints:
    """Breadth-first search from up to 64 distinct sources at once, each one bit of a word."""
    size = len(starts) - 1
    seen, counts = np.zeros(size, np.int64), np.zeros(size, np.int64)
    arrived, arriving = np.zeros(size, np.int64), np.zeros(size, np.int64)
    front, ahead = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for bit, source in enumerate(sources):
        seen[source] = arrived[source] = 1 << bit
        front[bit] = source
    width, steps = len(sources), 0
    while width:
        found, steps = 0, steps + 1
        for node in front[:width]:
            for other in columns[starts[node] : starts[node + 1]]:
                new = arrived[node] & ~seen[other]
                if new:
                    if not arriving[other]:
                        ahead[found] = other
                        found += 1
                    arriving[other] |= new
                    seen[other] |= new
                while new:
                    counts[steps] += 1
                    new &= new - 1
            arrived[node] = 0
        arrived, arriving, front, ahead, width = arriving, arrived, ahead, front, found
    return counts


def pagerank(adjacency: sp.csr_array, damping: float = 0.85, tolerance: float = 1e-8) -> Floats:
    """The PageRank of an undirected graph's nodes, which sums to 1."""
    size = adjacency.shape[0]
    graph = adjacency.astype(np.float64)
    share = reciprocal(graph.sum(axis=1))
    rank, change = np.full(size, 1 / size), np.inf
    while change > tolerance:  # each step shrinks the change by the damping factor at least
        passed = damping * (graph @ (rank * share))
        passed += (1 - passed.sum()) / size
        rank, change = passed, np.abs(passed - rank).sum()
    return rank
