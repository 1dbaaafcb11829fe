"""What the hazard model knows about a pair, from one snapshot and nothing later."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.features.text import inverse_frequency, tf_idf
from foregraph.graph.adjacency import reciprocal, scaled
from foregraph.graph.cooccurrence import cooccurrence
from foregraph.graph.similarity import nearest, pair_dots, strongest, unit_rows
from foregraph.graph.svd import truncated_svd
from foregraph.graph.walks import multiplex, pair_walks
from foregraph.links.data.history import Snapshot, words_of
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.sampling import Screen, decayed, record_weights
from foregraph.parallel import thread_map

RANK = 64
_NEIGHBOURS = 48
_WORDS_A_PAPER, _WORDS_A_CONCEPT = 64, 64

Columns = Iterator[tuple[str, Floats]]


def _row_sums(matrix: sp.csr_array, values: Floats) -> Floats:
    sums: Floats = _with_values(matrix, values) @ np.ones(matrix.shape[1], np.float32)
    return sums


def _with_values(matrix: sp.csr_array, values: Floats) -> sp.csr_array:
    return sp.csr_array(
        (np.ascontiguousarray(values, np.float32), matrix.indices, matrix.indptr), matrix.shape
    )


def _by_row(matrix: sp.csr_array, values: Floats) -> Floats:
    return np.repeat(values, np.diff(matrix.indptr))


def _walk_layer(matrix: sp.csr_array, values: Floats) -> Floats:
    """Half of M D⁻¹ Mᵀ, so that a busy bridge counts for little."""
    totals = _with_values(matrix, values).T @ np.ones(matrix.shape[0], np.float32)
    layer: Floats = values * np.sqrt(reciprocal(totals))[matrix.indices]
    return layer


def _cosine_layer(matrix: sp.csr_array, values: Floats) -> Floats:
    return values * _by_row(matrix, np.sqrt(reciprocal(_row_sums(matrix, values**2))))


class _GraphFeatures:
    """Walks between two concepts, and each concept's own activity."""

    name = "graph"

    def __init__(self, snapshot: Snapshot, seed: int) -> None:
        members, weights, ages = record_weights(snapshot)
        partners = np.maximum(np.diff(members.indptr) - 1, 1).astype(np.float32)
        fast, medium, slow = (weights * decayed(ages, half_life) for half_life in (1 / 3, 1, 3))
        found = cooccurrence(
            members, np.column_stack([weights, fast, medium, slow, medium / partners])
        )
        ever, by_fast, by_medium, by_slow, shared_out = np.ascontiguousarray(found.weights.T)
        self.screen, self.degree = Screen.of(snapshot), snapshot.degree
        graph = self.recent = self.screen.recent
        ones, freshness = np.ones_like(ever), decayed(ages, 1)[found.first]
        strength = _row_sums(graph, by_slow)
        expected = _by_row(graph, strength / strength.sum()) * strength[graph.indices]
        ppmi = np.maximum(np.log(by_slow / expected), 0)  # positive pointwise mutual information
        layers: dict[str, Callable[[], Floats]] = {
            "common neighbours": lambda: ones,
            "resource allocation": lambda: _walk_layer(graph, ones),
            "walk over new links": lambda: _walk_layer(graph, freshness),
            "walk": lambda: _walk_layer(graph, ever),
            "latest walk": lambda: _walk_layer(graph, by_fast),
            "recent walk": lambda: _walk_layer(graph, shared_out),
            "screen": lambda: _walk_layer(graph, graph.data),
            "profile cosine": lambda: _cosine_layer(graph, ppmi),
        }
        self.walk_names, self.layers = (
            list(layers),
            multiplex(graph, (make() for make in layers.values())),
        )
        directions, values = truncated_svd(_with_values(graph, ppmi), RANK, seed)
        self.embedding = unit_rows(directions * np.sqrt(values))
        latest = np.zeros(snapshot.size, np.intp)
        latest[members.indices] = np.repeat(np.arange(len(ages)), np.diff(members.indptr))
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
            "strength": _row_sums(graph, ever),
            "recent strength": _row_sums(graph, by_medium),
            "recent links": _row_sums(graph, freshness),
            "links seen once": _row_sums(graph, ever <= 1),
            "age": snapshot.ages(snapshot.corpus.concept_day),
            "idle time": ages[latest],
            "specificity": _row_sums(graph, ppmi * by_slow) * reciprocal(strength),
            "neighbours' momentum": (_with_values(graph, affinity) @ self.momentum)
            * reciprocal(_row_sums(graph, affinity)),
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
        yield from _each_end(self.concepts, u, v)


def _each_end(concepts: dict[str, Floats], u: Ints, v: Ints) -> Columns:
    for name, values in concepts.items():
        yield f"{name}, larger end", values[u]
        yield f"{name}, smaller end", values[v]


class _NearestNeighbours:
    """Whether one end's nearest neighbours in an embedding already link to the other end."""

    def __init__(self, name: str, embedding: Floats, graph: _GraphFeatures) -> None:
        self.name, self.embedding, self.graph = name, embedding, graph
        alike = nearest(embedding, _NEIGHBOURS, least=1e-3).power(3)
        alike = scaled(alike, reciprocal(alike.sum(axis=1)), np.ones(len(embedding), np.float32))
        self.alike = multiplex(alike, [alike.data] * len(graph.walk_names))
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
        yield from _each_end(self.concepts, u, v)
        yield (
            f"{self.name} cosine of neighbours",
            pair_dots(self.neighbourhood, self.neighbourhood, u, v),
        )


class _TextFeatures:
    """Walks through the words of two concepts' papers, and one's name in the other's papers."""

    name = "text"

    def __init__(self, snapshot: Snapshot, seed: int) -> None:
        corpus = snapshot.corpus
        words = words_of(snapshot)
        ages = snapshot.ages(corpus.paper_day)
        counts = words.papers[: len(ages)]
        idf = inverse_frequency(counts, min_documents=2)
        used = np.flatnonzero(idf)
        papers = strongest(tf_idf(counts, idf), _WORDS_A_PAPER)[:, used]
        mentioned = corpus.mentions[: len(ages), : snapshot.size].T.tocsr()
        directions, values = truncated_svd(papers, RANK, seed)
        topics = unit_rows(directions * values)
        self.embedding = unit_rows(mentioned @ (topics - topics.sum(axis=0) / max(len(topics), 1)))
        recency = decayed(ages, 3)
        profile = _with_values(mentioned, recency[mentioned.indices]) @ papers
        totals = papers.T @ recency
        through = reciprocal(_with_values(profile, np.sqrt(profile.data)).sum(axis=0))
        self.profiles = multiplex(
            profile, [np.sqrt(profile.data), _cosine_layer(profile, profile.data), profile.data]
        )
        keywords = strongest(profile, _WORDS_A_CONCEPT)
        self.keywords = multiplex(
            keywords,
            [
                np.sqrt(keywords.data) * through[keywords.indices],
                _cosine_layer(keywords, keywords.data),
            ],
        )
        names = tf_idf(words.names[: snapshot.size], idf**2)[:, used].power(2)
        self.names = multiplex(
            names, [names.data, names.data, names.data * reciprocal(totals)[names.indices]]
        )
        self.concepts = {"name in text": names @ totals, "recent papers": mentioned @ recency}
        self.mentioned = None
        if corpus.links_from == "relations":
            self.mentioned = multiplex(mentioned, [mentioned.data, recency[mentioned.indices]])

    def columns(self, u: Ints, v: Ints) -> Columns:
        walks = pair_walks(self.profiles, self.keywords, u, v)
        yield "walk through words", walks[0]
        yield "word cosine", walks[1]
        for end, (this, other) in (("larger", (u, v)), ("smaller", (v, u))):
            walks = pair_walks(self.profiles, self.names, this, other)
            for layer, measure in enumerate(("count", "cosine", "share")):
                yield f"name's {measure} in the {end} end's papers", walks[layer]
        yield from _each_end(self.concepts, u, v)
        if self.mentioned:
            yield from zip(
                ("shared papers", "recent shared papers"),
                pair_walks(self.mentioned, self.mentioned, u, v),
                strict=False,
            )


class PairFeatures:
    """The matrices of one snapshot, from which any pair's features follow.

    A pair's ends are ordered by degree, so its features do not depend on which is named first.
    """

    def __init__(self, snapshot: Snapshot, seed: int) -> None:
        self._snapshot = snapshot
        kinds: list[type[_GraphFeatures | _TextFeatures]] = [_GraphFeatures]
        if snapshot.corpus.mentions.indptr[count_until(snapshot.corpus.paper_day, snapshot.day)]:
            kinds.append(_TextFeatures)
        parts = list(thread_map(lambda kind: kind(snapshot, seed), kinds))
        graph = cast(_GraphFeatures, parts[0])
        self._parts: list[_GraphFeatures | _TextFeatures | _NearestNeighbours] = [*parts]
        self._parts += thread_map(
            lambda part: _NearestNeighbours(part.name, part.embedding, graph), parts
        )

    @classmethod
    def of(cls, snapshot: Snapshot, seed: int) -> "PairFeatures":
        key = "features", snapshot.day, snapshot.step, seed
        return snapshot.memo.get_large(key, len(snapshot.links), lambda: cls(snapshot, seed))

    def __call__(self, pairs: Pairs) -> dict[str, Floats]:
        u, v = self._snapshot.by_degree(pairs)
        parts = thread_map(lambda part: dict(part.columns(u, v)), self._parts)
        return {name: values for part in parts for name, values in part.items()}
