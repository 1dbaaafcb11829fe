"""node2vec vectors of the whole graph, their Hadamard product, and a two-layer network."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from scipy.linalg import orthogonal_procrustes

from foregraph.arrays import Floats
from foregraph.corpus.features.dated import count_until
from foregraph.errors import InputError, check_range
from foregraph.graph.node2vec import node2vec
from foregraph.learn.layers import Mlp, dropout, init_mlp, mlp
from foregraph.links.data.examples import Examples, Study
from foregraph.links.data.history import History, Snapshot
from foregraph.links.models.neural import NeuralModel
from foregraph.run import log


@dataclass(kw_only=True)
class Node2Vec(NeuralModel[Mlp, jax.Array]):
    """node2vec (Grover and Leskovec 2016): skip-gram vectors z from second-order random walks.

    A pair's score is a small network of z_u ⊙ z_v. It learns on one snapshot's vectors; any other's
    are rotated to match them (orthogonal Procrustes).

    Attributes:
        p, q: the return and in-out parameters of the walks.
        walks: from each node.

    >>> from foregraph import links
    >>> model = links.Node2Vec(p=0.5, q=2.0)  # for links.forecast(corpus, model=model)
    >>> model == links.MODELS.create("node2vec", p=0.5, q=2.0)
    True
    """

    name = "node2vec"
    dimensions: int = 128
    walks: int = 4
    walk_length: int = 80
    window: int = 5
    p: float = 1.0
    q: float = 1.0
    dropout: float = 0.0

    def _vectors(self, source: History | Snapshot, day: int) -> Floats:
        """Those of the concepts known on a day, from that day's graph alone."""
        corpus = source.corpus
        settings: dict[str, Any] = {
            name: getattr(self, name)
            for name in ("dimensions", "walks", "window", "p", "q", "seed")
        }
        settings["length"] = self.walk_length

        def embed() -> Floats:
            log.info(f"Embedding the graph: {self.name}")
            graph = corpus.whole_graph(day)
            vectors = node2vec(graph, **settings)[: count_until(corpus.concept_day, day)]
            scaled: Floats = vectors / (vectors.std() or 1)
            return scaled

        return source.memo.get((node2vec, day, *settings.values()), embed)

    def _anchor_day(self, study: Study) -> int:
        """The paper embeds the graph at the cutoff, which already holds the training links."""
        return study.cutoff if study.as_published else int(study.training.day.max())

    def _prepare(self, study: Study) -> dict[str, Any]:
        for name in ("dimensions", "walks", "walk_length", "window"):
            check_range(name, getattr(self, name), 1, 1024)
        for name in ("p", "q"):
            check_range(name, getattr(self, name), 0.01, 100)
        day = self._anchor_day(study)
        anchor = self._vectors(study.history, day)
        return {
            "anchor_day": day,
            "anchor": anchor,
            "anchor_ids": study.history.corpus.concepts["id"][: len(anchor)].to_list(),
        }

    def _training_examples(self, study: Study) -> tuple[Examples, Examples]:
        training, validation = study.training, study.validation
        if study.as_published:
            return training, validation
        day = self._anchor_day(study)
        held_out = validation[validation.day == day]
        has_both_classes = 0 < held_out.linked.sum() < len(held_out)
        return training[training.day == day], held_out if has_both_classes else validation

    def _initial(self, rng: np.random.Generator, outputs: int) -> Mlp:
        return init_mlp(rng, [self.dimensions, 32, 4, outputs])

    def _inputs(self, history: History | Snapshot, day: int, last_day: int) -> jax.Array:
        state, ids = self.state, history.corpus.concepts["id"]
        day = state["anchor_day"] if state["as_published"] else day

        def align() -> jax.Array:
            vectors = self._vectors(history, day)
            anchors = range(len(state["anchor_ids"]))
            rows = ids[: len(vectors)].replace_strict(
                state["anchor_ids"], anchors, default=None, return_dtype=pl.Int64
            )
            if rows.count() < len(state["anchor_ids"]) / 2 and rows.count() < len(rows) / 2:
                raise InputError(
                    "This node2vec model knows few of these data's concepts. Fit a new model."
                )
            shared = (
                vectors[rows.is_not_null().to_numpy()],
                state["anchor"][rows.drop_nulls().to_numpy()],
            )
            rotated = vectors @ orthogonal_procrustes(*shared)[0]
            return jnp.asarray(np.pad(rotated, ((0, len(ids) - len(vectors)), (0, 0))))

        return history.memo.get((Node2Vec, day, state["anchor"][0].tobytes()), align)

    @staticmethod
    def _encode(params: Mlp, inputs: jax.Array, concepts: jax.Array) -> jax.Array:
        return inputs[concepts]

    @staticmethod
    def _head(
        params: Mlp, first: jax.Array, second: jax.Array, rate: float, key: jax.Array | None
    ) -> jax.Array:
        return mlp(params, dropout(first * second, rate, key), jax.nn.leaky_relu)
