"""`compare`: models beside the simple rules, by folds of sequences or by a split in time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.errors import InputError, check_range
from foregraph.events.data.histories import CovariateValues, Histories, Split
from foregraph.events.data.reading import Modelling, read_recorded
from foregraph.events.data.roles import Roles, learn_roles, with_learnt_roles
from foregraph.events.data.source import Source
from foregraph.events.data.timescale import Moment
from foregraph.events.evaluation.baselines import rules
from foregraph.events.evaluation.differences import paired_differences
from foregraph.events.evaluation.scores import (
    FoldScore,
    brier_table,
    choose_window,
    evaluate,
    evaluate_rules,
    score_table,
)
from foregraph.events.models.base import EventModel
from foregraph.events.models.registry import DEFAULT_MODEL, MODELS
from foregraph.learn.comparison import DIFFERENCES_FILE, describe_lead, run_trials
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

FOLDS_FILE, BRIER_FILE = "folds.csv", "brier.csv"
USUAL_MODELS = (DEFAULT_MODEL, "hawkes", "andersen-gill", "poisson")
_MOST_FOLDS = 50
_MOST_CELLS_IN_THREADS = 50_000_000  # events × types; past it, memory is scarcer than time

Splits = dict[str, Split]  # by the name of the fold


@dataclass(kw_only=True, repr=False)
class Comparison(Result):
    """A row for each model and rule, on held-out events; `folds` has the same for each fold."""

    table_file: ClassVar[str] = "comparison.csv"
    files: ClassVar[tuple[str, ...]] = (
        table_file,
        FOLDS_FILE,
        BRIER_FILE,
        DIFFERENCES_FILE,
        REPORT_FILE,
    )
    source: Source
    design: str
    window: float | None
    fold_scores: list[FoldScore]
    differences: pl.DataFrame  # between every two of them, with paired intervals

    @property
    def folds(self) -> pl.DataFrame:
        return pl.concat(
            score_table([fold_score], self.source.timescale).select(
                pl.lit(fold_score.fold).alias("fold"), pl.all()
            )
            for fold_score in self.fold_scores
        )

    @property
    def brier(self) -> pl.DataFrame | None:
        """Each model's Brier score for each type."""
        return brier_table(self.fold_scores)

    def summary(self) -> str:
        lines = [self.source.counted, self.design]
        lines += describe_lead(self.differences, "log_likelihood", "log-likelihood")
        if self.window and self.brier is not None:
            lines.append(
                f"Brier scores are of the risk within {self.source.timescale.length(self.window)}."
            )
        return "\n".join(lines)

    def plot(self) -> "Chart":
        from foregraph.events.report.charts import score_chart

        several = len(self.source.histories.types) > 1
        return score_chart(self.table, self.folds, "accuracy" if several else "log_likelihood")

    def report(self) -> str:
        from foregraph.events.report.pages import comparison_report

        return comparison_report(
            self.run,
            self.caption,
            self.source,
            table=self.table,
            folds=self.folds,
            fold_scores=self.fold_scores,
            differences=self.differences,
            design=self.design,
            window=self.window,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {FOLDS_FILE: self.folds, DIFFERENCES_FILE: self.differences, BRIER_FILE: self.brier}


def compare(
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    models: Sequence[str | EventModel] | None = None,
    settings: Mapping[str, Any] | None = None,
    folds: int = 5,
    fold_column: str | None = None,
    split_at: Moment | None = None,
    within: str | float | None = None,
    seed: int = 0,
    **reading: Unpack[Modelling],
) -> Comparison:
    """Fit each model to some of the data and score it on the rest.

    The data's arguments are those of `read_histories`.

    Args:
        settings: each goes to those of the models, given by name, that have it.
        folds: how many groups of sequences are held out in turn.
        fold_column: a column that gives each sequence's fold instead.
        split_at: in place of folds, fit up to this time and test on what follows.
        within: the window for the Brier scores.
    """
    if fold_column and split_at is not None:
        raise InputError("Give --fold-column or --split-at, not both.")
    usual = ("njsde", "rnn") if reading.get("marks") else USUAL_MODELS
    chosen = MODELS.several(models or usual, settings or {}, seed)
    run = RunRecord("events compare", seed)
    with run.stage("Reading the histories"):
        recorded, roles = read_recorded(events, subjects, fold_column, **reading)
        given = recorded.histories.covariates.pop(fold_column) if fold_column else None
        source = with_learnt_roles(recorded, roles)
        source.warn()
    histories, scale = source.histories, source.timescale
    for model in chosen.values():
        model.check_data(histories)
    window = choose_window(within, histories, scale)
    splits: Splits
    if split_at is None:
        fold = _given_folds(histories, given) if given else _random_folds(histories, folds, seed)
        design = f"Each of {len(set(fold))} folds of sequences was held out in turn."
        splits = {name: np.array(fold) == name for name in sorted(set(fold))}
    else:
        moment = scale.moment(split_at, "--split-at")
        design = f"Fitted up to {scale.show(moment)}, and tested on what followed."
        splits = {"later": moment}
    described = {label: model.settings for label, model in chosen.items()}
    source.record(run, models=described, design=design, within=window)
    by_rule, tested_parts, parts = [], {}, partial(_parts, recorded.histories, roles)
    for name, split in splits.items():
        training, tested = parts(split)
        tested_parts[name] = tested
        if not (training.scored.any() and tested.scored.any()):
            raise InputError(f"This split leaves no events to fit, or none to test. {design}")
        by_rule += evaluate_rules(rules(training, tested), tested, name)
    with run.stage("Testing the models"):
        is_small = len(histories.events.time) * len(histories.types) <= _MOST_CELLS_IN_THREADS
        trials = run_trials(chosen, splits, partial(_test, parts, splits, window), is_small)
        fold_scores = [*(replace(trial.found, name=trial.model) for trial in trials), *by_rule]
        differences = paired_differences(fold_scores, tested_parts, seed)
    return Comparison(
        table=score_table(fold_scores, scale),
        run=run,
        source=source,
        design=design,
        window=window,
        fold_scores=fold_scores,
        differences=differences,
    )


def _parts(recorded: Histories, roles: Roles, split: Split) -> tuple[Histories, Histories]:
    """The histories to fit, and those to test."""
    histories = learn_roles(recorded, roles, split, [])
    return histories.training_part(split), histories.held_part(split)


def _test(
    parts: Callable[[Split], tuple[Histories, Histories]],
    splits: Splits,
    window: float | None,
    model: EventModel,
    fold: str,
) -> FoldScore:
    training, tested = parts(splits[fold])
    return evaluate(model.fit(training), tested, window, fold)


def _random_folds(histories: Histories, folds: int, seed: int) -> list[str]:
    check_range("folds", folds, 2, _MOST_FOLDS)
    if len(histories) < folds:
        raise InputError(
            f"{len(histories)} sequences cannot make {folds} folds. Split in time, with --split-at."
        )
    # Dealt in order of size, so that every fold has its share of the events.
    order = histories.order_by_size(np.random.default_rng(seed))
    return [str(place % folds + 1) for place in np.argsort(order)]


def _given_folds(histories: Histories, column: CovariateValues) -> list[str]:
    values = np.bincount(column.sequence, minlength=len(histories))
    for index in np.flatnonzero(values != 1):
        raise InputError(
            f"Sequence {histories.ids[index]} needs one fold, and has {values[index]}."
        )
    fold = [str(value).removesuffix(".0") for value in column.value]
    check_range("The number of folds", len(set(fold)), 2, _MOST_FOLDS)
    return fold
