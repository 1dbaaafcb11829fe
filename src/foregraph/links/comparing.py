"""`links compare`: the paper's Table 1 on the user's data."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from foregraph.arguments import as_list
from foregraph.arrays import Floats, Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import check_choice, check_whole
from foregraph.learn.comparison import (
    DIFFERENCES_FILE,
    PairedBootstrap,
    describe_lead,
    leads,
    run_trials,
)
from foregraph.learn.metrics import binary_scores, error_sizes, macro_auc
from foregraph.links.data.calendar import iso
from foregraph.links.data.examples import (
    PAPER_LEADS,
    PAPER_SAMPLES,
    PAPER_SPACING,
    Examples,
    Predictions,
    Study,
    backtest_protocol,
    paper_protocol,
)
from foregraph.links.data.history import DateLike, History, read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.evaluation.backtest import DEPTH, ranking_scores
from foregraph.links.models.base import LinkModel, ScoreModel, class_probabilities
from foregraph.links.models.gcn import MultiTaskRecurrentGcn
from foregraph.links.models.registry import MODELS
from foregraph.links.ranking.candidates import Candidates
from foregraph.links.ranking.survival import Predictor, expected_wait
from foregraph.report.page import render
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.durations import DAYS_PER_YEAR
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

DATE_ONLY = "date-only"
_PROTOCOLS = {"backtest": backtest_protocol, "paper": paper_protocol}
_STUDY_SETTINGS: dict[str, Any] = {
    "leads": PAPER_LEADS,
    "spacing": PAPER_SPACING,
    "samples": PAPER_SAMPLES,
}
_RESAMPLES = 200  # each sorts every model's scores


@dataclass(kw_only=True, repr=False)
class Comparison(Result):
    """`table` has a row a model; `_low` and `_high` columns are 95% bootstrap intervals.

    Attributes:
        differences: between every two models' scores, with paired intervals.
        lead_time: errors, in months, of lead time as a number; None under the paper's protocol.
    """

    table_file = "comparison.csv"
    files = (table_file, DIFFERENCES_FILE, "lead_time.csv", REPORT_FILE)
    protocol: str
    counts: dict[str, int]
    notes: list[str]
    differences: pl.DataFrame
    lead_time: pl.DataFrame | None

    def summary(self) -> str:
        counted = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        lines = [f"{counted}; {self.protocol} protocol.", *self.notes]
        lines += describe_lead(self.differences, "auc", "AUC")
        lines += [
            f"The snapshot's date alone scores an AUC of {auc:.3f}."
            for auc in self.table.filter(model=DATE_ONLY)["auc"]
        ]
        return "\n".join(lines)

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import model_scores

        return model_scores(self.table, "auc", "AUC on the balanced test set")

    def report(self) -> str:
        from foregraph.links.report import charts

        return render(
            "links/report/templates/comparison.html",
            result=self,
            caption=self.caption,
            run=self.run,
            charts=charts,
            leads=leads(self.differences, "auc"),
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {DIFFERENCES_FILE: self.differences, "lead_time.csv": self.lead_time}


def compare(
    data: Corpus | TableSource,
    *,
    models: str | LinkModel | Sequence[str | LinkModel] = (),
    protocol: str = "backtest",
    settings: Mapping[str, Any] | None = None,
    as_of: DateLike | None = None,
    links_from: str | None = None,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Comparison:
    """Train and test models, by default all of them, on the same balanced examples.

    Args:
        protocol: "backtest" splits by time and lets nothing leak; "paper" follows section 4.5.
        settings: each goes to the named models that have it. `leads`, `spacing` and `samples`
            shape the examples that all share.
    """
    check_choice("protocol", protocol, _PROTOCOLS)
    settings = dict(settings or {})
    shape = {name: settings.pop(name, default) for name, default in _STUDY_SETTINGS.items()}
    lead_times = as_list(shape["leads"])
    check_whole("samples", shape["samples"], 100)
    chosen = MODELS.several(models or list(MODELS), settings, seed)
    run = RunRecord(
        "links compare", seed, {"protocol": protocol, "as_of": as_of, **shape, **settings}
    )
    with run.stage("Reading the data"):
        corpus = read_corpus(data, options)
        needs_text = protocol == "paper" and corpus.rows("papers") > 0
        history = read_history(
            corpus, as_of=as_of, links_from=links_from, options=options, require_text=needs_text
        )
        study, test = _PROTOCOLS[protocol](
            history, lead_times, shape["spacing"], shape["samples"], seed
        )
    with run.stage("Testing the models"):
        trials = run_trials(chosen, [None], partial(_evaluate, history, study, test))
        found = {trial.model: trial.found for trial in trials}
        predictions = {name: own.predictions for name, own in found.items()}
        # A backtest gives each positive's date to a negative too, so there the date says nothing.
        if study.as_published:
            predictions[DATE_ONLY] = _date_only(study, test)
        scorers = {name: partial(_scores, test, own) for name, own in predictions.items()}
        bootstrap = PairedBootstrap(scorers, len(test), seed, _RESAMPLES)
    others = pl.DataFrame([{"model": name, **own.figures} for name, own in found.items()])
    table = bootstrap.scores().join(others, on="model", how="left", maintain_order="left")
    notes = [
        *history.all_notes(),
        study.schedule.describe(),
        *(note for own in found.values() for note in own.notes),
    ]
    notes = list(dict.fromkeys(notes))
    counts = {
        "training examples": len(study.training),
        "validation examples": len(study.validation),
        "test examples": len(test),
    }
    notes.append(
        f"Training labels end on {iso(study.cutoff)}, and test labels on {iso(history.origin)}."
    )
    run.inputs, run.summary = (
        corpus.checksums,
        {**counts, "dropped": history.corpus.dropped, "notes": notes},
    )
    return Comparison(
        table=table.with_columns(pl.col(pl.Float64).round(4)),
        run=run,
        protocol=protocol,
        counts=counts,
        notes=notes,
        differences=bootstrap.differences(),
        lead_time=None if study.as_published else _wait_errors(study, test, found, seed),
    )


class _Found(NamedTuple):
    predictions: Predictions
    figures: dict[str, float]  # those that have no interval
    waits: Floats | None
    notes: list[str]


def _evaluate(history: History, study: Study, test: Examples, model: LinkModel, _: None) -> _Found:
    start = time.perf_counter()
    predictions = model.classify(study, test)
    figures = {"fit_seconds": round(time.perf_counter() - start, 2)}
    notes = model.state.get("notes", []) if model.is_fitted else []
    if study.as_published:
        return _Found(predictions, figures, None, notes)
    figures |= _ranking(model, study, history)
    return _Found(predictions, figures, _waits(model, study, test, predictions), notes)


def _scores(test: Examples, predictions: Predictions, rows: Ints) -> dict[str, float]:
    figures = binary_scores(test.linked[rows], predictions.link[rows])
    if (lead := predictions.lead) is not None:
        figures["lead_auc"] = macro_auc(test.lead[rows], lead[rows])
        figures["lead_accuracy"] = float((lead[rows].argmax(axis=1) == test.lead[rows]).mean())
    return figures


def _date_only(study: Study, test: Examples) -> Predictions:
    """A tree that sees only the snapshot's date. If it beats chance, the protocol leaks."""
    tree = DecisionTreeClassifier(random_state=0).fit(
        study.training.day[:, None], study.training.lead
    )
    lead = class_probabilities(tree, test.day[:, None], study.schedule.never + 1)
    return Predictions(1 - lead[:, -1], lead)


def _longest_lead(study: Study) -> float:
    """In the history's steps."""
    return study.schedule.leads[-1] * study.schedule.tick.length / study.history.step.length


def _ranking(model: LinkModel, study: Study, history: History) -> dict[str, float]:
    """Scores of the model's top pairs among all that were unlinked at the cutoff."""
    snapshot, new = (
        study.history.present,
        history.new_links(study.cutoff, study.cutoff, history.origin),
    )
    candidates, horizon = Candidates.among(snapshot.adjacency), _longest_lead(study)
    if isinstance(model, ScoreModel):
        listed = model.shortlist(snapshot, candidates, DEPTH).pairs
    else:
        listed = Predictor(model, study.history, horizon).rank(candidates, DEPTH, horizon).pairs
    return ranking_scores(listed.isin(Pairs(new.source, new.target)), len(new))


def _waits(
    model: LinkModel, study: Study, test: Examples, predictions: Predictions
) -> Floats | None:
    """Each test pair's predicted years to link, from the models that give a number."""
    if predictions.wait is not None:
        return predictions.wait
    if isinstance(model, MultiTaskRecurrentGcn):
        return (
            replace(model, lead_time="number", beta=model.state["beta"]).classify(study, test).wait
        )
    if isinstance(model, ScoreModel):
        return None
    horizon = _longest_lead(study)
    hazards = Predictor(model, study.history, horizon).hazards(test.pairs)
    return expected_wait(hazards, horizon) * study.history.step.length / DAYS_PER_YEAR


def _wait_errors(
    study: Study, test: Examples, found: Mapping[str, _Found], seed: int
) -> pl.DataFrame:
    def scores(errors: Floats, rows: Ints) -> dict[str, float]:
        sizes = error_sizes(errors[rows])
        return {"mae_months": sizes["mae"], "rmse_months": sizes["rmse"]}

    waits = {name: own.waits for name, own in found.items() if own.waits is not None}
    waits["constant"] = np.full(len(test), np.nanmean(study.training.wait))
    scorers = {
        name: partial(scores, 12 * (wait - test.wait)[test.linked]) for name, wait in waits.items()
    }
    table = PairedBootstrap(scorers, int(test.linked.sum()), seed, _RESAMPLES).scores()
    return table.with_columns(pl.col(pl.Float64).round(3))
