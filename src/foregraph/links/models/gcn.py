"""MTL-Recurrent GCN (Kim and Ning 2021, equations 1 to 4) and its three simpler configurations."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arrays import Tree
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.features.vectors import LSA, fit_encoder
from foregraph.errors import check_choice, check_range
from foregraph.learn.graph_layers import graph_lstm, init_chebyshev, init_graph_lstm
from foregraph.learn.layers import dense, dropout, init_dense
from foregraph.links.data.examples import Schedule, Study
from foregraph.links.data.history import History, Snapshot, words_of
from foregraph.links.data.whole_graph import STRUCTURAL_FEATURES, WholeGraph
from foregraph.links.models.neural import NeuralModel

_HIDDEN, _NODE, _PAIR, _SHARED = 32, 16, 16, 8


def _head(
    params: Tree, first: jax.Array, second: jax.Array, rate: float, key: jax.Array | None
) -> jax.Array:
    """Equation 3 from h2 on; the heads' weights lie side by side in the last layer."""
    keys = (None, None) if key is None else jax.random.split(key)
    pair = jax.nn.relu(dense(params["pair"], jnp.concatenate([first, second], axis=1)))
    shared = jax.nn.relu(dense(params["shared"], dropout(pair, rate, keys[0])))
    return dense(params["heads"], dropout(shared, rate, keys[1]))


@dataclass(kw_only=True)
class Gcn(NeuralModel):
    """One Chebyshev layer on the latest snapshot, trained for one task at a time.

    Attributes:
        order: K, the Chebyshev filter's size.
        features: "text", "structure" or "both"; "auto" takes text if the papers have any.
        vectors: "lsa", a word2vec file, or "gensim:NAME" for one of gensim's downloads.
        dimensions: of the text features, after PCA.
    """

    name = "gcn"
    head: ClassVar[Any] = _head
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
                ("encoder", *settings), lambda: asdict(fit_encoder(words, *settings))
            )
        self.state["notes"].append(f"Node features: {kind}.")
        return {"encoder": encoder, "structure": kind != "text"}

    def _initial(self, rng: np.random.Generator, outputs: int) -> Tree:
        width = (
            self.dimensions * bool(self.state["encoder"])
            + STRUCTURAL_FEATURES * self.state["structure"]
        )
        sizes = {
            "node": (_HIDDEN, _NODE),
            "pair": (2 * _NODE, _PAIR),
            "shared": (_PAIR, _SHARED),
            "heads": (_SHARED, outputs),
        }
        return {"graph": self._graph_layer(rng, width)} | {
            name: init_dense(rng, *size) for name, size in sizes.items()
        }

    def _graph_layer(self, rng: np.random.Generator, width: int) -> Tree:
        return init_chebyshev(rng, width, _HIDDEN, self.order)

    def _days(self, day: int) -> list[int]:
        return [day]

    def _inputs(self, history: History | Snapshot, day: int, last_day: int) -> Tree:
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
    def _encode(params: Tree, inputs: Tree, concepts: jax.Array) -> jax.Array:
        if "peephole" in params["graph"]:
            hidden = graph_lstm(params["graph"], inputs, concepts)
        else:
            hidden = jnp.tanh(dense(params["graph"], inputs[-1][1][concepts]))
        return jax.nn.relu(dense(params["node"], jax.nn.relu(hidden)))


@dataclass(kw_only=True)
class RecurrentGcn(Gcn):
    """The GCN-LSTM over the last `snapshots` (α) snapshots, trained for one task at a time."""

    name = "rgcn"
    snapshots: int = 3

    def _graph_layer(self, rng: np.random.Generator, width: int) -> Tree:
        check_range("snapshots", self.snapshots, 1, 30)
        return init_graph_lstm(rng, width, _HIDDEN, self.order)

    def _days(self, day: int) -> list[int]:
        return Schedule.from_plain(self.state["schedule"]).sequence(day, self.snapshots)


@dataclass(kw_only=True)
class MultiTaskGcn(Gcn):
    """`Gcn` trained on both tasks at once. Of several `beta`, validation picks one."""

    name = "mtl-gcn"
    beta: float | tuple[float, ...] = (0.6,)

    def _betas(self) -> list[float]:
        betas: list[float] = np.atleast_1d(self.beta).astype(float).tolist()
        for beta in betas or [0]:
            check_range("beta", beta, 0.01, 1)
        return betas


@dataclass(kw_only=True)
class MultiTaskRecurrentGcn(MultiTaskGcn, RecurrentGcn):
    """The paper's model: the GCN-LSTM, trained on both tasks at once."""

    name = "mtl-rgcn"
