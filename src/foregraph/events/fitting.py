"""`fit`: a model, and the grounds to believe it."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Unpack

import polars as pl

from foregraph.arguments import as_unique
from foregraph.errors import FitError
from foregraph.events.data.groups import Groups, covariate_groups, read_groups
from foregraph.events.data.histories import ANY_EVENT, Histories, Split
from foregraph.events.data.reading import Modelling, read_recorded
from foregraph.events.data.roles import learn_roles, with_learnt_roles
from foregraph.events.data.source import NO_FOLLOW_UP, Source
from foregraph.events.evaluation import validation as validation_tables
from foregraph.events.evaluation.coefficients import (
    DRIFT_FILE,
    coefficient_table,
    cox_notes,
    drift_table,
)
from foregraph.events.evaluation.explanations import EFFECTS_FILE, Explainer
from foregraph.events.evaluation.findings import ValidationSummary
from foregraph.events.evaluation.held_out import HeldOut, validate_fit
from foregraph.events.evaluation.mean_cumulative import MEAN_CUMULATIVE_FILE, mean_cumulative_table
from foregraph.events.evaluation.questions import (
    Window,
    default_outcomes,
    read_landmarks,
    read_windows,
)
from foregraph.events.evaluation.scores import choose_window, score_table
from foregraph.events.evaluation.validation import Validation, validate_risks
from foregraph.events.models.base import ClassicalModel, EventModel
from foregraph.events.models.classical.andersen_gill import AndersenGill
from foregraph.events.models.registry import DEFAULT_MODEL, MODELS
from foregraph.learn.coefficients import COEFFICIENTS_FILE
from foregraph.learn.model_file import MODEL_FILE
from foregraph.parallel import job_map
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

# From so many events on, a network gains too little from the held-out ones to train it twice.
_LARGE = 20_000
_MOST_HELD_OUT = 10_000
_TOLERANCE = 0.01  # log-likelihood per event
_FEW_PATIENTS = 10
# A check of risks counts patients, however many events each has.
_ENOUGH_PATIENTS, _MANY = 3000, 100
_PATHS = 32
_MOST_CURVES = 6


@dataclass(kw_only=True, repr=False)
class Fit(Result):
    """A fitted `model`. The table sets it beside the baselines, on held-out data.

    Attributes:
        validation: of the held-out patients' risks, as `validate` gives it.
    """

    table_file: ClassVar[str] = "held_out.csv"
    files: ClassVar[tuple[str, ...]] = (
        *(table_file, MODEL_FILE, COEFFICIENTS_FILE, DRIFT_FILE, EFFECTS_FILE),
        *(MEAN_CUMULATIVE_FILE, *validation_tables.FILES, REPORT_FILE),
    )
    model: EventModel
    source: Source
    check: HeldOut | None
    windows: list[Window]
    groups: Groups
    validation: Validation | None = None
    verdict: ValidationSummary | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def outcomes(self) -> list[str]:
        return default_outcomes(self.model.encoding, self.source.histories)

    @property
    def coefficients(self) -> pl.DataFrame | None:
        """Estimates with 95% intervals. A covariate's is a log rate ratio."""
        return coefficient_table(self.model)

    @property
    def proportional_hazards(self) -> pl.DataFrame | None:
        """For andersen-gill, a test of whether each effect changes with time."""
        return drift_table(self.model)

    @cached_property
    def mean_cumulative(self) -> pl.DataFrame:
        """The observed mean count of each outcome by each time, for all and in each group."""
        outcomes, source = self.outcomes[:_MOST_CURVES], self.source
        return mean_cumulative_table(source.histories, source.timescale, outcomes, self.groups)

    @cached_property
    def covariate_effects(self) -> pl.DataFrame | None:
        """The mean risk from entry within the first window, had all one value of a covariate."""
        histories, scale = self.source.histories, self.source.timescale
        if not (self.validation and self.model.encoding.terms):
            return None
        origins = read_landmarks(None, histories, scale, self.windows[0])[0].origins(histories)
        explainer = Explainer(self.model, self.outcomes, self.windows[0].length, self.run.seed)
        try:
            effects = explainer.covariate_effects(origins)
        except FitError as error:
            log.warning(f"The covariates' effects on risk are left out. {error}")
            return None
        return effects if len(effects) else None

    def summary(self) -> str:
        lines = [self.source.counted, f"Fitted {self.model.name}."]
        if self.verdict:
            lines += self.verdict.lines()
        elif check := self.check:
            own = self.table.row(0, named=True)
            lines.append(
                f"On {own['events']:,} held-out events: log-likelihood {own['log_likelihood']:.3f} "
                f"an event; {check.rescaling}."
            )
        return "\n".join(lines + self.notes)

    def plot(self) -> "Chart":
        from foregraph.events.report.pages import cumulative_charts

        return cumulative_charts(self.source, self.mean_cumulative)[0][1]

    def report(self) -> str:
        from foregraph.events.report.fit_page import fit_report

        return fit_report(
            self.run,
            self.caption,
            self.source,
            model=self.model,
            check=self.check,
            table=self.table,
            validation=self.validation,
            verdict=self.verdict,
            covariate_effects=self.covariate_effects,
            window=self.windows[0].label if self.windows else None,
            mean_cumulative=self.mean_cumulative,
            notes=self.notes,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {
            COEFFICIENTS_FILE: self.coefficients,
            DRIFT_FILE: self.proportional_hazards,
            EFFECTS_FILE: self.covariate_effects,
            MEAN_CUMULATIVE_FILE: self.mean_cumulative,
            **(self.validation.tables if self.validation else {}),
        }

    def write_extras(self, folder: Path) -> None:
        self.model.save(folder / MODEL_FILE)


def fit(
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    model: str | EventModel = DEFAULT_MODEL,
    within: str | float | Sequence[str | float] | None = None,
    by: str | Sequence[str] = (),
    seed: int = 0,
    **reading: Unpack[Modelling],
) -> Fit:
    """Fit a model to event histories, and check it on held-out ones.

    The data's arguments are those of `read_histories`.

    Args:
        within: the window whose risks are checked, or several.
        by: columns, such as a trial's arm, whose groups get curves and checks of their own.
    """
    chosen = replace(MODELS.resolve(model, seed=seed))
    run = RunRecord("events fit", chosen.seed)
    if isinstance(chosen, AndersenGill):
        reading["covariates"] = [*as_unique(reading.get("covariates")), *chosen.needed_covariates]
    with run.stage("Reading the histories"):
        recorded, roles = read_recorded(events, subjects, None, **reading)
        split = _choose_split(recorded.histories, run.seed)
        is_neural = not isinstance(chosen, ClassicalModel)
        is_fitted_once = is_neural and recorded.histories.scored.sum() >= _LARGE
        source = with_learnt_roles(recorded, roles, split if is_fitted_once else None)
        source.warn()
    histories, groups = source.histories, read_groups(source, as_unique(by))
    chosen.check_data(histories)
    windows = _windows(within, source)
    window = windows[0].length if windows else None
    source.record(run, model=chosen.name, **chosen.settings, within=window, by=list(groups))
    notes = source.notes + ([] if histories.followed else [NO_FOLLOW_UP])

    def checking() -> HeldOut | None:
        with run.stage("Checking on held-out data"):
            own = histories if is_fitted_once else learn_roles(recorded.histories, roles, split, [])
            return validate_fit(chosen, own.training_part(split), own.held_part(split), window)

    def fitting() -> None:
        with run.stage("Fitting all the data"):
            chosen.fit(histories)

    if is_neural and not is_fitted_once:
        check = job_map(operator.call, [checking, fitting])[0]
    elif (check := checking()) and is_neural:
        chosen = check.model
        chosen.state["cohort"] = histories.checksum
        share = check.fold_scores[0].events / histories.scored.sum()
        notes.append(
            f"The saved model is the one checked: {share:.0%} of the events were held out."
        )
    else:
        fitting()
    table = score_table(check.fold_scores if check else [], source.timescale)
    notes += _caveats(chosen, check, table)
    result = Fit(
        table=table,
        run=run,
        model=chosen,
        source=source,
        check=check,
        windows=windows,
        groups=groups,
        notes=notes,
    )
    if check and windows and len(check.held) >= _FEW_PATIENTS:
        with run.stage("Checking the held-out patients' risks"):
            _check_risks(result, check)
    return result


def _choose_split(histories: Histories, seed: int) -> Split:
    events = histories.scored.sum()
    per_patient = events / len(histories) * histories.followed
    most = max(_MOST_HELD_OUT, int(_ENOUGH_PATIENTS * per_patient) * (len(histories) >= _MANY))
    return histories.hold_out(0.1 if events >= _LARGE else 0.2, most, seed)


def _windows(within: str | float | Sequence[str | float] | None, source: Source) -> list[Window]:
    histories, scale = source.histories, source.timescale
    lengths = [choose_window(value, histories, scale) for value in as_unique(within) or [None]]
    if lengths[0] is None:
        return []
    return read_windows(as_unique(within) or f"{lengths[0] / scale.factor:g}", scale)


def _check_risks(result: Fit, check: HeldOut) -> None:
    """Add the validation and its verdict, which the model remembers for its forecasts."""
    source, known = result.source, [*check.model.encoding.types, ANY_EVENT]
    try:
        result.validation = validate_risks(
            check.model,
            source,
            result.groups or covariate_groups(source),
            outcomes=[name for name in result.outcomes if name in known],
            windows=result.windows,
            landmarks=read_landmarks(None, source.histories, source.timescale, result.windows[0]),
            split=(check.training, check.held),
            paths=_PATHS,
            seed=result.run.seed,
        )
    except FitError as error:
        result.notes.append(f"The risks could not be checked. {error}")
    if result.validation:
        result.verdict = verdict = ValidationSummary.of(
            result.validation, "held-out patients", "Cox regression"
        )
        result.model.state["held_out"] = verdict.stored
        result.run.summary["calibration"] = verdict.calibration
        for warning in verdict.warnings:
            log.warning(warning)


def _caveats(model: EventModel, check: HeldOut | None, table: pl.DataFrame) -> list[str]:
    """What a reader should know before trusting the fit."""
    encoding = model.encoding
    notes = encoding.reference_notes() + cox_notes(model)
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
