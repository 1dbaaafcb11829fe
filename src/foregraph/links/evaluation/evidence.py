"""Why two concepts may link: the concepts that bridge them, and the papers behind each side."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal
from foregraph.links.data.calendar import iso
from foregraph.links.data.concepts import Concepts
from foregraph.links.ranking.sampling import decayed, record_weights


@dataclass(frozen=True)
class Paper:
    """A record behind a link. One from an edge table has only a date."""

    id: str | None
    date: str
    title: str | None


@dataclass(frozen=True)
class Support:
    """The records that link two concepts: how many, since when, and the latest few."""

    records: int
    since: str
    papers: list[Paper]


@dataclass(frozen=True)
class Bridge:
    id: str
    name: str
    share: float  # of the two-step walk between the pair
    to_source: Support
    to_target: Support


@dataclass(frozen=True)
class Evidence:
    """`direct` is set only for a pair that is already linked."""

    source: str
    target: str
    source_name: str
    target_name: str
    shared: int
    bridges: list[Bridge]
    direct: Support | None


class EvidenceFinder:
    """Bridges are ranked by their part in the walk Σ_w C[u, w] C[w, v] / Σ C[w, ·].

    C holds co-occurrences, with recent ones counting for more. Generic bridges come last.
    """

    def __init__(self, concepts: Concepts) -> None:
        self._concepts, self._corpus = concepts, concepts.snapshot.corpus
        self._members, weights, ages = record_weights(concepts.snapshot)
        self._weights = weights * decayed(ages, 3)
        self._records = self._members.T.tocsr()
        self._through = reciprocal(
            self._records @ (self._weights * (np.diff(self._members.indptr) - 1))
        )

    def _records_of(self, concept: int) -> Ints:
        found: Ints = self._records.indices[
            self._records.indptr[concept] : self._records.indptr[concept + 1]
        ]
        return found

    def _cooccurrences(self, concept: int) -> Floats:
        records = self._records_of(concept)
        counts: Floats = self._weights[records] @ self._members[records]
        counts[concept] = 0
        return counts

    def _paper(self, record: int) -> Paper:
        records, papers = self._corpus.records, self._corpus.papers
        date = iso(records.day[record])[: (4, 7, 10)[records.precision[record]]]
        row = int(records.paper[record])
        return (
            Paper(papers["id"][row], date, papers["title"][row])
            if row >= 0
            else Paper(None, date, None)
        )

    def support(self, first: int, second: int, papers: int) -> Support | None:
        shared = np.intersect1d(
            self._records_of(first), self._records_of(second), assume_unique=True
        )
        if not len(shared):
            return None
        latest = dict.fromkeys(self._paper(record) for record in shared[::-1][:papers])
        return Support(len(shared), self._paper(shared[0]).date, list(latest))

    def __call__(self, source: int, target: int, bridges: int = 5, papers: int = 3) -> Evidence:
        ids, names = self._concepts.frame["id"], self._concepts.frame["name"]
        walk = self._cooccurrences(source) * self._cooccurrences(target) * self._through
        shared = np.flatnonzero(walk)
        found = []
        for bridge in shared[np.lexsort((-walk[shared], self._concepts.generic[shared]))][
            :bridges
        ].tolist():
            to_source, to_target = (
                self.support(source, bridge, papers),
                self.support(bridge, target, papers),
            )
            assert to_source and to_target  # noqa: PT018 - a bridge has both sides by definition
            found.append(
                Bridge(
                    ids[bridge],
                    names[bridge],
                    float(walk[bridge] / walk.sum()),
                    to_source,
                    to_target,
                )
            )
        direct = self.support(source, target, papers)
        return Evidence(
            ids[source], ids[target], names[source], names[target], len(shared), found, direct
        )


def evidence_table(evidence: list[Evidence]) -> pl.DataFrame:
    """A row for each paper on each side of each bridge."""
    text = ["source", "target", "bridge", "bridge_name", "side", "paper", "date", "title"]
    rows = [
        (
            pair.source,
            pair.target,
            bridge.id,
            bridge.name,
            side,
            paper.id,
            paper.date,
            paper.title,
            support.records,
            bridge.share,
        )
        for pair in evidence
        for bridge in pair.bridges
        for side, support in (("source", bridge.to_source), ("target", bridge.to_target))
        for paper in support.papers
    ]
    schema = [
        *((name, pl.String) for name in text),
        ("side_records", pl.Int64),
        ("bridge_share", pl.Float64),
    ]
    return pl.DataFrame(rows, schema, orient="row").with_columns(
        pl.col("bridge_share").round_sig_figs(3)
    )


def with_bridges(table: pl.DataFrame, evidence: list[Evidence]) -> pl.DataFrame:
    names = ["; ".join(bridge.name for bridge in pair.bridges) or None for pair in evidence]
    return table.with_columns(
        bridges=pl.Series(names, dtype=pl.String).extend_constant(None, len(table) - len(names))
    )
