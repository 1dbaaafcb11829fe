"""`links forecast`: the pairs likeliest to link, with evidence and a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.features.dated import count_until
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import InputError, check_range
from foregraph.files import PathLike
from foregraph.learn.model_file import MODEL_FILE
from foregraph.links.data.calendar import Step, iso
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import DateLike, History, read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.evaluation.backtest import Backtest, run_backtest
from foregraph.links.evaluation.evidence import (
    Evidence,
    EvidenceFinder,
    evidence_table,
    with_bridges,
)
from foregraph.links.models.base import LinkModel
from foregraph.links.models.registry import MODELS
from foregraph.links.ranking.listing import link_table
from foregraph.links.ranking.query import candidates, given_pairs
from foregraph.links.ranking.rate import Rate
from foregraph.links.ranking.survival import Predictor, Ranking
from foregraph.report.page import render
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.dates import day_date
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

MAX_TOP = 5_000_000
EVIDENCE_ROWS = 100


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
        write_csv(self.evidence_table, folder / "evidence.csv")
        self.model.save(folder / MODEL_FILE)

    @property
    def evidence_table(self) -> pl.DataFrame:
        return evidence_table(self.evidence)


def forecast(
    data: Corpus | TableSource,
    *,
    horizons: str | Sequence[str] = (),
    top: int = 1000,
    about: str | None = None,
    types: str | Sequence[str] = (),
    pairs: TableSource | None = None,
    as_of: DateLike | None = None,
    keep_generic: bool = False,
    model: LinkModel | PathLike = "hazard",
    links_from: str | None = None,
    backtest: bool = True,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Forecast:
    """Rank the pairs that are not yet linked by their probability of linking.

    Args:
        data: a corpus, its folder, or an edge table (`source,target,time[,count]`).
        horizons: such as "1y" or "6m"; by default 1, 2 and 3 years, as far as the data allow.
        about: list only this concept's pairs, by its name or id.
        types: one type for either end, or two for both; with `about`, its partners' types.
        pairs: a table (`source,target`) to score in place of the ranking.
        as_of: forecast from this date, knowing nothing later.
        model: a name, a model, or a saved model's path. A fitted model is used as it is.
        seed: for a model that has none of its own.
    """
    check_range("top", top, 1, MAX_TOP)
    types = [types] if isinstance(types, str) else list(types)
    if pairs is not None and (about is not None or types):
        raise InputError(
            "--pairs names the pairs to score, so it cannot go with --about or --type."
        )
    model = MODELS.resolve(model, seed=seed)
    run = RunRecord("links forecast", model.seed)
    with run.stage("Reading the data"):
        corpus = read_corpus(data, options)
        is_reused = model.is_fitted
        if is_reused and not links_from and len(corpus.tables[model.state["links_from"]]):
            links_from = model.state["links_from"]
        history = _as_fitted(
            read_history(corpus, as_of=as_of, links_from=links_from, options=options), model
        )
        steps = _horizon_steps(history, [horizons] if isinstance(horizons, str) else horizons)
        concepts, run.inputs = Concepts(history.present), dict(corpus.checksums)
        focus = None if about is None else concepts.find(str(about))
        if pairs is None:
            eligible = candidates(history, concepts, focus, types, keep_generic)
        else:
            asked = read_table(pairs, ["source", "target"], options=options, name="the pairs")
            source, target = given_pairs(asked, concepts)
            run.inputs |= asked.checksums
    first, longest = next(iter(steps.values())), max(steps.values())
    if not is_reused:
        with run.stage(f"Fitting {model.name}"):
            model = replace(model).fit(history)
        tested = None
        if backtest:
            with run.stage("Backtesting"):
                tested = run_backtest(model, history, first, keep_generic)
        model.state["backtest"] = tested and tested.to_plain()
    with run.stage("Scoring pairs"):
        predictor, ranking = Predictor(model, history, longest), None
        if pairs is None:
            ranking = predictor.rank(eligible, top, first)
            # The end that the user asked for comes first.
            u, v, hazards = ranking.pairs.u, ranking.pairs.v, ranking.hazards
            in_order = eligible.first[v] & eligible.second[u]
            source, target = np.where(in_order, v, u), np.where(in_order, u, v)
        else:
            hazards = predictor.hazards(Pairs.of(source, target))
        table = link_table(history, source, target, hazards, steps)
    with run.stage("Collecting evidence"):
        find = EvidenceFinder(concepts)
        evidence = [find(*ends) for ends in table.select("u", "v").head(EVIDENCE_ROWS).iter_rows()]
    run.settings = {
        "model": model.name,
        **model.settings,
        "horizons": list(steps),
        "top": top,
        "about": about,
        "types": types,
        "as_of": as_of,
        "keep_generic": keep_generic,
        "backtest": backtest,
        "links_from": history.corpus.links_from,
    }
    then = history.at(model.state["origin"])
    is_own_past = model.state["graph_size"] == [then.size, len(then.links)]
    stored = model.state.get("backtest") if is_own_past else None
    result = Forecast(
        table=with_bridges(table.drop("u", "v"), evidence),
        run=run,
        model=model,
        is_reused=is_reused,
        corpus=corpus,
        history=history,
        horizons=steps,
        rate=predictor.rate,
        ranking=ranking,
        evidence=evidence,
        generic=[] if keep_generic or pairs is not None else concepts.generic_names(),
        backtest=Backtest.from_plain(stored) if stored else None,
    )
    run.summary = result.facts()
    return result


def _as_fitted(history: History, model: LinkModel) -> History:
    """The history in the steps that a fitted model counts in, if the model may be used on it."""
    if not model.is_fitted:
        return history
    if model.state["origin"] > history.origin:
        raise InputError(
            f"The model was fitted on data up to {iso(model.state['origin'])}, so it has seen the "
            f"future of a forecast from {iso(history.origin)}. Fit a new model."
        )
    history = replace(history, step=Step(**model.state["step"]))
    if history.step.length < history.unit.length or not history.span:
        raise InputError(
            f"The model counts in steps of {history.step.label()}, which these data's dates cannot "
            "support. Fit a new model."
        )
    return history


def _horizon_steps(history: History, horizons: Sequence[str]) -> dict[str, float]:
    """Each horizon as typed, with its length in steps."""
    defaults = [history.step.label(steps) for steps in range(1, min(history.span, 3) + 1)]
    return {horizon: history.horizon_steps(horizon) for horizon in horizons or defaults}
