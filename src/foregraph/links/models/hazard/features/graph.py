"""Features from who occurred with whom, and when."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal, scaled
from foregraph.graph.similarity import nearest, pair_dots, unit_rows
from foregraph.graph.walks import every_layer, multiplex, pair_walks
from foregraph.links.data.history import Snapshot
from foregraph.links.models.hazard.features.columns import (
    Columns,
    Svd,
    by_row,
    cosine_layer,
    each_end,
    row_sums,
    walk_layer,
    with_values,
)
from foregraph.links.ranking.sampling import Screen, decayed, neighbours, record_weights

_NEIGHBOURS = 48
_HALF_LIVES = (0.7, 2, 5, 12, 36)  # twelfths of a step
_PRIOR_RECORDS = 0.7


class GraphFeatures:
    """Walks between two concepts, and each concept's own activity."""

    name = "graph"

    def __init__(self, snapshot: Snapshot, svd: Svd) -> None:
        members, weights, ages = record_weights(snapshot)
        fast, medium, slow = (weights * decayed(ages, half_life) for half_life in (1 / 3, 1, 3))
        found = neighbours(snapshot)
        by_slow, _, by_fast, ever, shared_out = found.weights
        strength, recent_strength, _, whole_strength, _ = found.totals
        self.screen, self.degree = Screen.of(snapshot), snapshot.degree
        graph = self.recent = self.screen.recent
        ones, freshness = np.ones_like(ever), decayed(ages, 1)[found.first]
        expected = by_row(graph, strength / strength.sum()) * strength[graph.indices]
        ppmi = np.maximum(np.log(by_slow / expected), 0)  # positive pointwise mutual information
        layers: dict[str, Callable[[], Floats]] = {
            "common neighbours": lambda: ones,
            "resource allocation": lambda: walk_layer(graph, ones),
            "walk over new links": lambda: walk_layer(graph, freshness),
            "walk": lambda: walk_layer(graph, ever),
            "latest walk": lambda: walk_layer(graph, by_fast),
            "recent walk": lambda: walk_layer(graph, shared_out),
            "screen": lambda: walk_layer(graph, graph.data),
            "profile cosine": lambda: cosine_layer(graph, ppmi),
        }
        self.walk_names, self.layers = (
            list(layers),
            multiplex(graph, (make() for make in layers.values())),
        )
        directions, values = svd(with_values(graph, ppmi))
        self.embedding = unit_rows(directions * np.sqrt(values))
        latest = np.zeros(snapshot.size, np.int32)
        latest[members.indices] = by_row(members, np.arange(len(ages), dtype=np.int32))
        by_concept = members.T
        self.momentum = (by_concept @ fast) * reciprocal(by_concept @ slow)
        affinity = ppmi * np.sqrt(by_slow)
        self.concepts = {
            "degree": snapshot.degree,
            "records": by_concept @ weights,
            "latest records": by_concept @ fast,
            "recent records": by_concept @ medium,
            "older records": by_concept @ slow,
            "records in the last step": by_concept @ (weights * (ages < 0.99)),
            "records in the step before": by_concept @ (weights * ((ages >= 0.99) & (ages < 1.99))),
            "strength": whole_strength,
            "recent strength": recent_strength,
            "recent links": row_sums(graph, freshness),
            "links seen once": row_sums(graph, ever <= 1),
            "age": snapshot.ages(snapshot.corpus.concept_day),
            "idle time": ages[latest],
            "specificity": row_sums(graph, ppmi * by_slow) * reciprocal(strength),
            "neighbours' momentum": (with_values(graph, affinity) @ self.momentum)
            * reciprocal(row_sums(graph, affinity)),
        }

    def columns(self, u: Ints, v: Ints) -> Columns:
        walks = dict(zip(self.walk_names, pair_walks(self.layers, self.layers, u, v), strict=True))
        walks["screen"] = self.screen.of_pairs(walks["screen"], u, v)
        yield from walks.items()
        common = walks["common neighbours"]
        yield "jaccard", common / np.maximum(self.degree[u] + self.degree[v] - common, 1)
        for walk, activity in (("walk", "strength"), ("recent walk", "recent records")):
            inverse = reciprocal(self.concepts[activity])
            yield f"{walk} over activity", walks[walk] * inverse[u] * inverse[v]
        yield from each_end(self.concepts, u, v)


class NearestNeighbours:
    """Whether one end's nearest neighbours in an embedding already link to the other end."""

    def __init__(self, name: str, embedding: Floats, graph: GraphFeatures) -> None:
        self.name, self.embedding, self.graph = name, embedding, graph
        alike = nearest(embedding, _NEIGHBOURS, least=1e-3).power(3)
        alike = scaled(alike, reciprocal(alike.sum(axis=1)), np.ones(len(embedding), np.float32))
        self.alike = every_layer(alike)
        self.neighbourhood = unit_rows(graph.recent @ embedding)
        self.concepts = {
            f"{name} look-alikes' momentum": alike @ graph.momentum,
            f"{name} look-alikes' records": np.exp(
                alike @ np.log(graph.concepts["recent records"] + 0.05)
            ),
            f"{name} cosine to own neighbours": (self.neighbourhood * embedding).sum(axis=1),
        }

    def columns(self, u: Ints, v: Ints) -> Columns:
        yield f"{self.name} cosine", pair_dots(self.embedding, self.embedding, u, v)
        for end, (this, other) in (("larger", (u, v)), ("smaller", (v, u))):
            walks = pair_walks(self.graph.layers, self.alike, this, other)
            for layer in (0, 3, 5):
                yield (
                    f"{self.name} look-alikes' {self.graph.walk_names[layer]} to the {end} end",
                    walks[layer],
                )
            yield (
                f"{self.name} cosine to the {end} end's neighbours",
                pair_dots(self.neighbourhood, self.embedding, this, other),
            )
        yield from each_end(self.concepts, u, v)
        yield (
            f"{self.name} cosine of neighbours",
            pair_dots(self.neighbourhood, self.neighbourhood, u, v),
        )


class Trends:
    """Whether each end is rising or falling within the last step, where dates are finer than it."""

    def __init__(self, snapshot: Snapshot) -> None:
        members, _, ages = record_weights(snapshot)
        counts = snapshot.corpus.records.weight[: len(ages)]
        counts = np.minimum(counts / np.median(counts), 1000)
        sizes = counts * np.diff(members.indptr)
        # A concept's share of all activity, as a count in a step like the last.
        rates = []
        for half_life in _HALF_LIVES:
            weights = decayed(ages, half_life / 12)
            share = members.T @ (counts * weights) / (sizes @ weights)
            rates.append(share * sizes[ages < 0.99].sum() + _PRIOR_RECORDS)
        self.concepts = {f"rate {number}": rates[number] for number in (0, 1)}
        for number, (late, earlier) in enumerate(pairwise(rates)):
            self.concepts[f"trend {number}"] = late / earlier

    @staticmethod
    def can_tell(snapshot: Snapshot) -> bool:
        ages = snapshot.ages(snapshot.corpus.records.day)
        return bool(((ages > 0.05) & (ages < 0.95)).any())

    def columns(self, u: Ints, v: Ints) -> Columns:
        return each_end(self.concepts, u, v)
