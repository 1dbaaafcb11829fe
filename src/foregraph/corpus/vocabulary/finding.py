"""Finds names in titles and abstracts, with an Aho-Corasick automaton."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl
import scipy.sparse as sp
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from foregraph.corpus.vocabulary.spelling import is_acronym, other_number, upright, words

PAPERS_AT_ONCE = 5_000
_COMMON_WORDS = """
    all and any are but can did for had has her him his how its may new nor not off one our out per
    she the two use via was who why yet also been both each from have into more most much none only
    other over some such than that them then there these they this those very were what when which
    while will with does uses
"""


def has_text() -> pl.Expr:
    return pl.coalesce("title", "abstract").is_not_null()


def full_text() -> pl.Expr:
    return pl.concat_str("title", "abstract", separator=". ", ignore_nulls=True)


def spellings(names: pl.DataFrame) -> pl.DataFrame:
    """A row for each way to write each `name`: as it is, uninverted, and in the other number.

    Returns:
        The other columns of `names`, with `key` (the words in lower case), `exact` (the words, if
        their capitals matter) and `form` (0 for the name as it is; more, the less it is like it).
    """
    name, spelled = pl.col("name").str.strip_chars_end("."), pl.col("words")
    forms = pl.concat(
        names.with_columns(words=words(form), form=number)
        for number, form in enumerate([name, pl.when(name.str.contains(", ")).then(upright(name))])
    ).drop_nulls("words")
    inflected = forms.with_columns(words=other_number(spelled), form=pl.col("form") + 2)
    rows = pl.concat([forms, inflected]).with_columns(
        key=spelled.str.to_lowercase(), exact=pl.when(is_acronym(spelled)).then(spelled)
    )
    bare = pl.col("key").str.strip_chars()
    is_word = bare.is_in(_COMMON_WORDS.split()) & pl.col("exact").is_null()
    is_distinctive = (bare.str.len_chars() > 2) & ~is_word & bare.str.contains(r"\p{L}")
    return rows.filter(is_distinctive).drop("words", "name")


def findable(names: pl.DataFrame, batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The rows whose `name` has only words that these papers have. No other could be found."""
    word = pl.element()
    seen = pl.Series("stem", [""])  # what is left of a possessive's s
    for papers in batches:
        tokens = papers.select(full_text().str.extract_all(r"\w+").explode().unique().alias("stem"))
        seen = pl.concat([seen, tokens.select(_stem(pl.col("stem"))).to_series()]).unique()
    is_seen = pl.col("name").str.extract_all(r"\w+").list.eval(_stem(word).is_in(seen.implode()))
    return names.filter(is_seen.list.all())


def _stem(word: pl.Expr) -> pl.Expr:
    """What a word shares with its other number."""
    return word.str.to_lowercase().str.strip_chars_end("siey")


class Finder:
    """Finds every place where one of some `spellings` stands, within a longer one too."""

    def __init__(self, sought: pl.DataFrame) -> None:
        self._sought = sought.sort("key", maintain_order=True)
        keys = self._sought["key"].rle().struct.unnest()
        self._sizes = keys["len"].to_numpy().astype(np.int64)
        self._starts = np.cumsum(self._sizes) - self._sizes
        # The default takes gigabytes for a million names.
        self._automaton = AhoCorasick(
            keys["value"], MatchKind.Standard, False, Implementation.ContiguousNFA
        )

    def places(self, papers: pl.DataFrame) -> pl.DataFrame:
        """Each spelling found, with the paper's `row`, its `start` and `end`, and `in_title`."""
        # This is the one letter whose lower case is longer, which would shift what follows.
        plain = words(full_text()).str.replace_all("İ", "I", literal=True)
        texts, title_end = papers.select(text=plain, end=words(pl.col("title")).str.len_chars())
        found = [
            self._automaton.find_matches_as_indexes(text, overlapping=True)
            for text in texts.str.to_lowercase()
        ]
        numbers = chain.from_iterable(chain.from_iterable(found))
        key, start, end = np.fromiter(numbers, np.int32).reshape(-1, 3).T
        row = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, found)))
        # Several names may have the same words.
        match = np.repeat(np.arange(len(key)), self._sizes[key])
        within = np.arange(len(match)) - np.searchsorted(match, match)
        places: pl.DataFrame = self._sought[self._starts[key[match]] + within].with_columns(
            row=row[match], start=start[match], end=end[match]
        )
        text = pl.lit(texts).gather(pl.when(pl.col("exact").is_not_null()).then("row"))
        written = text.str.slice(pl.col("start"), pl.col("end") - pl.col("start"))
        in_title = pl.col("end") <= pl.lit(title_end.fill_null(0)).gather(pl.col("row"))
        places = places.filter(written.eq_missing(pl.col("exact")))
        return places.drop("key", "exact").with_columns(in_title=in_title)


@dataclass(frozen=True)
class NameFinder:
    """Finds the concepts, each with a list of `names`, that papers name. Pickle it before use."""

    names: pl.Series

    @cached_property
    def _finder(self) -> Finder:
        listed = self.names.to_frame("name").with_row_index("concept").explode("name").drop_nulls()
        return Finder(spellings(listed).drop("form").unique(maintain_order=True))

    def __call__(self, papers: pl.DataFrame) -> sp.csr_array:
        """(papers, concepts): 1 where a paper has any of a concept's names."""
        if not papers.select(has_text().any()).item():
            return sp.csr_array((len(papers), len(self.names)), dtype=np.float32)
        parts = (
            incidence(self._finder.places(part), (len(part), len(self.names)))
            for part in papers.iter_slices(PAPERS_AT_ONCE)
        )
        return sp.vstack(list(parts), format="csr")


def incidence(cells: pl.DataFrame, shape: tuple[int, int], column: str = "concept") -> sp.csr_array:
    """A matrix with 1 at each `row` and `column` in a table."""
    row, other = cells.select("row", column).unique().cast(pl.Int32)
    return sp.csr_array((np.ones(len(row), np.float32), (row.to_numpy(), other.to_numpy())), shape)
