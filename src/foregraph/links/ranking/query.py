"""The question that a forecast answers, and the pairs that it may therefore list."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Bools, Ints
from foregraph.corpus.features.dated import Edges
from foregraph.errors import InputError, check_choice, check_range
from foregraph.graph.adjacency import has_entries, simple_adjacency, symmetric_adjacency
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.generic import CONTEXT, generic_reasons
from foregraph.links.data.history import Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking import filters
from foregraph.links.ranking.candidates import Candidates
from foregraph.tables.table import Table
from foregraph.wording import abridged

MAX_TOP = 5_000_000
_FEW_LINKS = 20  # one in so many
SORTS = ("probability", "lift")


@dataclass(frozen=True, kw_only=True)
class Query:
    """The question in the user's words, under the names of `forecast`'s arguments."""

    top: int = 1000
    about: Sequence[str] = ()
    about_under: Sequence[str] = ()
    partners: Sequence[str] = ()
    partners_under: Sequence[str] = ()
    types: Sequence[str] = ()
    exclude: Sequence[str] = ()
    skip_unknown: bool = False
    keep_generic: bool = False
    unfiltered: bool = False
    per_concept: int | None = None
    sort: str = "probability"

    def __post_init__(self) -> None:
        check_range("top", self.top, 1, MAX_TOP)
        check_range("per_concept", 1 if self.per_concept is None else self.per_concept, 1)
        check_choice("sort", self.sort, SORTS)
        if (self.partners or self.partners_under) and not self.has_focus:
            raise InputError("--partner chooses the partners of --about, so give that too.")
        if len(self.types) > 2 and not self.has_focus:
            raise InputError(
                f"A pair has two ends, so give at most two types; got {', '.join(self.types)}."
            )

    @property
    def has_focus(self) -> bool:
        return bool(self.about or self.about_under)


@dataclass(frozen=True)
class End:
    """The concepts that may stand at one end of a pair.

    Attributes:
        named: those asked for by name, which are never left out as generic.
        chosen: those asked for by a heading or a type; or all, if the end is open.
        label: the end in words, or None if it is open.
    """

    named: Bools
    chosen: Bools
    label: str | None = None

    def members(self, size: int) -> Bools:
        return (self.named | self.chosen)[:size]

    def generic(self, reasons: pl.Series) -> Bools:
        """Whoever asks for a branch such as Diagnostic Imaging does not count it as context."""
        chosen, is_context = self.chosen[: len(reasons)], reasons.eq_missing(CONTEXT).to_numpy()
        generic: Bools = chosen & reasons.is_not_null().to_numpy() & ~self.named[: len(reasons)]
        if self.label and 2 * is_context[chosen].sum() > chosen.sum():
            generic &= ~is_context
        return generic


@dataclass(frozen=True)
class Selection:
    """The pairs that may be listed from one snapshot, and what was left out to get them.

    Attributes:
        generic: the names of the concepts left out, by reason, the most linked first.
        left_out: how many unlinked pairs each filter removed, of those that the last one left.
    """

    candidates: Candidates
    generic: dict[str, list[str]]
    left_out: dict[str, int]


@dataclass(frozen=True)
class Scope:
    """A query in terms of the origin's concepts. An earlier snapshot's are a prefix of those."""

    query: Query
    first: End
    second: End
    known: Pairs
    notes: list[str]

    @property
    def question(self) -> str:
        first, second = self.first.label, self.second.label
        if self.query.has_focus:
            return f"Which {second or 'concepts'} will be linked to {first}?"
        if second:
            return f"Which {first} will be linked to which {second}?"
        return f"Which {first or 'concepts'} will be linked next{', and to what' * bool(first)}?"

    def select(self, snapshot: Snapshot, later: Edges | None = None) -> Selection:
        """Apply the filters, from what was known at the snapshot.

        Args:
            later: links that came too late for the fit, and are no more to be listed than others.
        """
        size, query, generic = snapshot.size, self.query, {}
        first, second = self.first.members(size), self.second.members(size)
        if not (query.keep_generic or query.unfiltered):
            reasons = generic_reasons(snapshot)
            hidden = self.first.generic(reasons), self.second.generic(reasons)
            first, second = first & ~hidden[0], second & ~hidden[1]
            generic = _names_by_reason(snapshot, reasons, hidden[0] | hidden[1])
        patterns = {} if query.unfiltered else filters.defaults(snapshot, first, second)
        if len(snapshot.corpus.retracted):
            patterns[filters.RETRACTED] = partial(filters.retracted, snapshot)
        if len(known := self.known[self.known.u < size]):
            patterns[filters.KNOWN] = partial(symmetric_adjacency, known.u, known.v, size)
        linked = _linked(snapshot, first, later)
        left_out, removed = {}, sp.csr_array(linked.shape, dtype=np.float32)
        for kind, pattern in patterns.items():
            if (pairs := filters.between(pattern(), first, second)).nnz:
                pairs.data = (~has_entries(linked, *pairs.tocoo().coords)).astype(np.float32)
                before, removed = removed.nnz, removed + pairs
                left_out[kind] = (removed.nnz - before) // 2
        linked = linked + removed if removed.nnz else linked
        counted = {kind: count for kind, count in left_out.items() if count}
        return Selection(Candidates(linked, first, second), generic, counted)


def _names_by_reason(snapshot: Snapshot, reasons: pl.Series, hidden: Bools) -> dict[str, list[str]]:
    order = np.argsort(-snapshot.degree, kind="stable")
    names = snapshot.corpus.concepts["name"].head(snapshot.size)
    rows = pl.DataFrame([reasons, names])[order[hidden[order]]]
    return dict(rows.group_by("reason", maintain_order=True).agg("name").iter_rows())


def _linked(snapshot: Snapshot, first: Bools, later: Edges | None) -> sp.csr_array:
    """The links among a snapshot's concepts; or just those of `first`, if they are few of them."""
    linked, size = snapshot.adjacency, snapshot.size
    if _FEW_LINKS * snapshot.degree[first].sum() < linked.nnz:
        rows = np.flatnonzero(first)
        row, other = linked[rows].tocoo().coords
        linked = symmetric_adjacency(rows[row], other, size)
    if later and (known := later.source < size).any():
        ends = later.source[known], later.target[known]
        is_asked = first[ends[0]] | first[ends[1]]
        linked = linked + simple_adjacency(ends[0][is_asked], ends[1][is_asked], size)
    return linked


def resolve(query: Query, concepts: Concepts, known: Table | None) -> Scope:
    """With a focus, types choose its partners. Otherwise each type chooses one end."""
    size = concepts.snapshot.size
    notes: list[str] = []
    anything = End(np.zeros(size, bool), np.ones(size, bool))
    if query.has_focus:
        first, second = _named_ends(query, concepts, notes)
        second = second if second.label else anything
        if query.types:
            typed = _typed(concepts, query.types)
            label = f"{typed.label} among {second.label}" if second.label else typed.label
            second = End(second.named & typed.chosen, second.chosen & typed.chosen, label)
        elif second.label:
            second = replace(second, label=f"of {second.label}")
    else:
        typed_ends = [_typed(concepts, [name]) for name in query.types]
        first, second = [*typed_ends, anything, anything][:2]
    if query.types:
        notes += _untyped(concepts)
    if query.exclude:
        kept = ~_mask(_excluded(query.exclude, concepts, notes), size)
        first, second = (End(e.named & kept, e.chosen & kept, e.label) for e in (first, second))
    pairs = Pairs.from_keys(np.empty(0, np.int64))
    return Scope(query, first, second, _known(known, concepts, notes) if known else pairs, notes)


def given_pairs(query: Query, table: Table, concepts: Concepts) -> tuple[Scope, tuple[Ints, Ints]]:
    """The pairs' ends, and a scope for their backtest: every source with every target.

    The pairs themselves cannot be tested, because they were chosen knowing which have linked.
    """
    source, target = concepts.find_columns(table, "source", "target")
    table.reject(pl.Series(source == target), "target", "a pair needs two different concepts.")
    masks = [_mask(end, concepts.snapshot.size) for end in (source, target)]
    ends = [End(mask, mask) for mask in masks]
    none = Pairs.from_keys(np.empty(0, np.int64))
    return Scope(replace(query, unfiltered=True), ends[0], ends[1], none, []), (source, target)


def _mask(numbers: Ints, size: int) -> Bools:
    return np.isin(np.arange(size), numbers)


def _typed(concepts: Concepts, types: Sequence[str]) -> End:
    size, corpus = concepts.snapshot.size, concepts.snapshot.corpus
    chosen = np.any([corpus.of_type(name)[:size] for name in types], axis=0)
    plurals = (
        f"{name.lower()}s" if name.isalpha() and name[-1] not in "sy" else f"{name} concepts"
        for name in types
    )
    return End(np.zeros(size, bool), chosen, " or ".join(plurals))


def _untyped(concepts: Concepts) -> list[str]:
    """A note on the topics that no type can choose, the most linked first."""
    order = np.argsort(-concepts.snapshot.degree, kind="stable")
    rows = concepts.frame.with_columns(generic_reasons(concepts.snapshot))[order]
    rows = rows.filter(pl.col("type").is_null(), pl.col("reason").is_null())
    if rows.is_empty():
        return []
    note = f"--type passes over {len(rows):,} concepts that have no type: "
    note += f"{abridged(rows['name'].to_list(), '; ', most=2)}."
    if rows["id"].str.contains(r"^(MESH:)?C(\d{6}|\d{9})$").any():
        note += " For MeSH's supplementary concepts, run: foregraph corpus vocabulary CORPUS mesh"
    return [note]


def _named_ends(query: Query, concepts: Concepts, notes: list[str]) -> list[End]:
    size, corpus = concepts.snapshot.size, concepts.snapshot.corpus
    texts = list(dict.fromkeys([*query.about, *query.partners]))
    if query.skip_unknown:
        texts = _found(pl.Series(texts, dtype=pl.String), concepts, notes, "the concepts asked for")
    number = dict(zip(texts, concepts.find(texts).tolist(), strict=True))
    ends = []
    for given, headings in (
        (query.about, query.about_under),
        (query.partners, query.partners_under),
    ):
        named = list(dict.fromkeys(number[text] for text in given if text in number))
        if given and not named and not headings:
            concepts.find(given)
        labels = [concepts.frame["name"][concept] for concept in named]
        labels = labels if len(labels) <= 3 else [f"the {len(labels):,} concepts listed"]
        chosen = np.zeros(size, bool)
        for heading in headings:
            if not (below := corpus.under(heading)[:size]).any():
                raise InputError(f"No concept of the corpus lies under {heading!r}.")
            chosen |= below
            labels.append(f"the concepts under {heading}")
        ends.append(End(_mask(np.array(named), size), chosen, " or ".join(labels) or None))
    return ends


def _found(texts: pl.Series, concepts: Concepts, notes: list[str], what: str) -> list[str]:
    """Those of the texts that match a concept. The others are noted."""
    is_found = texts.is_in(concepts.matches(texts)["text"].implode())
    if unknown := texts.filter(~is_found).to_list():
        notes.append(f"Of {what}, the corpus lacks {len(unknown):,}: {abridged(unknown, '; ')}.")
    return texts.filter(is_found).to_list()


def _excluded(names: Sequence[str], concepts: Concepts, notes: list[str]) -> Ints:
    """A name that several concepts share excludes them all."""
    found = _found(pl.Series(names), concepts, notes, "the concepts to exclude")
    numbers = concepts.matches(pl.Series(found, dtype=pl.String))["number"].unique()
    notes.append(f"Concepts excluded as asked: {len(numbers):,}.")
    return numbers.to_numpy()


def _known(table: Table, concepts: Concepts, notes: list[str]) -> Pairs:
    """A database of known pairs covers more than any corpus, so other concepts are no error."""
    rows = pl.DataFrame([table.text("source"), table.text("target")]).with_row_index()
    found = concepts.matches(pl.concat([rows["source"], rows["target"]]))
    for end in ("source", "target"):
        rows = rows.join(found.rename({"text": end, "number": f"{end}_number"}), on=end)
    if rows.is_empty():
        raise InputError(
            f"No row of {table.name} names two of the corpus's concepts. Give their names, or ids "
            f"such as {concepts.frame['id'][0]}."
        )
    if (matched := rows["index"].n_unique()) < len(table):
        notes.append(
            f"{matched:,} of the {len(table):,} known pairs are of this corpus's concepts."
        )
    return Pairs.of(rows["source_number"].to_numpy(), rows["target_number"].to_numpy())
