"""`links compare`: the paper's Table 1 on the user's data."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.tree import DecisionTreeClassifier

from foregraph.arrays import Floats, Ints
from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import read_corpus
from foregraph.errors import check_choice, check_range
from foregraph.learn.metrics import binary_scores, macro_auc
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
from foregraph.parallel import cluster_map
from foregraph.report.page import render
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.durations import DAYS_PER_YEAR
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

DATE_ONLY = "date-only"
_PROTOCOLS = {"backtest": backtest_protocol, "paper": paper_protocol}
_STUDY_SETTINGS: dict[str, Any] = {
    "leads": PAPER_LEADS,
    "spacing": PAPER_SPACING,
    "samples": PAPER_SAMPLES,
}
_RESAMPLES = 200


@dataclass(kw_only=True, repr=False)
class Comparison(Result):
    """`table` has a row a model; `_low` and `_high` columns are 95% bootstrap intervals.

    Attributes:
        lead_time: errors, in months, of lead time as a number; None under the paper's protocol.
    """

    table_file = "comparison.csv"
    files = (table_file, "lead_time.csv", REPORT_FILE)
    protocol: str
    counts: dict[str, int]
    notes: list[str]
    lead_time: pl.DataFrame | None

    def summary(self) -> str:
        counted = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        best = self.table.sort("auc").row(-1, named=True)
        date_only = self.table.row(by_predicate=pl.col("model") == DATE_ONLY, named=True)
        verdict = (
            f"Highest AUC: {best['model']}, {best['auc']:.3f} ({best['auc_low']:.3f} to "
            f"{best['auc_high']:.3f}). The snapshot's date alone scores {date_only['auc']:.3f}."
        )
        return "\n".join([f"{counted}; {self.protocol} protocol.", *self.notes, verdict])

    def plot(self) -> "Chart":
        from foregraph.links.report.charts import model_scores

        return model_scores(self.table, "auc", "AUC on the balanced test set")

    def report(self) -> str:
        from foregraph.links.report import charts

        return render(
            "links/report/templates/comparison.html", result=self, run=self.run, charts=charts
        )

    def write_extras(self, folder: Path) -> None:
        if self.lead_time is not None:
            write_csv(self.lead_time, folder / "lead_time.csv")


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
    leads = [shape["leads"]] if isinstance(shape["leads"], str) else shape["leads"]
    check_range("seed", seed, 0, 2**31 - 1)
    check_range("samples", shape["samples"], 100)
    chosen = MODELS.several(models or list(MODELS), settings, seed)
    run = RunRecord(
        "links compare", seed, {"protocol": protocol, "as_of": as_of, **shape, **settings}
    )
    with run.stage("Reading the data"):
        corpus = read_corpus(data, options)
        needs_text = protocol == "paper" and len(corpus.papers) > 0
        history = read_history(
            corpus, as_of=as_of, links_from=links_from, options=options, require_text=needs_text
        )
        study, test = _PROTOCOLS[protocol](history, leads, shape["spacing"], shape["samples"], seed)
    with run.stage("Testing the models"):
        trials = list(cluster_map(partial(_trial, history, study, test, seed), chosen.items()))
    rows, waits = (
        [trial.row for trial in trials],
        {trial.row["model"]: trial.waits for trial in trials},
    )
    notes = [
        *history.all_notes(),
        study.schedule.describe(),
        *(note for trial in trials for note in trial.notes),
    ]
    notes = list(dict.fromkeys(notes))
    rows.append({"model": DATE_ONLY, **_test_scores(test, _date_only(study, test), seed)})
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
        table=pl.DataFrame(rows).with_columns(pl.col(pl.Float64).round(4)),
        run=run,
        protocol=protocol,
        counts=counts,
        notes=notes,
        lead_time=None if study.as_published else _wait_errors(study, test, waits, seed),
    )


class _Trial(NamedTuple):
    row: dict[str, Any]
    waits: Floats | None
    notes: list[str]


def _trial(
    history: History, study: Study, test: Examples, seed: int, named: tuple[str, LinkModel]
) -> _Trial:
    name, model = named
    log.info(f"Testing {name}")
    start = time.perf_counter()
    predictions = model.classify(study, test)
    seconds = round(time.perf_counter() - start, 2)
    row = {"model": name, **_test_scores(test, predictions, seed), "fit_seconds": seconds}
    notes = model.state.get("notes", []) if model.is_fitted else []
    if study.as_published:
        return _Trial(row, None, notes)
    return _Trial(
        row | _ranking(model, study, history), _waits(model, study, test, predictions), notes
    )


def _with_intervals(
    scores: Callable[[Ints], dict[str, float]], size: int, seed: int
) -> dict[str, float]:
    """Scores of all rows, each with a percentile interval. Every model gets the same resamples."""
    rng, figures = np.random.default_rng(seed), scores(np.arange(size))
    resampled = [list(scores(rng.integers(size, size=size)).values()) for _ in range(_RESAMPLES)]
    bounds = np.nanpercentile(resampled, [2.5, 97.5], axis=0).T.tolist()
    return {
        name + suffix: value
        for (name, figure), interval in zip(figures.items(), bounds, strict=True)
        for suffix, value in zip(("", "_low", "_high"), (figure, *interval), strict=True)
    }


def _test_scores(test: Examples, predictions: Predictions, seed: int) -> dict[str, float]:
    linked, lead = test.linked, predictions.lead

    def scores(rows: Ints) -> dict[str, float]:
        figures = binary_scores(linked[rows], predictions.link[rows])
        if lead is not None:
            figures["lead_auc"] = macro_auc(test.lead[rows], lead[rows])
            figures["lead_accuracy"] = float((lead[rows].argmax(axis=1) == test.lead[rows]).mean())
        return figures

    return _with_intervals(scores, len(test), seed)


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
    study: Study, test: Examples, waits: Mapping[str, Floats | None], seed: int
) -> pl.DataFrame:
    def scores(wait: Floats) -> dict[str, float]:
        errors = 12 * (wait - test.wait)[test.linked]
        return _with_intervals(
            lambda rows: {
                "mae_months": float(np.abs(errors[rows]).mean()),
                "rmse_months": float(np.sqrt((errors[rows] ** 2).mean())),
            },
            len(errors),
            seed,
        )

    every = {**waits, "constant": np.full(len(test), np.nanmean(study.training.wait))}
    rows = [{"model": name, **scores(wait)} for name, wait in every.items() if wait is not None]
    return pl.DataFrame(rows).with_columns(pl.col(pl.Float64).round(3))
