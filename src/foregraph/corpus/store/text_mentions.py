"""Concepts for the papers that came without any, from their titles and abstracts.

Papers are taken in order of time, and each is tagged with what was known by its own date. So a
later paper never changes an earlier one's mentions, and a forecast from any past day is honest.
"""

import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from foregraph.corpus.formats.batch import CODE, TAGGED, text_frame
from foregraph.corpus.vocabulary.finding import PAPERS_AT_ONCE, findable, has_text
from foregraph.corpus.vocabulary.storage import write_parquet
from foregraph.corpus.vocabulary.tagging import ALWAYS, Tagger, tagging_names
from foregraph.corpus.vocabulary.terms import TermFinder
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.run import log
from foregraph.tables.dates import parse_dates

# While fewer than this share of the papers have concepts, theirs do not cover the field.
MIN_INDEXED = 0.2
# All of the first so many indexed papers are learnt from, and then an ever smaller share.
EXAMPLES = 20_000
_NAMES_A_PAPER = 2
_UNDATED = np.iinfo(np.int32).max - 1
_IS_BARE = pl.col("concepts").is_null()


class Texts:
    """A corpus's titles and abstracts, kept on disk so that they can be read in order of time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._days: list[pl.DataFrame] = []  # for each file, its papers and indexed ones by day
        self._since = pl.DataFrame(schema={"id": pl.String, "since": pl.Int32})
        self._terms: dict[str, str] = {}

    def add(self, papers: pl.DataFrame, mentions: pl.DataFrame, relations: pl.DataFrame) -> None:
        """Take some papers, with all the mentions and relations that they came with."""
        papers = papers.select("id", "title", "abstract", day=_days(papers["date"]))
        dated = pl.col("paper").replace_strict(
            papers["id"], papers["day"], default=_UNDATED, return_dtype=pl.Int32
        )
        related = relations.with_columns(day=_days(relations["time"]))
        related = related.with_columns(since=pl.min_horizontal("day", dated))
        seen = [self._since, mentions.select(id="concept", since=dated)]
        seen += [related.select(id=end, since="since") for end in ("source", "target")]
        self._since = pl.concat(seen).group_by("id").min()
        known = mentions.group_by(id="paper").agg(concepts="concept")
        texts = papers.filter(has_text()).join(known, on="id", how="left").sort("day", "id")
        write_parquet(texts, self._file(len(self._days)), compression="lz4", row_group_size=2_000)
        self._days.append(texts.group_by("day").agg(papers=pl.len(), indexed=pl.count("concepts")))

    @property
    def terms(self) -> pl.DataFrame:
        """Rows of the concepts table, for the terms that `mentions` has brought in."""
        rows = text_frame(self._terms.items(), "id", "name")
        return rows.with_columns(origin=pl.lit(TAGGED))

    def mentions(
        self, vocabulary: Vocabulary, concepts: pl.DataFrame, *, may_find_terms: bool
    ) -> Iterator[pl.DataFrame]:
        """Tags from the vocabulary and the corpus's own `concepts`, or else the field's terms."""
        days = pl.concat(self._days).group_by("day").sum().sort("day")
        if days["papers"].sum() == days["indexed"].sum():
            return
        own = self._own(concepts)
        names = tagging_names(vocabulary, own)
        # Searching for all MeSH's million names takes gigabytes, and few papers have few of them.
        if len(names) > _NAMES_A_PAPER * days["papers"].sum():
            names = findable(names, self._between(ALWAYS, _UNDATED + 1, pl.lit(True)))
        tagger, finder = Tagger(names, self._since["id"]), TermFinder()
        # A paper that is dated later may prove to be the earliest, so nothing is learnt for it.
        for papers in self._between(_UNDATED, _UNDATED + 1, _IS_BARE):
            yield tagger.tag(papers.with_columns(day=ALWAYS))
        days = days.filter(pl.col("day") < _UNDATED).select(
            "day",
            pl.col("papers", "indexed").cast(pl.Int64).cum_sum(),
            bare=pl.col("papers") - pl.col("indexed"),
        )
        may_find_terms &= not len(vocabulary) and ALWAYS not in own["since"]
        names_until = terms_until = ALWAYS
        for start, end in pairwise([*_checkpoints(days), _UNDATED]):
            period = days.filter(pl.col("day").is_between(start, end, "left"))
            if not period["bare"].sum():
                continue
            done, indexed = period.select("papers", "indexed").row(0)
            log.info(f"Finding concepts in text: {done:,} of {days['papers'][-1]:,} papers")
            if may_find_terms and indexed < MIN_INDEXED * done:
                for papers in self._between(terms_until, terms_until := start + 1, pl.lit(True)):
                    finder.learn(papers)
                # A keyword that came first has named its concept already.
                taken = set(own.filter(pl.col("since") <= start)["id"])
                named = {key: name for key, name in finder.settle().items() if key not in taken}
                self._terms = named | self._terms
                yield from map(finder.tag, self._between(start, end, _IS_BARE))
            else:
                for papers in self._between(names_until, names_until := start + 1, ~_IS_BARE):
                    tagger.learn(_thinned(papers, days))
                yield from map(tagger.tag, self._between(start, end, _IS_BARE))

    def _own(self, concepts: pl.DataFrame) -> pl.DataFrame:
        """The corpus's concepts: id, name, and the day `since` which each has been in it."""
        if not len(self._since):  # a table of concepts that no paper has is a list of names
            return concepts.select("id", "name", since=pl.lit(ALWAYS, pl.Int32))
        own = self._since.join(concepts.select("id", "name"), on="id", how="left").sort("id")
        as_name = pl.when(~pl.col("id").str.contains(CODE)).then("id")
        return own.with_columns(name=pl.coalesce("name", as_name))

    def _file(self, number: int) -> Path:
        return self._folder / f"texts-{number}.parquet"

    def _between(self, start: int, end: int, wanted: pl.Expr) -> Iterator[pl.DataFrame]:
        """The wanted papers from one day until before another, some thousands at a time."""
        within = pl.col("day").is_between(start, end, "left")
        held: list[pl.DataFrame] = []
        for number, days in enumerate(self._days):
            if days["day"].is_between(start, end, "left").any():
                held.append(
                    pl.scan_parquet(self._file(number), glob=False).filter(within, wanted).collect()
                )
            if held and (sum(map(len, held)) >= PAPERS_AT_ONCE or number == len(self._days) - 1):
                yield from pl.concat(held).iter_slices(PAPERS_AT_ONCE)
                held = []


def _days(dates: pl.Series) -> pl.Series:
    return parse_dates(dates)["last_day"].cast(pl.Int32).fill_null(_UNDATED)


def _checkpoints(days: pl.DataFrame) -> Iterator[int]:
    """The days on which to learn again: whenever the papers have grown by about a tenth."""
    due = 0
    for day, papers in days.select("day", "papers").iter_rows():
        if papers >= due:
            due = papers + min(papers // 4, 50) + papers // 10
            yield day


def _thinned(papers: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """A share of some indexed papers. Whether one is kept depends on its id and its date alone."""
    draw = pl.Series([zlib.crc32(paper.encode()) / 2**32 for paper in papers["id"]])
    so_far = days["indexed"].gather(days["day"].search_sorted(papers["day"]))
    return papers.filter(draw * so_far < EXAMPLES)
