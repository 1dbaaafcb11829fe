"""`links explain`: the evidence for any one pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from foregraph.arguments import as_list
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError, check_range
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import DateLike, Snapshot, linked_corpus, parse_as_of
from foregraph.links.data.memo import Memo
from foregraph.links.data.saved import SavedForecast
from foregraph.links.evaluation.bridges import EvidenceFinder, latest_snapshot
from foregraph.links.evaluation.evidence import Evidence, Support, evidence_table
from foregraph.links.report.network import NETWORK_FILE, network
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    import networkx as nx

    from foregraph.report.charts import Chart


@dataclass(kw_only=True, repr=False)
class Explanation(Result):
    """`table` has a row for each paper on each side of each bridge."""

    table_file = "evidence.csv"
    files = (table_file, NETWORK_FILE, REPORT_FILE)
    evidence: Evidence
    notes: list[str]

    def headline(self) -> str:
        pair = self.evidence
        state = f"have been linked since {pair.direct.since}" if pair.direct else "are not linked"
        names = f"{pair.source_name} and {pair.target_name}"
        return f"{names} {state}; they share {pair.shared:,} neighbours."

    def summary(self) -> str:
        pair = self.evidence
        lines = [self.headline(), *self.notes]
        if pair.direct:
            lines += _support_lines("together", pair.direct)
        for bridge in pair.bridges:
            lines += ["", f"{bridge.name} ({bridge.share:.0%} of the walk between them)"]
            through = f"through {bridge.via.name}, which is " if bridge.via else ""
            lines += _support_lines(f"{through}with {pair.source_name}", bridge.to_source)
            lines += _support_lines(f"with {pair.target_name}", bridge.to_target)
        return "\n".join(lines)

    def to_networkx(self) -> "nx.Graph[str]":
        """The pair and its bridges, as in network.graphml."""
        return network([self.evidence]).to_networkx()

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import bridge_shares

        return bridge_shares(self.evidence)

    def report(self) -> str:
        from foregraph.links.report.pages import explanation_page

        return explanation_page(self.run, self.caption, self.headline(), self.evidence, self.notes)

    def write_extras(self, folder: Path) -> None:
        network([self.evidence]).write(folder)


def _support_lines(label: str, support: Support) -> list[str]:
    papers = (
        "  ".join(filter(None, (paper.id, paper.date, paper.title))) for paper in support.papers
    )
    return [
        f"  {label}: {support.records:,} since {support.since}",
        *(f"    {paper}" for paper in papers),
    ]


def explain(
    data: Corpus | TableSource,
    source: str,
    target: str,
    *,
    types: str | Sequence[str] = (),
    as_of: DateLike | None = None,
    bridges: int = 5,
    papers: int = 3,
    links_from: str | None = None,
    options: TableOptions | None = None,
) -> Explanation:
    """The bridges between two concepts, given by id, name or synonym, with their latest papers.

    Args:
        data: a corpus, its folder or an edge table; or a saved forecast's folder, which is quicker.
        types: show only bridges of these types.
    """
    check_range("bridges", bridges, 1)
    check_range("papers", papers, 1)
    types = as_list(types)
    settings = {"source": source, "target": target, "types": types, "as_of": as_of}
    run = RunRecord("links explain", settings=settings)
    with run.stage("Finding the bridges"):
        snapshot, run.inputs, notes = _read(data, as_of, links_from, options)
        dated = snapshot.corpus
        concepts = Concepts(snapshot)
        first, second = concepts.find([str(source), str(target)]).tolist()
        if first == second:
            raise InputError(
                f"{source!r} and {target!r} are the same concept. Name two different ones."
            )
        allowed = np.any([dated.of_type(name) for name in types], axis=0) if types else None
        (evidence,) = EvidenceFinder(snapshot, allowed)([(first, second)], bridges, papers)
    notes += concepts.notes()
    if types and not evidence.bridges:
        notes.append(f"No bridge has the type {' or '.join(types)}.")
    return Explanation(table=evidence_table([evidence]), run=run, evidence=evidence, notes=notes)


def _read(
    data: Corpus | TableSource,
    as_of: DateLike | None,
    links_from: str | None,
    options: TableOptions | None,
) -> tuple[Snapshot, dict[str, str], list[str]]:
    """The snapshot, the checksums of its files, and any note on where it came from."""
    saved = SavedForecast.as_input(data, as_of, options, links_from=links_from)
    until = parse_as_of(saved.source.as_of if saved else as_of, options)
    if saved and (cache := saved.cache):
        snapshot = latest_snapshot(cache.history.corpus, cache.history.memo, until)
        return snapshot, cache.checksums, [saved.note(is_cached=True)]
    corpus = saved.source.read() if saved else read_corpus(data, options)
    dated = linked_corpus(corpus, saved.settings["links_from"] if saved else links_from, until)
    notes = [saved.note(is_cached=False)] if saved else []
    return latest_snapshot(dated, Memo(), until), corpus.checksums, notes
