"""Finding the concepts that bridge a pair, and the records behind each side."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Bools, Floats, Ints
from foregraph.corpus.features.dated import DatedCorpus, count_until
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.compiled import kernel
from foregraph.links.data.calendar import YEAR
from foregraph.links.data.generic import generic_reasons, subjects
from foregraph.links.data.history import Snapshot
from foregraph.links.data.memo import Memo
from foregraph.links.data.titles import Titles
from foregraph.links.evaluation.evidence import Bridge, Concept, Evidence, Paper, Support
from foregraph.links.ranking.sampling import decayed, record_weights
from foregraph.tables.dates import day_number

_TRIED_A_BRIDGE = 6  # candidates, for each bridge that is wanted
_BRIDGES_A_PAPER = 2
_CACHED = 256  # concepts, since a hub's neighbours may take megabytes
_PMID = r"^[1-9][0-9]{0,7}$"


class _Neighbours(NamedTuple):
    """A concept's neighbours in order, with the weight, number and first of the shared records."""

    concepts: Ints
    weight: Floats
    records: Ints
    first: Ints


class _Side(NamedTuple):
    """A `Support`, in the numbers of records."""

    records: int
    first: int
    shown: list[int]


class _Path(NamedTuple):
    via: int
    bridge: int
    share: float
    to_source: _Side
    to_target: _Side


def _common(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Where two sorted arrays hold the same values, in time that follows the shorter."""
    if len(first) > len(second):
        return _common(second, first)[::-1]
    places = second[:-1].searchsorted(first)
    (found,) = (second[places] == first).nonzero()
    return found, places[found]


def _are_pmids(ids: pl.Series) -> bool:
    """Ids that merely count the rows are not."""
    highest = int(ids.filter(ids.str.contains(_PMID)).cast(pl.Int64).to_numpy().max(initial=0))
    return highest > max(100_000, 2 * len(ids)) or len(ids) > 1_000_000


def _url(are_pmids: bool) -> pl.Expr:
    """PubMed's page for a PMID, or else the DOI's."""
    doi = pl.coalesce(pl.col("^doi$"), "id").str.extract(r"^(?:\S*doi\S*?[:/])?(10\.\d{4,}/\S+)$")
    escaped = doi.str.replace_many(list('%#?<>"'), [f"%{ord(mark):X}" for mark in '%#?<>"'])
    is_pmid = pl.col("id").str.contains(_PMID) & are_pmids
    url = pl.when(is_pmid).then("https://pubmed.ncbi.nlm.nih.gov/" + pl.col("id") + "/")
    return url.otherwise("https://doi.org/" + escaped)


def _by_concept(members: sp.csr_array) -> tuple[Ints, Ints]:
    columns = members.tocsc()
    return columns.indptr, columns.indices


def _weights(snapshot: Snapshot) -> tuple[Floats, Floats, Bools, bool]:
    """Each record's weight and each bridge's; the vague concepts; and whether ids are PMIDs."""
    members, weights, ages = record_weights(snapshot)
    weights = weights * decayed(ages, 3)
    strength = members.T @ (weights * (np.diff(members.indptr) - 1))
    records = members.T @ np.ones(len(weights))
    through = reciprocal(strength) * np.log1p(len(weights) / np.maximum(records, 1))
    is_vague = generic_reasons(snapshot).is_not_null().to_numpy() | subjects(snapshot)
    ids = snapshot.corpus.papers["id"][: count_until(snapshot.corpus.paper_day, snapshot.day)]
    return weights, through, is_vague, _are_pmids(ids)


def latest_snapshot(corpus: DatedCorpus, memo: Memo, until: date | None) -> Snapshot:
    """An explanation needs no whole periods, and so takes every record."""
    last = max(int(corpus.records.day[-1]), int(corpus.concept_day[-1]))
    return Snapshot(corpus, day_number(until) if until else last, YEAR, memo)


class EvidenceFinder:
    """A bridge w scores C[u, w] C[w, v] / Σ C[w, ·] times its inverse document frequency.

    C holds co-occurrences, with recent ones counting for more. Generic concepts and the corpus's
    own subject serve only where nothing else does. A pair with no shared neighbour, such as a drug
    and a disease in a two-sided graph, gets bridges of two concepts.

    Args:
        allowed: the concepts that may be bridges; by default all.
    """

    def __init__(self, snapshot: Snapshot, allowed: Bools | None = None) -> None:
        self._snapshot, self._corpus, memo = snapshot, snapshot.corpus, snapshot.memo
        self._allowed = np.ones(snapshot.size, bool) if allowed is None else allowed
        members = self._corpus.records.concepts
        self._members, self._paper_of = (
            (members.indptr, members.indices),
            self._corpus.records.paper,
        )
        self._by_concept = memo.get(("records by concept", None), lambda: _by_concept(members))
        self._weights, self._through, self._is_vague, self._are_pmids = memo.get(
            ("bridge weights", snapshot.day, snapshot.step), lambda: _weights(snapshot)
        )
        self._titles = memo.get(("titles", None), lambda: Titles.of(snapshot.corpus.papers))
        self._records_of = lru_cache(16 * _CACHED)(self._find_records)
        self._neighbours = lru_cache(_CACHED)(self._find_neighbours)

    def __call__(
        self, pairs: Iterable[Sequence[int]], bridges: int = 5, papers: int = 3
    ) -> list[Evidence]:
        """For each (source, target)."""
        found = [(u, v, *self._paths(u, v, bridges, papers)) for u, v in pairs]
        every = [path for *_, paths, _ in found for path in paths]
        sides = [side for path in every for side in path[3:]]
        sides += [direct for *_, direct in found if direct]
        # Polars is quick only in bulk, so every paper and every name is read at once.
        support = dict(zip(map(id, sides), self._supports(sides), strict=True))
        numbers = list({number for row in (*found, *every) for number in row[:2]})
        rows = self._corpus.concepts["id", "name", "type"][numbers].rows()
        concept: dict[int, tuple[str, str, str | None]] = dict(zip(numbers, rows, strict=True))

        def bridge(path: _Path) -> Bridge:
            via = None if path.via == path.bridge else Concept(*concept[path.via])
            to_source, to_target = support[id(path.to_source)], support[id(path.to_target)]
            return Bridge(*concept[path.bridge], path.share, to_source, to_target, via)

        evidence = []
        for source, target, shared, paths, direct in found:
            (u, u_name, u_type), (v, v_name, v_type) = concept[source], concept[target]
            shown, link = list(map(bridge, paths)), support[id(direct)] if direct else None
            evidence.append(Evidence(u, v, u_name, v_name, u_type, v_type, shared, shown, link))
        return evidence

    def first_records(self, pairs: Iterable[Sequence[int]], papers: int) -> list[Support]:
        """For pairs that are linked: their support, with its oldest papers."""
        sides = []
        for u, v in pairs:
            records = self._records_of(u)
            both = records[_common(records, self._records_of(v))[0]]
            sides.append(_Side(len(both), int(both[0]), both[:papers].tolist()))
        return self._supports(sides)

    def _find_records(self, concept: int) -> Ints:
        starts, records = self._by_concept
        found = records[starts[concept] : starts[concept + 1]]
        return found[: found.searchsorted(found.dtype.type(len(self._weights)))]

    def _find_neighbours(self, concept: int) -> _Neighbours:
        weight = np.zeros(len(self._through), np.float32)
        count, first = np.zeros((2, len(weight)), np.int32)
        _tally(self._records_of(concept), *self._members, self._weights, weight, count, first)
        count[concept] = 0
        (found,) = (count > 0).nonzero()
        return _Neighbours(found, weight[found], count[found], first[found])

    def _side(self, end: int, other: int, most: int) -> _Side | None:
        """The latest records that join two concepts, if any do."""
        near = self._neighbours(end)
        place = near.concepts.searchsorted(other)
        if place == len(near.concepts) or near.concepts[place] != other:
            return None
        count = int(near.records[place])
        ours, theirs = self._records_of(end), self._records_of(other)
        records, sought = (ours, other) if len(ours) < len(theirs) else (theirs, end)
        latest = _latest(records, *self._members, sought, min(count, most))
        return _Side(count, int(near.first[place]), latest.tolist())

    def _paths(
        self, source: int, target: int, bridges: int, papers: int
    ) -> tuple[int, list[_Path], _Side | None]:
        """The number of shared neighbours, the bridges to show, and any link between the two."""
        (near, to_source, *_), (far, to_target, *_) = map(self._neighbours, (source, target))
        here, there = _common(near, far)
        shared = via = last = near[here]
        walk: Floats = to_source[here] * to_target[there] * self._through[shared]
        if not len(shared):
            via, last, walk = self._three_steps(near[near != target], far[far != source])
        is_vague = self._is_vague[last] | self._is_vague[via]
        (order,) = self._allowed[last].nonzero()
        order = order if is_vague[order].all() else order[~is_vague[order]]
        if len(order) > (tried := _TRIED_A_BRIDGE * bridges):
            order = order[walk[order] >= np.partition(walk[order], -tried)[-tried]]
        order = order[(-walk[order]).argsort(kind="stable")[:tried]]
        columns = via[order].tolist(), last[order].tolist(), (walk[order] / walk.sum()).tolist()
        paths = self._varied(source, target, list(zip(*columns, strict=True)), bridges, papers)
        return len(shared), paths, self._side(source, target, papers)

    def _three_steps(self, near: Ints, far: Ints) -> tuple[Ints, Ints, Floats]:
        """Each neighbour of the target that two steps reach, its best first step, and its walk."""
        degree, steps = self._snapshot.degree, self._snapshot.adjacency[near][:, far].tocoo()
        first, second = near[steps.row], far[steps.col]
        weights = 1 / np.sqrt(degree[first] * degree[second])
        order = np.lexsort((-weights, self._is_vague[first], second))
        last, best, groups = np.unique(second[order], return_index=True, return_inverse=True)
        return first[order][best], last, np.bincount(groups, weights[order]).astype(float)

    def _varied(
        self, source: int, target: int, paths: list[tuple[int, int, float]], count: int, papers: int
    ) -> list[_Path]:
        """Bridges that bring a new paper to both sides come first. No paper carries over two."""
        uses: dict[int, int] = {}
        chosen: dict[int, _Path] = {}
        paper_of = self._paper_of.item

        def used(record: int) -> int:
            return uses.get(paper_of(record), 0)

        def freshest(end: int, other: int, most: int) -> _Side | None:
            side = self._side(end, other, papers * count)
            if side is None or used((shown := sorted(side.shown, key=used))[0]) > most:
                return None
            return _Side(side.records, side.first, shown[:papers])

        for most in range(_BRIDGES_A_PAPER):
            for place, (via, bridge, share) in enumerate(paths):
                if len(chosen) == count:
                    break
                if place in chosen or not (near := freshest(source, via, most)):
                    continue
                if far := freshest(target, bridge, most):
                    for paper in {paper_of(near.shown[0]), paper_of(far.shown[0])} - {-1}:
                        uses[paper] = uses.get(paper, 0) + 1
                    chosen[place] = _Path(via, bridge, share, near, far)
        return list(chosen.values())

    def _supports(self, sides: Sequence[_Side]) -> list[Support]:
        records = np.array(list({n for side in sides for n in (side.first, *side.shown)}), int)
        paper = dict(zip(records.tolist(), self._papers(records), strict=True))
        return [
            Support(count, paper[first].date, list(dict.fromkeys(paper[n] for n in shown)))
            for count, first, shown in sides
        ]

    def _papers(self, numbers: Ints) -> Iterable[Paper]:
        """Those of some records. A relation may be older than its paper, which is then unknown."""
        records, corpus = self._corpus.records, self._corpus
        rows, known = records.paper[numbers], count_until(corpus.paper_day, self._snapshot.day)
        papers = self._titles[np.where(rows < known, rows, -1)]
        days = pl.Series(records.day[numbers]).cast(pl.Date).cast(pl.String)
        dates = days.str.head(pl.Series(np.array([4, 7, 10])[records.precision[numbers]]))
        cells = papers.select("id", date=dates, title="title", url=_url(self._are_pmids))
        return map(Paper._make, cells.rows())


@kernel
def _tally(
    records: Ints, starts: Ints, members: Ints, weights: Floats,
    weight: Floats, count: Ints, first: Ints,
) -> None:  # fmt: skip
    """For each concept: the weight, the number and the first of these records that have it."""
    for record in records:
        for concept in members[starts[record] : starts[record + 1]]:
            first[concept] = first[concept] if count[concept] else record
            weight[concept] += weights[record]
            count[concept] += 1


@kernel
def _latest(records: Ints, starts: Ints, members: Ints, concept: int, count: int) -> Ints:
    """The last `count` of these records that have a concept, latest first. There are so many."""
    found, place = np.empty(count, np.int64), 0
    for record in records[::-1]:
        for member in members[starts[record] : starts[record + 1]]:
            if member == concept:
                found[place], place = record, place + 1
                if place == count:
                    return found
    return found[:place]
