"""Finds names in titles and abstracts, with an Aho-Corasick automaton."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl
import scipy.sparse as sp
from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from foregraph.corpus.vocabulary.spelling import is_acronym, other_number, upright, words

_PAPERS_AT_ONCE = 5_000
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


def occurrences(papers: pl.DataFrame, sought: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Every place where one of some `spellings` stands, for some papers at a time.

    Yields:
        The row of `sought`, with the paper's `row`, and the `start` and `end` in its text.
    """
    keys = sought["key"].unique(maintain_order=True)
    if not len(keys):
        return
    # The default takes gigabytes for a million names.
    automaton = AhoCorasick(keys, MatchKind.Standard, False, Implementation.ContiguousNFA)
    for first in range(0, len(papers), _PAPERS_AT_ONCE):
        # This is the one letter whose lower case is longer, which would shift what follows.
        plain = words(full_text()).str.replace_all("İ", "I", literal=True)
        texts = papers.slice(first, _PAPERS_AT_ONCE).select(plain).to_series()
        found = [
            automaton.find_matches_as_indexes(text, overlapping=True)
            for text in texts.str.to_lowercase()
        ]
        flat = chain.from_iterable(chain.from_iterable(found))
        key, start, end = np.fromiter(flat, np.int32).reshape(-1, 3).T
        row = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, found)))
        places = pl.DataFrame({"row": row, "start": start, "end": end, "key": keys.gather(key)})
        places = places.join(sought, on="key", maintain_order="left_right")
        text = pl.lit(texts).gather(pl.when(pl.col("exact").is_not_null()).then("row"))
        written = text.str.slice(pl.col("start"), pl.col("end") - pl.col("start"))
        yield places.filter(written.eq_missing(pl.col("exact"))).with_columns(pl.col("row") + first)


def named_in(papers: pl.DataFrame, names: pl.Series) -> sp.csr_array:
    """(papers, concepts): 1 where a paper has any of the names in a concept's list."""
    listed = names.to_frame("name").with_row_index("concept").explode("name").drop_nulls()
    sought = spellings(listed).drop("form").unique(maintain_order=True)
    found = [places.select("row", "concept").unique() for places in occurrences(papers, sought)]
    cells = pl.concat(found).to_numpy().T if found else np.empty((2, 0), np.int32)
    ones = np.ones(cells.shape[1], np.float32)
    return sp.csr_array((ones, tuple(cells.astype(np.int32))), (len(papers), len(names)))
