"""`links explain`: the evidence for any one pair."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError, check_range
from foregraph.links.data.calendar import YEAR
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import DateLike, Memo, Snapshot, linked_corpus, parse_as_of
from foregraph.links.evaluation.evidence import Evidence, EvidenceFinder, Support, evidence_table
from foregraph.report.page import render
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.dates import day_number
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart


@dataclass(kw_only=True, repr=False)
class Explanation(Result):
    """`table` has a row for each paper on each side of each bridge."""

    table_file = "evidence.csv"
    files = (table_file, REPORT_FILE)
    evidence: Evidence

    def headline(self) -> str:
        pair = self.evidence
        state = f"have been linked since {pair.direct.since}" if pair.direct else "are not linked"
        names = f"{pair.source_name} and {pair.target_name}"
        return f"{names} {state}; they share {pair.shared:,} neighbours."

    def summary(self) -> str:
        pair = self.evidence
        lines = [self.headline()]
        if pair.direct:
            lines += _support_lines("together", pair.direct)
        for bridge in pair.bridges:
            lines += ["", f"{bridge.name} ({bridge.share:.0%} of the walk between them)"]
            lines += _support_lines(f"with {pair.source_name}", bridge.to_source)
            lines += _support_lines(f"with {pair.target_name}", bridge.to_target)
        return "\n".join(lines)

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import bridge_shares

        return bridge_shares(self.evidence)

    def report(self) -> str:
        return render("links/report/templates/explanation.html", result=self, run=self.run)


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
    as_of: DateLike | None = None,
    bridges: int = 5,
    papers: int = 3,
    links_from: str | None = None,
    options: TableOptions | None = None,
) -> Explanation:
    """The bridges between two concepts, given by name or id, with their latest papers."""
    check_range("bridges", bridges, 1)
    check_range("papers", papers, 1)
    run = RunRecord("links explain", settings={"source": source, "target": target, "as_of": as_of})
    with run.stage("Finding the bridges"):
        corpus, until = read_corpus(data, options), parse_as_of(as_of, options)
        dated = linked_corpus(corpus, links_from, until)
        concepts = Concepts(
            Snapshot(
                dated,
                day_number(until)
                if until
                else int(dated.records.day.max(initial=dated.concept_day[-1])),
                YEAR,
                Memo(),
            )
        )
        ends = concepts.find(str(source)), concepts.find(str(target))
        if ends[0] == ends[1]:
            raise InputError(
                f"{source!r} and {target!r} are the same concept. Name two different ones."
            )
        evidence = EvidenceFinder(concepts)(*ends, bridges, papers)
    run.inputs = corpus.checksums
    return Explanation(table=evidence_table([evidence]), run=run, evidence=evidence)
