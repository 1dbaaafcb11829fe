"""The graph of concepts and papers on any day, as the graph networks take it."""

from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.features.vectors import TextEncoder
from foregraph.graph.adjacency import normalised, reciprocal
from foregraph.graph.product import SymmetricOperator, as_operator
from foregraph.learn.graph_layers import chebyshev_basis
from foregraph.links.data.history import History, Snapshot, words_of

STRUCTURAL_FEATURES = 4
_CACHE_BYTES = 1_500_000_000
_basis = jax.jit(chebyshev_basis, static_argnums=2)


class WholeGraph:
    """Each adjacency up to `last_day` has its pattern, with zeros for edges not yet made.

    So all days share one compiled training step. A node not yet seen has no edges and no features,
    unless `final_nodes` gives it the features that it will have, as the paper does.
    """

    def __init__(
        self,
        source: History | Snapshot,
        encoder: dict[str, Any] | None,
        structure: bool,
        order: int,
        final_nodes: bool,
        last_day: float,
    ) -> None:
        corpus = self._corpus = source.corpus
        self._structure, self._order, self._final_nodes = structure, order, final_nodes
        node_day = np.concatenate([corpus.concept_day, corpus.paper_day])
        # All concepts keep their rows, and so their numbers.
        nodes = len(corpus.concepts) + count_until(corpus.paper_day, last_day)
        self._graph, self._edge_day = corpus.dated_whole_graph(last_day)
        self._pattern, self._node_day = as_operator(self._graph), node_day[:nodes]
        self._text: Floats = np.empty((nodes, 0), np.float32)
        if encoder:
            words = words_of(source)
            counts = sp.vstack([words.names, words.papers], format="csr")[:nodes]
            self._text = TextEncoder(**encoder).encode(counts, words.vocabulary)
        day_bytes = 4 * (
            self._graph.nnz + len(self._text) * order * (self._text.shape[1] + STRUCTURAL_FEATURES)
        )
        self.at = lru_cache(max(3, _CACHE_BYTES // day_bytes))(self._at)

    @classmethod
    def of(
        cls, source: History | Snapshot, encoder: dict[str, Any] | None, *settings: Any
    ) -> "WholeGraph":
        key: tuple[Any, ...] = cls, encoder["centre"].tobytes() if encoder else None, *settings
        return source.memo.get(key, lambda: cls(source, encoder, *settings))

    def _at(self, day: int) -> tuple[SymmetricOperator, jax.Array]:
        """The normalised adjacency, and the Chebyshev basis of the node features."""
        made = (self._edge_day <= day).astype(np.float32)
        graph = sp.csr_array((made, self._graph.indices, self._graph.indptr), self._graph.shape)
        features = (
            np.hstack([self._text, self._structural(graph, day)]) if self._structure else self._text
        )
        if not self._final_nodes:
            features = features * (self._node_day <= day)[:, None]
        values = np.zeros(len(self._pattern.values), np.float32)
        values[: graph.nnz] = normalised(graph).data
        operator = self._pattern._replace(values=jnp.asarray(values))
        return operator, _basis(operator, features, self._order)

    def _structural(self, graph: sp.csr_array, day: int) -> Floats:
        """Being a concept; and, centred, log degree, its neighbours' mean and log records."""
        records, concepts = self._corpus.records, len(self._corpus.concepts)
        degree = graph.sum(axis=1)
        appearances = np.zeros_like(degree)
        appearances[:concepts] = records.concepts[: count_until(records.day, day)].sum(axis=0)
        sizes = np.column_stack(
            [np.log1p(degree), graph @ np.log1p(degree) * reciprocal(degree), np.log1p(appearances)]
        )
        if known := count_until(self._corpus.concept_day, day):
            sizes -= sizes[:known].mean(axis=0)
        return np.column_stack([np.arange(len(degree)) < concepts, sizes]).astype(np.float32)
