"""Why two concepts may link: the concepts that bridge them, and the papers behind each side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.links.data.calendar import iso
from foregraph.links.data.generic import generic_reasons, subjects
from foregraph.links.data.history import Snapshot
from foregraph.links.ranking.sampling import decayed, record_weights

_TRIED_A_BRIDGE = 6  # candidates, for each bridge that is wanted
_BRIDGES_A_PAPER = 2
# A hub's neighbours or records may take a megabyte, so only the latest are kept.
_CACHED = 256


@dataclass(frozen=True)
class Paper:
    """A record behind a link. One from an edge table has only a date."""

    id: str | None
    date: str
    title: str | None
    url: str | None = None


@dataclass(frozen=True)
class Support:
    """The records that link two concepts: how many, since when, and a few of them."""

    records: int
    since: str
    papers: list[Paper]


@dataclass(frozen=True)
class Concept:
    id: str
    name: str
    type: str | None


@dataclass(frozen=True)
class Bridge(Concept):
    """A concept that is linked to the target, and to the source directly or else through `via`.

    Attributes:
        share: its part of the walk between the pair.
        to_source: the records that join the source to it, or to `via`.
    """

    share: float
    to_source: Support
    to_target: Support
    via: Concept | None = None


@dataclass(frozen=True)
class Evidence:
    """`direct` is set only for a pair that is already linked."""

    source: str
    target: str
    source_name: str
    target_name: str
    source_type: str | None
    target_type: str | None
    shared: int
    bridges: list[Bridge]
    direct: Support | None


def _common(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Where two sorted arrays hold the same values, in time that follows the shorter."""
    if len(first) > len(second):
        return _common(second, first)[::-1]
    places = np.searchsorted(second[:-1], first)
    found = np.flatnonzero(second[places] == first)
    return found, places[found]


def _paper_urls(papers: pl.DataFrame) -> pl.Series:
    """PubMed's page for a PMID, or else the DOI's. Ids that merely count the rows are no PMIDs."""
    ids = papers["id"]
    is_number = ids.str.contains(r"^[1-9][0-9]{0,7}$")
    highest = int(ids.filter(is_number).cast(pl.Int64).to_numpy().max(initial=0))
    is_pmid = is_number & (highest > max(100_000, 2 * len(ids)) or len(ids) > 1_000_000)
    doi = pl.coalesce(pl.col("^doi$"), "id").str.extract(r"^(?:\S*doi\S*?[:/])?(10\.\d{4,}/\S+)$")
    escaped = doi.str.replace_many(list('%#?<>"'), [f"%{ord(mark):X}" for mark in '%#?<>"'])
    url = pl.when(is_pmid).then("https://pubmed.ncbi.nlm.nih.gov/" + pl.col("id") + "/")
    return papers.select(url.otherwise("https://doi.org/" + escaped)).to_series()


class EvidenceFinder:
    """A bridge w scores C[u, w] C[w, v] / Σ C[w, ·] times its inverse document frequency.

    C holds co-occurrences, with recent ones counting for more. Generic concepts and the corpus's
    own subject serve only where nothing else does. A pair with no shared neighbour, such as a drug
    and a disease in a two-sided graph, gets bridges of two concepts.

    Args:
        allowed: the concepts that may be bridges; by default all.
    """

    def __init__(self, snapshot: Snapshot, allowed: Bools | None = None) -> None:
        self._snapshot, self._corpus = snapshot, snapshot.corpus
        self._allowed = np.ones(snapshot.size, bool) if allowed is None else allowed
        self._members, weights, ages = record_weights(snapshot)
        self._weights = weights * decayed(ages, 3)
        self._records = self._members.T.tocsr()
        strength = self._records @ (self._weights * (np.diff(self._members.indptr) - 1))
        rarity = np.log1p(len(weights) / np.maximum(np.diff(self._records.indptr), 1))
        self._through = reciprocal(strength) * rarity
        self._is_vague = generic_reasons(snapshot).is_not_null().to_numpy() | subjects(snapshot)
        self._urls = _paper_urls(
            self._corpus.papers.head(len(snapshot.ages(self._corpus.paper_day)))
        )
        self._concept, self._paper = cache(self._read_concept), cache(self._read_paper)
        self._neighbours = lru_cache(_CACHED)(self._cooccurrences)
        self._together = lru_cache(16 * _CACHED)(self.records_together)

    def _records_of(self, concept: int) -> Ints:
        starts = self._records.indptr
        found: Ints = self._records.indices[starts[concept] : starts[concept + 1]]
        return found

    def records_together(self, first: int, second: int) -> Ints:
        """Oldest first."""
        records = self._records_of(first)
        return records[_common(records, self._records_of(second))[0]]

    def _cooccurrences(self, concept: int) -> tuple[Ints, Floats]:
        records = self._records_of(concept)
        counts = self._weights[records] @ self._members[records]
        counts[concept] = 0
        neighbours = np.flatnonzero(counts)
        return neighbours, counts[neighbours]

    def _read_concept(self, concept: int) -> tuple[str, str, str | None]:
        concepts = self._corpus.concepts
        return concepts["id"][concept], concepts["name"][concept], concepts["type"][concept]

    def _read_paper(self, record: int) -> Paper:
        records, papers = self._corpus.records, self._corpus.papers
        date = iso(records.day[record])[: (4, 7, 10)[records.precision[record]]]
        if not 0 <= (row := int(records.paper[record])) < len(self._urls):
            return Paper(None, date, None)
        return Paper(papers["id"][row], date, papers["title"][row], self._urls[row])

    def support(self, records: Ints, shown: Sequence[int]) -> Support:
        papers = dict.fromkeys(map(self._paper, shown))
        return Support(len(records), self._paper(int(records[0])).date, list(papers))

    def __call__(self, source: int, target: int, bridges: int = 5, papers: int = 3) -> Evidence:
        (near, to_source), (far, to_target) = self._neighbours(source), self._neighbours(target)
        here, there = _common(near, far)
        shared = via = last = near[here]
        walk = to_source[here] * to_target[there] * self._through[shared]
        if not len(shared):
            via, last, walk = self._three_steps(near[near != target], far[far != source])
        is_vague = self._is_vague[last] | self._is_vague[via]
        order = np.argsort(-walk, kind="stable")
        order = order[self._allowed[last[order]]]
        order = order if is_vague[order].all() else order[~is_vague[order]]
        order = order[: _TRIED_A_BRIDGE * bridges]
        paths = zip(
            via[order].tolist(), last[order].tolist(), walk[order] / walk.sum(), strict=True
        )
        found = self._varied(source, target, list(paths), bridges, papers)
        both = self._together(source, target)
        direct = self.support(both, both[: -papers - 1 : -1].tolist()) if len(both) else None
        (u, u_name, u_type), (v, v_name, v_type) = self._concept(source), self._concept(target)
        return Evidence(u, v, u_name, v_name, u_type, v_type, len(shared), found, direct)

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
    ) -> list[Bridge]:
        """Bridges that bring a new paper to both sides come first. No paper carries over two."""
        uses: Counter[int] = Counter()
        paper_of = self._corpus.records.paper
        chosen: dict[int, Bridge] = {}

        def used(record: int) -> int:
            return uses[paper_of[record]] if paper_of[record] >= 0 else 0

        for most in range(_BRIDGES_A_PAPER):
            for place, (via, bridge, share) in enumerate(paths):
                if len(chosen) == count:
                    break
                if place in chosen:
                    continue
                sides = self._together(source, via), self._together(bridge, target)
                latest = (records[: -papers * count - 1 : -1].tolist() for records in sides)
                shown = [sorted(records, key=used)[:papers] for records in latest]
                if all(used(records[0]) <= most for records in shown):
                    uses.update({paper_of[records[0]] for records in shown})
                    to_source, to_target = map(self.support, sides, shown)
                    step = None if via == bridge else Concept(*self._concept(via))
                    concept = self._concept(bridge)
                    chosen[place] = Bridge(*concept, float(share), to_source, to_target, step)
        return list(chosen.values())


def evidence_table(evidence: Sequence[Evidence]) -> pl.DataFrame:
    """A row for each paper on each side of each bridge."""
    text = ["source", "target", "bridge", "bridge_name", "side", "paper", "date", "title"]
    rows = [
        (
            *(pair.source, pair.target, bridge.id, bridge.name),
            *(side, paper.id, paper.date, paper.title, support.records, bridge.share),
            bridge.via and bridge.via.id,
        )
        for pair in evidence
        for bridge in pair.bridges
        for side, support in (("source", bridge.to_source), ("target", bridge.to_target))
        for paper in support.papers
    ]
    schema = [
        *((name, pl.String) for name in text),
        *(("side_records", pl.Int64), ("bridge_share", pl.Float64), ("via", pl.String)),
    ]
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        pl.col("bridge_share").round_sig_figs(3)
    )


def with_bridges(table: pl.DataFrame, evidence: Sequence[Evidence]) -> pl.DataFrame:
    names = ["; ".join(bridge.name for bridge in pair.bridges) or None for pair in evidence]
    return table.with_columns(
        bridges=pl.Series(names, dtype=pl.String).extend_constant(None, len(table) - len(names))
    )
