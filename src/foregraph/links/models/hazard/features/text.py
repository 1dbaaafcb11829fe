"""Features from the titles and abstracts of each concept's papers."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.corpus.features.text import count_words, inverse_frequency, tf_idf
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.compiled import kernel
from foregraph.graph.similarity import strongest, unit_rows
from foregraph.graph.walks import grouped, multiplex, pair_walks
from foregraph.links.data.history import Snapshot, words_of
from foregraph.links.models.hazard.features.columns import (
    Columns,
    Svd,
    cosine_layer,
    each_end,
    row_sums,
    with_values,
)
from foregraph.links.ranking.sampling import decayed

_WORDS_A_PAPER, _WORDS_A_CONCEPT = 64, 64


class _WordLists(NamedTuple):
    """A few words for each concept, with two weights on each."""

    starts: Ints
    words: Ints
    first: Floats
    second: Floats

    @classmethod
    def of(cls, pattern: sp.csr_array, first: Floats, second: Floats) -> "_WordLists":
        weights = (np.asarray(values, np.float32) for values in (first, second))
        return cls(pattern.indptr.astype(np.int64), pattern.indices.astype(np.uint32), *weights)


class TextFeatures:
    """Walks through the words of two concepts' papers, and one's name in the other's papers.

    Past the limit on papers, only the latest are read.
    """

    name = "text"

    def __init__(self, snapshot: Snapshot, svd: Svd) -> None:
        corpus = snapshot.corpus
        ages = snapshot.ages(corpus.paper_day)
        start, stop = snapshot.latest_papers
        if len(corpus.papers) <= snapshot.limits.papers:
            words = words_of(snapshot)
        else:
            words = count_words(corpus, start, stop)
        counts, ages = words.papers[: stop - start], ages[start:]
        idf = inverse_frequency(counts, min_documents=2)
        used = np.flatnonzero(idf)
        papers = strongest(tf_idf(counts, idf), _WORDS_A_PAPER)[:, used]
        mentioned = corpus.mentions[start:stop, : snapshot.size].T.tocsr()
        directions, values = svd(papers)
        topics = unit_rows(directions * values)
        self.embedding = unit_rows(mentioned @ (topics - topics.sum(axis=0) / max(len(topics), 1)))
        recency = decayed(ages, 3)
        profile = with_values(mentioned, recency[mentioned.indices]) @ papers
        totals = papers.T @ recency
        roots = with_values(profile, np.sqrt(profile.data))
        through = reciprocal(roots.T @ np.ones(snapshot.size, np.float32))
        self.profiles = profile.indptr.astype(np.int64), profile.indices.astype(np.uint32)
        self.weights, self.width = profile.data, profile.shape[1]
        self.to_unit_length = np.sqrt(reciprocal(row_sums(profile, profile.data**2)))
        keywords = strongest(profile, _WORDS_A_CONCEPT)
        self.keywords = _WordLists.of(
            keywords,
            np.sqrt(keywords.data) * through[keywords.indices],
            cosine_layer(keywords, keywords.data),
        )
        names = tf_idf(words.names[: snapshot.size], idf**2)[:, used].power(2)
        shares = names.data * reciprocal(totals)[names.indices]
        self.names = _WordLists.of(names, names.data, shares)
        self.concepts = {"name in text": names @ totals, "recent papers": mentioned @ recency}
        self.mentioned = None
        if corpus.links_from == "relations":
            self.mentioned = multiplex(mentioned, [mentioned.data, recency[mentioned.indices]])

    def _products(self, lists: _WordLists, this: Ints, other: Ints) -> Floats:
        sums = np.empty((3, len(this)), np.float32)
        ends = this.astype(np.int32, copy=False), other.astype(np.int32, copy=False)
        order = grouped(ends[0], len(self.to_unit_length))
        (starts, columns), (list_starts, words, first, second) = self.profiles, lists
        profiles = starts, columns, self.weights, self.width
        _profile_products(*profiles, list_starts, words, first, second, *ends, order, sums)
        return sums

    def columns(self, u: Ints, v: Ints) -> Columns:
        walk, _, overlap = self._products(self.keywords, u, v)
        yield "walk through words", walk
        yield "word cosine", overlap * self.to_unit_length[u]
        for end, (this, other) in (("larger", (u, v)), ("smaller", (v, u))):
            sums = self._products(self.names, this, other)
            sums[1] *= self.to_unit_length[this]
            for measure, values in zip(("count", "cosine", "share"), sums, strict=True):
                yield f"name's {measure} in the {end} end's papers", values
        yield from each_end(self.concepts, u, v)
        if self.mentioned:
            yield from zip(
                ("shared papers", "recent shared papers"),
                pair_walks(self.mentioned, self.mentioned, u, v),
                strict=False,
            )


@kernel
def _profile_products(
    starts: Ints, columns: Ints, weights: Floats, width: int,
    list_starts: Ints, words: Ints, first: Floats, second: Floats,
    this: Ints, other: Ints, order: Ints, sums: Floats,
) -> None:  # fmt: skip
    """Σ √p · first, Σ p · first and Σ p · second, for one end's profile p and the other's list."""
    profile, spread = np.zeros(max(width, 1), np.float32), -1
    for pair in order:
        if this[pair] != spread:
            for entry in range(starts[max(spread, 0)], starts[spread + 1]):
                profile[columns[np.uint64(entry)]] = 0
            spread = this[pair]
            for entry in range(starts[spread], starts[spread + 1]):
                profile[columns[np.uint64(entry)]] = weights[np.uint64(entry)]
        of_roots = of_first = of_second = np.float32(0)
        for entry in range(list_starts[other[pair]], list_starts[other[pair] + 1]):
            weight = profile[words[np.uint64(entry)]]
            of_roots += np.sqrt(weight) * first[np.uint64(entry)]
            of_first += weight * first[np.uint64(entry)]
            of_second += weight * second[np.uint64(entry)]
        sums[0, pair], sums[1, pair], sums[2, pair] = of_roots, of_first, of_second
