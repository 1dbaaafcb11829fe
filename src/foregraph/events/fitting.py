"""`fit`: a model, and the grounds to believe it."""

import operator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Unpack

import polars as pl

from foregraph.events.data.reading import Modelling, read_source
from foregraph.events.data.source import NO_FOLLOW_UP, Source
from foregraph.events.evaluation.coefficients import coefficient_table
from foregraph.events.evaluation.held_out import Validation, validate_fit
from foregraph.events.evaluation.scores import choose_window, score_table
from foregraph.events.models.base import ClassicalModel, EventModel
from foregraph.events.models.registry import DEFAULT_MODEL, MODELS
from foregraph.learn.coefficients import COEFFICIENTS_FILE
from foregraph.learn.model_file import MODEL_FILE
from foregraph.parallel import job_map
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

# From so many events on, a network gains too little from the held-out ones to train it twice.
_LARGE = 20_000
_MOST_HELD_OUT = 10_000
_TOLERANCE = 0.01  # log-likelihood per event


@dataclass(kw_only=True, repr=False)
class Fit(Result):
    """A fitted `model`. The table sets it beside the baselines, on held-out data."""

    table_file: ClassVar[str] = "held_out.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, MODEL_FILE, COEFFICIENTS_FILE, REPORT_FILE)
    model: EventModel
    source: Source
    check: Validation | None
    notes: list[str] = field(default_factory=list)

    @property
    def coefficients(self) -> pl.DataFrame | None:
        """Estimates with 95% intervals. A covariate's is a log rate ratio."""
        return coefficient_table(self.model)

    def summary(self) -> str:
        lines = [self.source.counted, f"Fitted {self.model.name}."]
        if check := self.check:
            own = self.table.row(0, named=True)
            lines.append(
                f"On {own['events']:,} held-out events: log-likelihood {own['log_likelihood']:.3f} "
                f"an event; {check.rescaling}."
            )
        return "\n".join(lines + self.notes)

    def plot(self) -> "Chart":
        from foregraph.events.report.charts import mean_cumulative_chart

        return mean_cumulative_chart(self.source)

    def report(self) -> str:
        from foregraph.events.report.pages import fit_report

        return fit_report(
            self.run,
            self.caption,
            self.source,
            model=self.model,
            check=self.check,
            table=self.table,
            coefficients=self.coefficients,
            notes=self.notes,
        )

    def write_extras(self, folder: Path) -> None:
        self.model.save(folder / MODEL_FILE)
        if (coefficients := self.coefficients) is not None:
            write_csv(coefficients, folder / COEFFICIENTS_FILE)


def fit(
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    model: str | EventModel = DEFAULT_MODEL,
    within: str | float | None = None,
    seed: int = 0,
    **reading: Unpack[Modelling],
) -> Fit:
    """Fit a model to event histories, and check it on held-out ones.

    The data's arguments are those of `read_histories`. Risks are checked `within` a window.
    """
    chosen = replace(MODELS.resolve(model, seed=seed))
    run = RunRecord("events fit", chosen.seed)
    with run.stage("Reading the histories"):
        source = read_source(events, subjects, None, **reading)
    histories = source.histories
    chosen.check_data(histories)
    window = choose_window(within, histories, source.timescale)
    source.record(run, model=chosen.name, **chosen.settings, within=window)
    is_large = histories.scored.sum() >= _LARGE
    notes = source.notes + ([] if histories.followed else [NO_FOLLOW_UP])
    parts = histories.hold_out(0.1 if is_large else 0.2, _MOST_HELD_OUT, run.seed)

    def checking() -> Validation | None:
        with run.stage("Checking on held-out data"):
            return validate_fit(chosen, *parts, window)

    def fitting() -> None:
        with run.stage("Fitting all the data"):
            chosen.fit(histories)

    is_neural = not isinstance(chosen, ClassicalModel)
    if is_neural and not is_large:
        check = job_map(operator.call, [checking, fitting])[0]
    elif (check := checking()) and is_neural:
        chosen = check.model
        share = check.fold_scores[0].events / histories.scored.sum()
        notes.append(
            f"The saved model is the one checked: {share:.0%} of the events were held out."
        )
    else:
        fitting()
    table = score_table(check.fold_scores if check else [], source.timescale)
    notes += _caveats(chosen, check, table)
    return Fit(table=table, run=run, model=chosen, source=source, check=check, notes=notes)


def _caveats(model: EventModel, check: Validation | None, table: pl.DataFrame) -> list[str]:
    """What a reader should know before trusting the fit."""
    encoding = model.encoding
    notes = encoding.reference_notes()
    if constant := set(encoding.levels) - {term.covariate for term in encoding.terms}:
        notes.append(f"Left out, because they never vary: {', '.join(sorted(constant))}.")
    if unfixed := {c.term for c in model.coefficients if c.is_log_ratio and c.std_error is None}:
        notes.append(
            f"The data does not fix every effect of {', '.join(sorted(unfixed))}: a group has no "
            "events of some type, or one covariate repeats others. Those rows have no interval."
        )
    if encoding.terms and not model.coefficients:
        notes.append("For each covariate's rate ratio and interval, fit the model andersen-gill.")
    if any(term.no_event_yet for term in encoding.terms):
        notes.append(
            "A covariate beside the events is unknown before the first, so that time has its own "
            "term, 'no event yet'. Every other effect is adjusted for it."
        )
    if thin := model.state.get("thin_terms"):
        notes.append(
            f"Fewer than ten sequences inform {', '.join(thin)}. Such an error is the greater of "
            "the clustered and the model-based one, and may still be too small."
        )
    if check is None:
        return [*notes, "There are too few events to hold any out, so the fit is unchecked."]
    if abs(check.solver_change or 0) > _TOLERANCE:
        notes.append(
            f"A solver four times finer changes the log-likelihood by {check.solver_change:+.3f} "
            "an event. Fit again with a greater mesh_steps."
        )
    own = table["log_likelihood"][0]
    for name in table.filter(pl.col("log_likelihood") > own + _TOLERANCE)["model"]:
        notes.append(f"On the held-out data, {name} has a better likelihood than {model.name}.")
    return notes
