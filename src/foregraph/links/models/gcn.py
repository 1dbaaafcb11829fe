"""MTL-Recurrent GCN (Kim and Ning 2021, equations 1 to 4) and its three simpler configurations."""

from dataclasses import asdict, dataclass
from typing import Any, TypedDict, cast

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arguments import as_list
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.features.vectors import LSA, fit_encoder
from foregraph.errors import check_choice, check_range
from foregraph.graph.product import SymmetricOperator
from foregraph.learn.graph_layers import GraphLstm, graph_lstm, init_chebyshev, init_graph_lstm
from foregraph.learn.layers import Dense, dense, dropout, init_dense
from foregraph.links.data.examples import Schedule, Study
from foregraph.links.data.history import History, Snapshot, words_of
from foregraph.links.data.whole_graph import STRUCTURAL_FEATURES, WholeGraph
from foregraph.links.models.neural import NeuralModel

_HIDDEN, _NODE, _PAIR, _SHARED = 32, 16, 16, 8
# Each snapshot's adjacency and the Chebyshev basis of its node features, oldest first.
Snapshots = list[tuple[SymmetricOperator, jax.Array]]


class GcnParams(TypedDict):
    graph: Dense | GraphLstm
    node: Dense
    pair: Dense
    shared: Dense
    heads: Dense


@dataclass(kw_only=True)
class Gcn(NeuralModel[GcnParams, Snapshots]):
    """A Chebyshev graph convolutional network (Defferrard, Bresson and Vandergheynst 2016).

    The nodes' vectors are tanh(Σ_k T_k(L) X W_k), for the latest snapshot's scaled Laplacian L,
    node features X and Chebyshev polynomials T_k, k < K. Dense layers score a pair of vectors. This
    is the GCN baseline of Kim and Ning (2021), trained for one task at a time.

    Attributes:
        order: K, the Chebyshev filter's size.
        features: "text", "structure" or "both"; "auto" takes text if the papers have any.
        vectors: "lsa", a word2vec file, or "gensim:NAME" for one of gensim's downloads.
        dimensions: of the text features, after PCA.

    >>> from foregraph import links
    >>> model = links.Gcn(order=2)  # for links.forecast(corpus, model=model)
    >>> model == links.MODELS.create("gcn", order=2)
    True
    """

    name = "gcn"
    order: int = 3
    features: str = "auto"
    vectors: str = LSA
    dimensions: int = 32

    def _prepare(self, study: Study) -> dict[str, Any]:
        check_choice("features", self.features, ["auto", "text", "structure", "both"])
        check_range("order", self.order, 1, 20)
        check_range("dimensions", self.dimensions, 1, 1024)
        known = study.history.at(study.history.origin if study.as_published else study.cutoff)
        papers, words = count_until(known.corpus.paper_day, known.day), words_of(known)
        kind = self.features
        if kind == "auto":
            kind = "text" if words.papers[:papers].nnz or self.vectors != LSA else "structure"
        encoder = None
        if kind != "structure":
            settings = papers, known.size, str(self.vectors), self.dimensions, self.seed
            encoder = known.memo.get(
                (fit_encoder, *settings), lambda: asdict(fit_encoder(words, *settings))
            )
        self.state["notes"].append(f"Node features: {kind}.")
        return {"encoder": encoder, "structure": kind != "text"}

    def _initial(self, rng: np.random.Generator, outputs: int) -> GcnParams:
        width = (
            self.dimensions * bool(self.state["encoder"])
            + STRUCTURAL_FEATURES * self.state["structure"]
        )
        return {
            "graph": self._graph_layer(rng, width),
            "node": init_dense(rng, _HIDDEN, _NODE),
            "pair": init_dense(rng, 2 * _NODE, _PAIR),
            "shared": init_dense(rng, _PAIR, _SHARED),
            "heads": init_dense(rng, _SHARED, outputs),
        }

    def _graph_layer(self, rng: np.random.Generator, width: int) -> Dense | GraphLstm:
        return init_chebyshev(rng, width, _HIDDEN, self.order)

    def _days(self, day: int) -> list[int]:
        return [day]

    def _inputs(self, history: History | Snapshot, day: int, last_day: int) -> Snapshots:
        state = self.state
        graph = WholeGraph.of(
            history,
            state["encoder"],
            state["structure"],
            self.order,
            state["as_published"],
            np.inf if state["as_published"] else last_day,
        )
        return [graph.at(earlier) for earlier in self._days(day)]

    @staticmethod
    def _encode(params: GcnParams, inputs: Snapshots, concepts: jax.Array) -> jax.Array:
        if "peephole" in params["graph"]:
            hidden = graph_lstm(cast(GraphLstm, params["graph"]), inputs, concepts)
        else:
            hidden = jnp.tanh(dense(params["graph"], inputs[-1][1][concepts]))
        return jax.nn.relu(dense(params["node"], jax.nn.relu(hidden)))

    @staticmethod
    def _head(
        params: GcnParams, first: jax.Array, second: jax.Array, rate: float, key: jax.Array | None
    ) -> jax.Array:
        """Equation 3 from h2 on; the heads' weights lie side by side in the last layer."""
        keys = (None, None) if key is None else jax.random.split(key)
        pair = jax.nn.relu(dense(params["pair"], jnp.concatenate([first, second], axis=1)))
        shared = jax.nn.relu(dense(params["shared"], dropout(pair, rate, keys[0])))
        return dense(params["heads"], dropout(shared, rate, keys[1]))


@dataclass(kw_only=True)
class RecurrentGcn(Gcn):
    """The graph convolutional LSTM (GConvLSTM; Seo et al. 2018), trained for one task at a time.

    It reads the last `snapshots` (α) snapshots. Each gate is σ(W * X_t + U * h + w ⊙ c + b), where
    * is the Chebyshev convolution on snapshot t: equations 1 and 2 of Kim and Ning (2021).

    >>> from foregraph import links
    >>> model = links.RecurrentGcn(snapshots=4)  # for links.forecast(corpus, model=model)
    >>> model == links.MODELS.create("rgcn", snapshots=4)
    True
    """

    name = "rgcn"
    snapshots: int = 3

    def _graph_layer(self, rng: np.random.Generator, width: int) -> Dense | GraphLstm:
        check_range("snapshots", self.snapshots, 1, 30)
        return init_graph_lstm(rng, width, _HIDDEN, self.order)

    def _days(self, day: int) -> list[int]:
        return Schedule.from_plain(self.state["schedule"]).sequence(day, self.snapshots)


@dataclass(kw_only=True)
class MultiTaskGcn(Gcn):
    """MTL-GCN (Kim and Ning 2021): `Gcn` with multi-task learning.

    The loss is β · link loss + (1 - β) · lead-time loss. Of several `beta`, validation picks one.

    >>> from foregraph import links
    >>> model = links.MultiTaskGcn(beta=(0.3, 0.9))  # for links.forecast(corpus, model=model)
    >>> model == links.MODELS.create("mtl-gcn", beta=(0.3, 0.9))
    True
    """

    name = "mtl-gcn"
    beta: float | tuple[float, ...] = (0.6,)

    def _betas(self) -> list[float]:
        for beta in as_list(self.beta) or [0]:
            check_range("beta", beta, 0.01, 1)
        return [float(beta) for beta in as_list(self.beta)]


@dataclass(kw_only=True)
class MultiTaskRecurrentGcn(MultiTaskGcn, RecurrentGcn):
    """MTL-Recurrent GCN, the model of Kim and Ning (2021): `RecurrentGcn` with multi-task learning.

    The loss is β · link loss + (1 - β) · lead-time loss: their equation 4.

    >>> from foregraph import links
    >>> corpus = links.simulate_literature(papers=300, concepts=60)
    >>> model = links.MultiTaskRecurrentGcn(snapshots=2, epochs=1, samples=200).fit(corpus)
    >>> model.state["beta"]
    0.6
    """

    name = "mtl-rgcn"
