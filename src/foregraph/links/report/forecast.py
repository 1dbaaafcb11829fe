"""A forecast's table, and what a reader needs to judge it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.features.dated import count_until
from foregraph.learn.model_file import MODEL_FILE
from foregraph.links.data.calendar import iso
from foregraph.links.data.history import History
from foregraph.links.evaluation.backtest import Backtest
from foregraph.links.evaluation.evidence import Evidence, evidence_table
from foregraph.links.models.base import LinkModel
from foregraph.links.ranking.rate import Rate
from foregraph.links.ranking.survival import Ranking
from foregraph.report.page import render
from foregraph.report.result import REPORT_FILE, Result
from foregraph.tables.dates import day_date
from foregraph.tables.write import ID_COLUMNS, write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart


@dataclass(kw_only=True, repr=False)
class Forecast(Result):
    """`table` is links.csv.

    Attributes:
        horizons: each horizon as typed, with its length in the history's steps.
        ranking: None when the pairs were given.
        evidence: for the table's leading rows.
        generic: the names of the concepts left out as too generic.
        backtest: made when the model was fitted; None if none was made on these data.
    """

    table_file = "links.csv"
    files = (table_file, "evidence.csv", MODEL_FILE, REPORT_FILE)
    model: LinkModel
    is_reused: bool
    corpus: Corpus
    history: History
    horizons: dict[str, float]
    rate: Rate
    ranking: Ranking | None
    evidence: list[Evidence]
    generic: list[str]
    backtest: Backtest | None

    @property
    def origin(self) -> str:
        """The day from which the horizons count."""
        return iso(self.history.origin)

    def counts(self) -> dict[str, int]:
        snapshot, corpus = self.history.present, self.history.corpus
        counts = (
            {"papers": count_until(corpus.paper_day, snapshot.day)} if len(corpus.papers) else {}
        )
        return counts | {
            "concepts": snapshot.size,
            "links": len(snapshot.links),
            "unlinked pairs": snapshot.unlinked_pairs,
        }

    def notes(self) -> list[str]:
        """What was dropped, moved or assumed on the way to the table."""
        notes = [*self.history.all_notes(), *self.model.state.get("notes", [])]
        if self.is_reused:
            notes.append(
                f"The model was fitted earlier, on data up to {iso(self.model.state['origin'])}."
            )
        if self.ranking and self.ranking.loses_much:
            notes.append(
                f"About {self.ranking.missed:,.0f} pairs that belong on the list were not among "
                f"the {self.ranking.shortlisted:,} scored in full. --set shortlisted=N scores more."
            )
        if "linked_since" in self.table.columns:
            notes.append(
                f"{self.table['linked_since'].count():,} of the pairs are already linked, and have "
                "no probability."
            )
        if self.table.is_empty():
            notes.append("No unlinked pair meets the conditions given.")
        return notes

    def without_backtest(self) -> str:
        if self.is_reused:
            return "No backtest: the saved model was not tested on these data."
        if not self.run.settings["backtest"]:
            return "No backtest was asked for."
        return "No backtest: the history is too short for one, or holds too few new links."

    def rate_summary(self) -> str:
        horizon, steps = next(iter(self.horizons.items()))
        low, expected, high = self.rate.within(steps)
        return (
            f"About {expected:,.0f} new links are expected within {horizon} (80% interval "
            f"{low:,.0f} to {high:,.0f}); every probability rises or falls with that number."
        )

    def facts(self) -> dict[str, Any]:
        """The summary in run.json."""
        return {
            "origin": self.origin,
            "step": self.history.step.label(),
            **self.counts(),
            "dropped": self.history.corpus.dropped,
            "generic": self.generic,
            "expected_new_links": {
                horizon: dict(
                    zip(("low", "expected", "high"), self.rate.within(steps), strict=True)
                )
                for horizon, steps in self.horizons.items()
            },
            "shortlist": self.ranking
            and {
                "scored": self.ranking.shortlisted,
                "estimated_missed": round(self.ranking.missed),
            },
            "backtest": self.backtest
            and {k: v for k, v in self.backtest.to_plain().items() if k != "curves"},
            "notes": self.notes(),
        }

    def summary(self) -> str:
        counted = ", ".join(f"{count:,} {name}" for name, count in self.counts().items())
        tested = self.backtest.summary() if self.backtest else self.without_backtest()
        lines = [
            f"{counted}. Forecast by {self.model.name} from {self.origin}.",
            self.caption,
            *self.notes(),
        ]
        return "\n".join(filter(None, [*lines, self.rate_summary(), tested]))

    def check_novelty(self) -> None:
        """Count PubMed's records outside the corpus, up to the origin, for each leading pair."""
        from foregraph.corpus.services.novelty import count_elsewhere

        with self.run.stage("Asking PubMed"):
            counts = count_elsewhere(
                self.corpus, self.table.head(len(self.evidence)), day_date(self.history.origin)
            )
        self.table = self.table.with_columns(
            pubmed_elsewhere=counts.extend_constant(None, len(self.table) - len(counts))
        )

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import leading_links

        return leading_links(self.table.head(20), f"p_{next(iter(self.horizons))}")

    def report(self) -> str:
        from foregraph.links.report import charts

        return render(
            "links/report/templates/forecast.html", result=self, run=self.run, charts=charts
        )

    def write_extras(self, folder: Path) -> None:
        write_csv(self.evidence_table, folder / "evidence.csv", ids=[*ID_COLUMNS, "bridge"])
        self.model.save(folder / MODEL_FILE)

    @property
    def evidence_table(self) -> pl.DataFrame:
        return evidence_table(self.evidence)
