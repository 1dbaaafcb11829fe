"""PubMed's records, whether they come as XML or as MEDLINE text."""

from collections import Counter
from typing import NamedTuple

import polars as pl

from foregraph.corpus.formats.batch import MERGED, Batch, text_frame
from foregraph.corpus.formats.identifiers import doi_in

# A notice counts with the paper that it retracts, because it repeats that paper's title.
RETRACTED_TYPES = {"Retracted Publication", "Retraction of Publication", "Retraction Notice"}


class Article(NamedTuple):
    id: str
    date: str | None
    title: str | None
    abstract: str | None
    retracted: str | None
    revised: str | None
    doi: str | None
    first_author: str | None
    pages: str | None
    concepts: list[str]
    references: list[str]


class Articles:
    """Gathers records for one batch, in which a later record replaces an earlier one.

    Attributes:
        names, types: of the concepts, by their ids without `prefix`.
    """

    def __init__(self, origin: str, prefix: str = "") -> None:
        self.names: dict[str, str] = {}
        self.types: dict[str, str] = {}
        self.dropped: Counter[str] = Counter()
        self._origin, self._prefix = origin, prefix
        self._articles: dict[str, Article] = {}

    def __len__(self) -> int:
        return len(self._articles)

    def add(self, article: Article) -> None:
        if article.id in self._articles:
            self.dropped[MERGED] += 1
        self._articles[article.id] = article

    def batch(self) -> Batch:
        articles = self._articles.values()
        papers = text_frame((article[:-2] for article in articles), *Article._fields[:-2])
        # A substance is often a heading of the same paper too.
        concepts = [list(dict.fromkeys(article.concepts)) for article in articles]
        mentions = _pairs(papers["id"], concepts, "paper", "concept")
        named = [(key, name, self.types.get(key)) for key, name in self.names.items()]
        return Batch.of(
            self._origin,
            self.dropped,
            papers=papers.with_columns(
                pl.col("title", "abstract").str.replace_all(r"\n\s*", " "), doi_in(pl.col("doi"))
            ),
            mentions=mentions.with_columns(concept=self._prefix + pl.col("concept")),
            concepts=text_frame(named, "id", "name", "type").with_columns(
                id=self._prefix + pl.col("id")
            ),
            citations=_pairs(papers["id"], [a.references for a in articles], "source", "target"),
        )


def _pairs(ids: pl.Series, lists: list[list[str]], left: str, right: str) -> pl.DataFrame:
    values = pl.Series([value for values in lists for value in values], dtype=pl.String)
    repeats = pl.Series([len(values) for values in lists], dtype=pl.UInt32)
    owners = pl.select(pl.lit(ids).repeat_by(repeats).explode().drop_nulls()).to_series()
    return pl.DataFrame({left: owners, right: values})
