"""Why two concepts may link: the concepts that bridge them, and the papers behind each side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl


class Paper(NamedTuple):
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
