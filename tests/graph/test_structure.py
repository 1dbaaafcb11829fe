from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph.graph.structure import distance_counts, pagerank


@given(st.floats(0.01, 0.3), st.integers(0, 99))
def test_distances_and_pagerank_agree_with_networkx(density, seed):
    graph = nx.gnp_random_graph(30, density, seed=seed)
    adjacency = nx.to_scipy_sparse_array(graph)
    steps = Counter(d for s in range(5) for d in nx.shortest_path_length(graph, s).values() if d)
    assert Counter(dict(enumerate(distance_counts(adjacency, np.arange(5))))) == steps
    expected = nx.pagerank(graph, tol=1e-12, max_iter=1_000)
    assert pagerank(adjacency) == pytest.approx(list(expected.values()), abs=1e-7)


@pytest.mark.parametrize("size", [1, 63, 64, 127, 128])
def test_all_the_distances_along_a_path(size):
    counts = distance_counts(nx.to_scipy_sparse_array(nx.path_graph(size)), np.arange(size))
    assert counts.tolist() == [0, *(2 * (size - steps) for steps in range(1, size))]
