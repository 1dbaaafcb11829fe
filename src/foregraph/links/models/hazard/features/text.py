"""Features from the titles and abstracts of each concept's papers."""

import numpy as np

from foregraph.arrays import Ints
from foregraph.corpus.features.text import inverse_frequency, tf_idf
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.similarity import strongest, unit_rows
from foregraph.graph.walks import multiplex, pair_walks
from foregraph.links.data.history import Snapshot, words_of
from foregraph.links.models.hazard.features.columns import (
    Columns,
    Svd,
    cosine_layer,
    each_end,
    with_values,
)
from foregraph.links.ranking.sampling import decayed

_WORDS_A_PAPER, _WORDS_A_CONCEPT = 64, 64


class TextFeatures:
    """Walks through the words of two concepts' papers, and one's name in the other's papers."""

    name = "text"

    def __init__(self, snapshot: Snapshot, svd: Svd) -> None:
        corpus = snapshot.corpus
        words = words_of(snapshot)
        ages = snapshot.ages(corpus.paper_day)
        counts = words.papers[: len(ages)]
        idf = inverse_frequency(counts, min_documents=2)
        used = np.flatnonzero(idf)
        papers = strongest(tf_idf(counts, idf), _WORDS_A_PAPER)[:, used]
        mentioned = corpus.mentions[: len(ages), : snapshot.size].T.tocsr()
        directions, values = svd(papers)
        topics = unit_rows(directions * values)
        self.embedding = unit_rows(mentioned @ (topics - topics.sum(axis=0) / max(len(topics), 1)))
        recency = decayed(ages, 3)
        profile = with_values(mentioned, recency[mentioned.indices]) @ papers
        totals = papers.T @ recency
        through = reciprocal(with_values(profile, np.sqrt(profile.data)).sum(axis=0))
        self.profiles = multiplex(
            profile, [np.sqrt(profile.data), cosine_layer(profile, profile.data), profile.data]
        )
        keywords = strongest(profile, _WORDS_A_CONCEPT)
        self.keywords = multiplex(
            keywords,
            [
                np.sqrt(keywords.data) * through[keywords.indices],
                cosine_layer(keywords, keywords.data),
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
        yield from each_end(self.concepts, u, v)
        if self.mentioned:
            yield from zip(
                ("shared papers", "recent shared papers"),
                pair_walks(self.mentioned, self.mentioned, u, v),
                strict=False,
            )
