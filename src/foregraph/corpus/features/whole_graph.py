"""What `describe` and `sample` share: the graph of all a corpus's papers and concepts."""

from dataclasses import replace

import polars as pl

from foregraph.arrays import Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.features.dated import DatedCorpus
from foregraph.errors import InputError


def degree_distribution(column: str, degrees: dict[str, Ints]) -> pl.DataFrame:
    """How many nodes of each named set have each degree."""
    return pl.concat(
        pl.Series("degree", values, pl.Int64)
        .value_counts(name="nodes")
        .sort("degree")
        .select(pl.lit(name).alias(column), "degree", "nodes")
        for name, values in degrees.items()
    )


def dated_graph(corpus: Corpus, links_from: str | None) -> DatedCorpus:
    """A clean corpus with at least one node. It need have no links yet."""
    if links_from is None and not corpus.rows(corpus.links_from):
        other = "mentions" if corpus.links_from == "relations" else "relations"
        if not corpus.rows(other):
            raise InputError(
                f"The corpus has {corpus.rows('papers'):,} papers and no concepts, so it has no "
                "graph yet. Tag them: foregraph corpus import CORPUS --tag --out DIR"
            )
        corpus = replace(corpus, links_from=other)
    dated = date_corpus(corpus, links_from=links_from)
    if not len(dated.papers) + len(dated.concepts):
        raise InputError(
            f"None of the corpus's {corpus.rows('papers'):,} papers has a date. Import another "
            "file with their PMIDs, or run `foregraph corpus fill`."
        )
    return dated
