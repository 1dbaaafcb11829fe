"""Concepts for the papers that came without any, from their titles and abstracts.

Papers are taken in order of time, and each is tagged with what was known by its own date. So a
later paper never changes an earlier one's mentions, and a forecast from any past day is honest.
"""

import zlib
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from foregraph.corpus.corpus import Tables
from foregraph.corpus.formats.batch import CODE, is_among, text_frame
from foregraph.corpus.store.external_sort import gathered
from foregraph.corpus.vocabulary.finding import PAPERS_AT_ONCE, findable, has_text
from foregraph.corpus.vocabulary.storage import write_parquet
from foregraph.corpus.vocabulary.tagging import ALWAYS, Tagger, tagging_names
from foregraph.corpus.vocabulary.terms import TermFinder
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.run import log

# While fewer than this share of the papers have concepts, theirs do not cover the field.
MIN_INDEXED = 0.2
# All of the first so many indexed papers are learnt from, and then an ever smaller share.
EXAMPLES = 20_000
_NAMES_A_PAPER = 2
_UNDATED = np.iinfo(np.int32).max - 1
_IS_EXAMPLE, _TO_TAG = pl.col("is_example"), pl.col("to_tag")


# Each call reads the corpus again, a part at a time: its papers, each marked whether it is
# `to_tag` or only to be learnt from, and the mentions and relations that they came with.
Source = Callable[[], Iterator[Tables]]


class Texts:
    """A corpus's titles and abstracts, of which those needed wait on disk in order of time."""

    def __init__(self, source: Source, folder: Path) -> None:
        self._source, self._folder = source, folder
        self._files: list[pl.Series] = []  # the days that each has
        self._since = pl.DataFrame(schema={"id": pl.String, "since": pl.Int32})
        self._terms: dict[str, str] = {}
        self._days = pl.concat(map(self._survey, source())).group_by("day").sum().sort("day")

    def _survey(self, tables: Tables) -> pl.DataFrame:
        """Note when each concept was first seen, and count the papers with text by day."""
        papers, related = _dated(tables), tables["relations"]
        dated = pl.col("paper").replace_strict(
            papers["id"], papers["day"], default=_UNDATED, return_dtype=pl.Int32
        )
        seen = [self._since, tables["mentions"].select(id="concept", since=dated)]
        if len(related):
            related = related.with_columns(since=pl.min_horizontal(last_day("time"), dated))
            seen += [related.select(id=end, since="since") for end in ("source", "target")]
        self._since = pl.concat(seen).group_by("id").min()
        counts = pl.len().alias("papers"), pl.sum("indexed", "to_tag")
        return papers.filter(has_text()).group_by("day").agg(*counts)

    def _needed(
        self, days: pl.DataFrame, all_until: int, examples_until: int
    ) -> Iterator[pl.DataFrame]:
        """The papers to be tagged, all those until one day, and examples until another."""
        for tables in self._source():
            papers = _dated(tables).filter(has_text())
            may_be = papers.filter("indexed", pl.col("day") <= examples_until)
            is_example = is_among("id", _thinned(may_be.select("id", "day"), days)["id"])
            papers = papers.with_columns(is_example=is_example)
            papers = papers.filter(_TO_TAG | _IS_EXAMPLE | (pl.col("day") <= all_until))
            known = tables["mentions"].filter(is_among("paper", papers["id"]))
            known = known.group_by(id="paper").agg(concepts="concept")
            yield papers.join(known, on="id", how="left")

    def _set_aside(self, needed: Iterator[pl.DataFrame]) -> None:
        for texts in gathered(needed):
            file = self._file(len(self._files))
            write_parquet(texts.sort("day", "id"), file, compression="lz4", row_group_size=2_000)
            self._files.append(texts["day"].unique())

    @property
    def terms(self) -> pl.DataFrame:
        """The `id` and `name` of the terms that `mentions` has brought in."""
        return text_frame(self._terms.items(), "id", "name")

    def mentions(
        self, vocabulary: Vocabulary, concepts: pl.DataFrame, *, may_find_terms: bool
    ) -> Iterator[pl.DataFrame]:
        """Tags from the vocabulary and the corpus's own `concepts`, or else the field's terms."""
        own = self._own(concepts)
        may_find_terms &= not len(vocabulary) and ALWAYS not in own["since"]
        days = self._days.filter(pl.col("day") < _UNDATED).with_columns(
            pl.col("papers", "indexed").cast(pl.Int64).cum_sum()
        )
        periods = list(_periods(days, may_find_terms))
        all_until, examples_until = (
            max((p.start for p in periods if p.by_terms is kind), default=ALWAYS)
            for kind in (True, False)
        )
        self._set_aside(self._needed(days, all_until, examples_until))
        names = tagging_names(vocabulary, own)
        # Searching for all MeSH's million names takes gigabytes, and few papers have few of them.
        if len(names) > _NAMES_A_PAPER * self._days["papers"].sum():
            names = findable(names, self._between(ALWAYS, _UNDATED + 1, pl.lit(True)))
        tagger, finder = Tagger(names, self._since["id"]), TermFinder()
        # A paper that is dated later may prove to be the earliest, so nothing is learnt for it.
        for papers in self._between(_UNDATED, _UNDATED + 1, _TO_TAG):
            yield tagger.tag(papers.with_columns(day=ALWAYS))
        names_until = terms_until = ALWAYS
        for start, end, done, by_terms in periods:
            log.info(f"Finding concepts in text: {done:,} of {days['papers'][-1]:,} papers")
            if by_terms:
                for papers in self._between(terms_until, terms_until := start + 1, pl.lit(True)):
                    finder.learn(finder.read(papers))
                # A keyword that came first has named its concept already.
                taken = set(own.filter(pl.col("since") <= start)["id"])
                named = {key: name for key, name in finder.settle().items() if key not in taken}
                self._terms = named | self._terms
                for papers in self._between(start, start + 1, _TO_TAG):
                    yield finder.tag(finder.read(papers))
                # A later period learns from the rest, which need not be read again for that.
                is_learnt = start < all_until
                for papers in self._between(start + 1, end, _TO_TAG | is_learnt):
                    tags = finder.tag(reading := finder.read(papers))
                    yield tags.filter(is_among("paper", papers.filter(_TO_TAG)["id"]))
                    if is_learnt:
                        finder.learn(reading)
                terms_until = end
            else:
                for papers in self._between(names_until, names_until := start + 1, _IS_EXAMPLE):
                    tagger.learn(papers)
                yield from map(tagger.tag, self._between(start, end, _TO_TAG))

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
        for number, days in enumerate(self._files):
            if days.is_between(start, end, "left").any():
                held.append(
                    pl.scan_parquet(self._file(number), glob=False).filter(within, wanted).collect()
                )
            if held and (sum(map(len, held)) >= PAPERS_AT_ONCE or number == len(self._files) - 1):
                yield from pl.concat(held).iter_slices(PAPERS_AT_ONCE)
                held = []


def last_day(column: str) -> pl.Expr:
    """The last day of a date that is spelled 2021, 2021-03 or 2021-03-15."""
    text = pl.col(column)
    start = (text + "-12-01").str.slice(0, 7) + "-01"
    day = pl.when(text.str.len_bytes() == 10).then(text.str.to_date("%F", strict=False))
    end = day.otherwise(start.str.to_date("%F").dt.month_end())
    return end.cast(pl.Int32).fill_null(_UNDATED)


def _dated(tables: Tables) -> pl.DataFrame:
    indexed = is_among("id", tables["mentions"]["paper"])
    return tables["papers"].select(
        "id", "title", "abstract", day=last_day("date"), indexed=indexed, to_tag=_TO_TAG & ~indexed
    )


class _Period(NamedTuple):
    """Days whose papers are tagged with what was known on the first, when so many were `done`."""

    start: int
    end: int
    done: int
    by_terms: bool


def _periods(days: pl.DataFrame, may_find_terms: bool) -> Iterator[_Period]:
    """Those that have papers to tag."""
    for start, end in pairwise([*_checkpoints(days), _UNDATED]):
        period = days.filter(pl.col("day").is_between(start, end, "left"))
        if period["to_tag"].sum():
            done, indexed = period.select("papers", "indexed").row(0)
            yield _Period(start, end, done, may_find_terms and indexed < MIN_INDEXED * done)


def _checkpoints(days: pl.DataFrame) -> Iterator[int]:
    """The days on which to learn again: whenever the papers have grown by about a tenth."""
    due = 0
    for day, papers in days.select("day", "papers").iter_rows():
        if papers >= due:
            due = papers + min(papers // 4, 50) + papers // 10
            yield day


def _thinned(papers: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    """A share of some indexed papers. Whether one is kept depends on its id and its date alone."""
    sums = map(zlib.crc32, papers["id"].cast(pl.Binary).to_list())
    draw = pl.Series(np.fromiter(sums, np.float64, len(papers)) / 2**32)
    so_far = days["indexed"].gather(days["day"].search_sorted(papers["day"]))
    return papers.filter(draw * so_far < EXAMPLES)
