"""`validate`: a saved model's risks, checked on another cohort."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Unpack

import polars as pl

from foregraph.arguments import as_unique
from foregraph.errors import InputError, check_range
from foregraph.events.data.groups import covariate_groups, read_groups
from foregraph.events.data.reading import Reading, read_for_model
from foregraph.events.data.source import NO_FOLLOW_UP, Source
from foregraph.events.data.timescale import Moment
from foregraph.events.evaluation.coefficients import strata_notes
from foregraph.events.evaluation.findings import ValidationSummary
from foregraph.events.evaluation.questions import (
    checked_outcomes,
    default_outcomes,
    read_landmarks,
    read_windows,
)
from foregraph.events.evaluation.validation import FILES, Validation, validate_risks
from foregraph.events.models.base import EventModel
from foregraph.events.models.registry import MODELS
from foregraph.events.process.risk import PATHS
from foregraph.files import PathLike
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

_OWN_COHORT = (
    "The model was fitted to these very patients, so the figures flatter it. Use another cohort, "
    "or the held-out check in the fit's report."
)


@dataclass(kw_only=True, repr=False)
class Validated(Result):
    """The table has each measure with its 95% interval. `validation` holds the other tables."""

    table_file: ClassVar[str] = FILES[0]
    files: ClassVar[tuple[str, ...]] = (*FILES, REPORT_FILE)
    source: Source
    validation: Validation
    verdict: ValidationSummary
    notes: list[str]

    @property
    def risks(self) -> pl.DataFrame:
        """Each patient's risks, beside what happened."""
        return self.validation.risks

    def summary(self) -> str:
        return "\n".join([self.source.counted, *self.verdict.lines(), *self.notes])

    def plot(self) -> "Chart":
        from foregraph.events.report.risk_charts import calibration_curve
        from foregraph.events.report.validation_sections import rows_of

        question = self.validation.checks[0][0].question
        return calibration_curve(rows_of(self.validation.calibration, question))

    def report(self) -> str:
        from foregraph.events.report.pages import validation_report

        notes = self.source.notes + self.notes
        return validation_report(
            self.run, self.caption, self.source, self.validation, self.verdict, notes
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return dict(self.validation.tables)


def validate(
    model: PathLike | EventModel,
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    within: str | float | Sequence[str | float],
    outcomes: str | Sequence[str] = (),
    as_of: Moment | Sequence[Moment] | None = None,
    by: str | Sequence[str] = (),
    paths: int = PATHS,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Validated:
    """Set a fitted model's risks beside what happened in a cohort that it has not seen.

    Args:
        within: one window or several, such as "5y".
        outcomes: types, or "any event". By default, those named in the fit.
        as_of: when the risks are forecast. By default at entry and, if more is learnt of the
            patients during follow-up, at one later landmark.
        by: columns whose groups are checked apart. By default, the model's covariates.
        paths: how many futures are simulated for each sequence, by a model that simulates.
    """
    check_range("paths", paths, 2, 65536)
    run, fitted = RunRecord("events validate", seed), MODELS.fitted(model)
    encoding = fitted.encoding
    if not encoding.followed:
        raise InputError(NO_FOLLOW_UP)
    with run.stage("Reading the histories"):
        source = read_for_model(encoding, events, subjects, **reading)
    histories, scale = source.histories, source.timescale
    if not histories.followed:
        raise InputError(
            "A risk can be checked only on a cohort with its follow-up, and with those who had no "
            "event. Give --subjects (sequence,end), or one --end for all."
        )
    windows = read_windows(within, scale, encoding.horizon)
    named = checked_outcomes(outcomes, encoding.types) or default_outcomes(encoding, histories)
    landmarks = read_landmarks(as_of, histories, scale, windows[0])
    groups = read_groups(source, as_unique(by)) or covariate_groups(source)
    asked = {"within": [w.typed for w in windows], "as_of": [each.label for each in landmarks]}
    source.record(run, model=fitted.name, **asked, by=list(groups), paths=paths)
    run.settings["outcomes"] = named
    with run.stage("Checking the risks"):
        validation = validate_risks(
            fitted,
            source,
            groups,
            outcomes=named,
            windows=windows,
            landmarks=landmarks,
            paths=paths,
            seed=seed,
        )
        if validation is None:
            raise InputError(
                f"Too few are at risk from {landmarks[0].label}, and followed for "
                f"{min(windows).label}, to check a risk. Use a shorter --within or another --as-of."
            )
        is_own = fitted.state.get("cohort") == histories.checksum
        patients = "the model's own training cohort" if is_own else "this cohort"
        verdict = ValidationSummary.of(validation, patients, "Cox regression refitted here")
    for warning in [_OWN_COHORT] * is_own + verdict.warnings:
        log.warning(warning)
    run.summary["calibration"] = verdict.calibration
    return Validated(
        table=validation.scores,
        run=run,
        source=source,
        validation=validation,
        verdict=verdict,
        notes=[_OWN_COHORT] * is_own + strata_notes(fitted, histories),
    )
