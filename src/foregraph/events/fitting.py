"""`fit`: a model, and the grounds to believe it."""

import operator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from foregraph.events.baselines import rules
from foregraph.events.choosing import NO_FOLLOW_UP, counted, new_model, record
from foregraph.events.diagnostics import Rescaling
from foregraph.events.evaluation import Verdict, choose_window, judge, judge_rules, league_table
from foregraph.events.histories import Histories
from foregraph.events.likelihood import score_histories
from foregraph.events.model import ClassicalModel, EventModel
from foregraph.events.models.log_linear import Poisson
from foregraph.events.reading import Modelling, Source, read_source
from foregraph.events.registry import DEFAULT_MODEL
from foregraph.events.threads import side_by_side
from foregraph.learn.model_file import MODEL_FILE
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

COEFFICIENTS_FILE = "coefficients.csv"
# From so many events on, a network gains too little from the held-out ones to train it twice.
_PLENTY = 20_000
_MOST_HELD_OUT = 10_000
_MOST_WINDOWS = 1500
_MIXTURE_PARTS = 16
# Unshrunk, the covariates of a rare type would make the baseline too easy to beat.
_BASELINE_SHRINKAGE = 5.0
_TOLERANCE = 0.01  # log-likelihood per event


@dataclass(frozen=True)
class Check:
    """A fit to most of the data, judged on the rest. The first verdict is the model's."""

    model: EventModel
    held: Histories
    window: float | None
    verdicts: list[Verdict]
    rescaling: Rescaling
    solver_change: float | None  # in the log-likelihood per event, on a solver four times finer


@dataclass(kw_only=True, repr=False)
class Fit(Result):
    """A fitted `model`. The table sets it beside the baselines, on held-out data."""

    table_file: ClassVar[str] = "held_out.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, MODEL_FILE, COEFFICIENTS_FILE, REPORT_FILE)
    model: EventModel
    source: Source
    check: Check | None
    notes: list[str] = field(default_factory=list)

    @property
    def coefficients(self) -> pl.DataFrame | None:
        """Estimates with 95% intervals. A covariate's is a log rate ratio."""
        return coefficient_table(self.model)

    def summary(self) -> str:
        lines = [counted(self.source), f"Fitted {self.model.name}."]
        if check := self.check:
            own = self.table.row(0, named=True)
            lines.append(
                f"On {own['events']:,} held-out events: log-likelihood {own['log_likelihood']:.3f} "
                f"an event; time-rescaling distance {check.rescaling.distance:.3f} "
                f"(p = {check.rescaling.p_value:.2g})."
            )
        return "\n".join(lines + self.notes)

    def plot(self) -> "Chart":
        from foregraph.events.charts import mean_cumulative_chart

        return mean_cumulative_chart(self.source)

    def report(self) -> str:
        from foregraph.events.reports import fit_report

        return fit_report(self)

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
    chosen = new_model(model, seed)
    run = RunRecord("events fit", chosen.seed)
    with run.stage("Reading the histories"):
        source = read_source(events, subjects, None, **reading)
    histories = source.histories
    chosen.check_data(histories)
    window = choose_window(within, histories, source.timescale)
    record(run, source, model=chosen.name, **chosen.settings, within=window)
    plenty = histories.scored.sum() >= _PLENTY
    notes = [] if histories.followed else [NO_FOLLOW_UP]
    parts = histories.hold_out(0.1 if plenty else 0.2, _MOST_HELD_OUT, run.seed)

    def checking() -> Check | None:
        with run.stage("Checking on held-out data"):
            return _check(chosen, *parts, window)

    def fitting() -> None:
        with run.stage("Fitting all the data"):
            chosen.fit(histories)

    is_neural = not isinstance(chosen, ClassicalModel)
    if is_neural and not plenty:
        check = side_by_side(operator.call, [checking, fitting])[0]
    elif (check := checking()) and is_neural:
        chosen = check.model
        share = check.verdicts[0].events / histories.scored.sum()
        notes.append(
            f"The saved model is the one checked: {share:.0%} of the events were held out."
        )
    else:
        fitting()
    table = league_table(check.verdicts if check else [], source.timescale)
    notes += _doubts(chosen, check, table)
    return Fit(table=table, run=run, model=chosen, source=source, check=check, notes=notes)


def _check(
    model: EventModel, training: Histories, held: Histories, window: float | None
) -> Check | None:
    if training.scored.sum() < max(model.least_events, 10) or held.scored.sum() < 5:
        return None
    fitted = new_model(model, model.seed).fit(training)
    verdicts = [judge(fitted, held, window, most_windows=_MOST_WINDOWS)]
    if model.name != "poisson":
        verdicts.append(_without_memory(training, held, window, model.seed))
    scores, finer, change = verdicts[0].scores, fitted.refined(), None
    assert scores is not None
    if finer:
        change = score_histories(finer, held).log_likelihood - scores.log_likelihood
        change /= verdicts[0].events
    verdicts += judge_rules(rules(training, held), held)
    return Check(fitted, held, window, verdicts, Rescaling.of(scores), change)


def _without_memory(
    training: Histories, held: Histories, window: float | None, seed: int
) -> Verdict:
    """The baseline for a likelihood: constant rates, and marks from one fixed Gaussian mixture."""
    marks = training.events.marks
    unmarked = replace(training, marks=(), events=replace(training.events, marks=marks[:, :0]))
    poisson = Poisson(shrinkage=_BASELINE_SHRINKAGE, seed=seed).fit(unmarked)
    verdict = judge(poisson, held, window, most_windows=_MOST_WINDOWS)
    if not (training.marks and verdict.scores):
        return verdict
    from sklearn.mixture import GaussianMixture

    centre, scale = marks.mean(0), np.where(marks.std(0) > 0, marks.std(0), 1)
    parts = int(np.clip(len(marks) // 50, 1, _MIXTURE_PARTS))
    mixture = GaussianMixture(parts, covariance_type="diag", reg_covar=1e-2, random_state=seed)
    mixture.fit((marks - centre) / scale)
    density = mixture.score_samples((held.events.marks - centre) / scale) - np.log(scale).sum()
    scores = replace(verdict.scores, log_mark_density=np.where(held.scored, density, np.nan))
    return replace(verdict, scores=scores)


def _doubts(model: EventModel, check: Check | None, table: pl.DataFrame) -> list[str]:
    """What a reader should know before trusting the fit."""
    notes = []
    encoding = model.encoding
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


def coefficient_table(model: EventModel) -> pl.DataFrame | None:
    if not (rows := model.coefficients):
        return None
    estimate = np.array([row.estimate for row in rows], float)
    error = np.array([row.std_error for row in rows], float)
    is_ratio = np.array([row.is_log_ratio for row in rows])
    # An interval for a quantity that cannot be negative is drawn on the log scale.
    is_signed = is_ratio | np.isin([row.term for row in rows], ["growth", "correction"])
    margin = ndtri(0.975) * error
    with np.errstate(all="ignore"):
        lower = np.where(is_signed, estimate - margin, estimate * np.exp(-margin / estimate))
        upper = np.where(is_signed, estimate + margin, estimate * np.exp(margin / estimate))
        ratios = np.where(is_ratio & (error > 0), np.exp([estimate, lower, upper]), np.nan)
        p_value = np.where(is_signed, 2 * ndtr(-abs(estimate / error)), np.nan)
    columns = {
        "term": [row.term for row in rows],
        "estimate": estimate,
        "std_error": error,
        "type": pl.Series([row.type for row in rows], dtype=pl.String),
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
        **dict(zip(["rate_ratio", "ratio_lower", "ratio_upper"], ratios, strict=True)),
    }
    return pl.DataFrame(columns).fill_nan(None)
