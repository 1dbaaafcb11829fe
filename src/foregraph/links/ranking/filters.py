"""Pairs that are no news although they are unlinked. Each filter gives a concepts² pattern."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Bools, Ints
from foregraph.corpus.corpus import MAX_CONCEPTS
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.vocabulary.spelling import folded, other_number, upright
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.links.data.generic import generic_reasons
from foregraph.links.data.history import Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.tables.spelling import spelling_key

SPELLINGS = "two spellings of one concept"
ANCESTORS = "a concept with its ancestor"
IMPLIED = "implied by a relation with a narrower concept"
NAMED = "already named together in a title or abstract"
RETRACTED = "joined by a retracted paper"
KNOWN = "listed as known"
DEFAULT = SPELLINGS, ANCESTORS, IMPLIED, NAMED  # those that `unfiltered` turns off
_MOST_SPELLINGS = 50  # a name that more concepts share, such as "unknown", says nothing of them


def defaults(
    snapshot: Snapshot, first: Bools, second: Bools
) -> dict[str, Callable[[], sp.csr_array]]:
    """The makers of the `DEFAULT` patterns, which hold at least the pairs between these ends."""
    return {
        kind: partial(snapshot.memo.get, (kind, snapshot.day), partial(make, snapshot))
        for kind, make in {SPELLINGS: spellings, ANCESTORS: ancestors, IMPLIED: implied}.items()
    } | {NAMED: partial(named_together, snapshot, first, second)}


def prepare(snapshot: Snapshot) -> None:
    """Leave in the snapshot's memo all that the filters of any query need."""
    none = np.zeros(snapshot.size, bool)
    generic_reasons(snapshot), snapshot.adjacency
    for make in defaults(snapshot, none, none).values():
        make()


def between(pattern: sp.csr_array, first: Bools, second: Bools) -> sp.csr_array:
    """The adjacency of those pairs of a pattern that join `first` to `second`, either way round."""
    pairs = Pairs(*pattern.nonzero())
    kept = pairs[pairs.join(first, second)]
    return symmetric_adjacency(kept.u, kept.v, len(first))


def _pattern(u: Ints, v: Ints, size: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(u), np.float32), (u, v)), (size, size))


def retracted(snapshot: Snapshot) -> sp.csr_array:
    """Such a pair is no link, and no new idea either."""
    pairs = snapshot.corpus.retracted.between(-np.inf, snapshot.day)
    seen = pairs.source < snapshot.size
    return _pattern(pairs.source[seen], pairs.target[seen], snapshot.size)


def spellings(snapshot: Snapshot) -> sp.csr_array:
    """One's name is the other's name or synonym, but for case, hyphens, inversion or a plural.

    Two ids of one concept in the vocabulary count too.
    """
    frame = snapshot.corpus.concepts[: snapshot.size].with_row_index("number")
    spoken = folded(upright(pl.col("name")))

    def keyed(rows: pl.DataFrame, key: pl.Expr | pl.Series) -> pl.DataFrame:
        return rows.select("number", key=key).drop_nulls()

    def joined(words: pl.Expr) -> pl.Expr:
        # Spaces go only beside a letter: 1-11 and 11-1 differ.
        lower = words.str.to_lowercase().str.strip_chars()
        return lower.str.replace_all(r" (\pL)", "$1").str.replace_all(r"(\pL) ", "$1")

    own = pl.concat(
        keyed(frame, key)
        for key in (joined(spoken), spelling_key(frame["name"]), pl.col("vocabulary_id"))
    ).unique()
    own = own.filter(pl.len().over("key") <= _MOST_SPELLINGS)
    synonyms = frame.select("number", name="synonyms").explode("name")
    others = [keyed(frame, joined(other_number(spoken))), keyed(synonyms, joined(spoken))]
    pairs = own.join(pl.concat([own, *others]), on="key")
    return _pattern(pairs["number"].to_numpy(), pairs["number_right"].to_numpy(), snapshot.size)


def ancestors(snapshot: Snapshot) -> sp.csr_array:
    """By the vocabulary; or by name, as Glaucoma is part of Open-Angle Glaucoma."""
    names = snapshot.corpus.concepts[: snapshot.size].select(folded(pl.col("name"))).to_series()
    words = names.str.to_lowercase().str.extract_all(r"\S+").list.unique().to_list()
    holders = defaultdict(set)
    for concept, name in enumerate(words):
        for word in name:
            holders[word].add(concept)
    pairs = [
        (concept, other)
        for concept in names.str.contains(r"\pL{3}").arg_true()
        for other in set.intersection(*sorted((holders[word] for word in words[concept]), key=len))
        if len(words[other]) > len(words[concept])
    ]
    part, whole = np.array(pairs, np.int32).reshape(-1, 2).T
    by_name = _pattern(part, whole, snapshot.size)
    return snapshot.corpus.ancestry[: snapshot.size, : snapshot.size] + by_name


def implied(snapshot: Snapshot) -> sp.csr_array:
    """A relation holds of broader concepts too: a disease with generalised hypotonia has hypotonia.

    A shared paper asserts nothing, and so implies nothing.
    """
    if snapshot.corpus.links_from != "relations":
        return sp.csr_array(snapshot.adjacency.shape)
    return snapshot.adjacency @ snapshot.corpus.ancestry[: snapshot.size, : snapshot.size]


def named_together(snapshot: Snapshot, first: Bools, second: Bools) -> sp.csr_array:
    """Both are named, by any synonym, in one paper's title and abstract.

    A text that lists hundreds of concepts says nothing of their pairs, which could fill the memory.
    """
    whole = snapshot.memo.get(("named", None), lambda: snapshot.corpus.named)
    papers = count_until(snapshot.corpus.paper_day, snapshot.day)
    in_first = np.pad(first, (0, whole.shape[1] - len(first))).astype(np.float32)
    named = whole[np.flatnonzero((whole @ in_first)[:papers])][:, : snapshot.size]
    named = named[np.diff(named.indptr) <= MAX_CONCEPTS]
    one, other = (named @ sp.diags_array(end, dtype=np.float32) for end in (first, second))
    return sp.csr_array(one.T @ other)
