"""`forecast`: each sequence's next event, and its risks within some windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError, check_range
from foregraph.events.data.histories import ANY_EVENT, Histories
from foregraph.events.data.reading import Reading, read_for_model
from foregraph.events.data.source import NO_FOLLOW_UP, Source
from foregraph.events.data.timescale import Moment
from foregraph.events.evaluation.coefficients import strata_notes
from foregraph.events.evaluation.explanations import (
    ASSOCIATION,
    Explainer,
    Value,
    checked_change,
    only,
)
from foregraph.events.evaluation.findings import OPEN, StoredSummary, percent
from foregraph.events.evaluation.questions import (
    Window,
    checked_outcomes,
    read_windows,
    risk_column,
)
from foregraph.events.evaluation.risk_curves import RiskCurves, curve_lengths
from foregraph.events.models.base import EventModel
from foregraph.events.models.registry import MODELS
from foregraph.events.process.incidence import Origins
from foregraph.events.process.risk import PATHS
from foregraph.files import PathLike
from foregraph.parallel import together
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

AT_RISK, ENDED, NOT_ENTERED = "at risk", "ended", "not yet entered"
_WAITS = {"wait_median": 0.5, "wait_lower": 0.05, "wait_upper": 0.95}
_EXTRA_FILES = "risk_curves.csv", "drivers.csv", "what_if.csv"
_UNCHECKED = StoredSummary(
    calibration=OPEN,
    headline="This model holds no check of its risks. Check them with: foregraph events validate",
    warnings=[],
)
Change = Mapping[str, object]


@dataclass(kw_only=True, repr=False)
class Forecast(Result):
    """A row for each sequence, the highest risk first. Only those at risk have figures.

    Attributes:
        curves: each patient's risk of each named outcome by each time, with any 95% interval.
        drivers: what raises or lowers each one's risk within the first window.
        what_if: each one's risks under each change of covariates.
    """

    table_file: ClassVar[str] = "forecast.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, *_EXTRA_FILES, REPORT_FILE)
    model: EventModel
    source: Source
    outcomes: list[str]
    windows: list[Window]  # none where the model gives no risks
    notes: list[str]
    curves: pl.DataFrame | None = None
    drivers: pl.DataFrame | None = None
    what_if: pl.DataFrame | None = None

    @property
    def at_risk(self) -> pl.DataFrame:
        return self.table.filter(pl.col("status") == AT_RISK)

    @property
    def held_out(self) -> StoredSummary:
        """The verdict of the fit on its held-out patients."""
        found: StoredSummary = self.model.state.get("held_out", _UNCHECKED)
        return found

    def _opening(self) -> list[str]:
        rows, lines = self.at_risk, []
        for outcome in self.outcomes:
            for window in self.windows:
                risk = rows[risk_column(outcome, window)].to_numpy()
                low, high = map(percent, np.quantile(risk, [0.1, 0.9]))
                lines.append(
                    f"Within {window.label}, {self.model.name} expects {outcome} in "
                    f"{risk.sum():,.1f} of {len(rows):,} ({percent(risk.mean())})."
                    + f" Eight in ten have a risk from {low} to {high}."
                    * (low != high)
                )
        return [*lines, self.held_out["headline"]] if lines else ["This model gives no risks."]

    def _mean_changes(self) -> pl.DataFrame | None:
        if self.what_if is None:
            return None
        changes = self.what_if.group_by("change", "outcome", "window", maintain_order=True)
        return changes.agg(pl.col("risk", "risk_if", "difference").mean() * 100)

    def summary(self) -> str:
        lines = [f"{len(self.table):,} sequences, of which {len(self.at_risk):,} are at risk."]
        lines += self._opening() if self.windows else []
        if (changes := self._mean_changes()) is not None:
            lines += [
                f"With {change}, the mean risk of {outcome} within {window} is "
                f"{percent(new / 100)}, against {percent(old / 100)}."
                for change, outcome, window, old, new, _ in changes.rows()
            ] + [ASSOCIATION]
        return "\n".join(lines + self.notes)

    def plot(self) -> "Chart":
        from foregraph.events.report.risk_charts import risk_histogram

        if not self.windows:
            chances = self.at_risk["next_type_probability"]
            return risk_histogram(chances, "Chance of the likeliest next type")
        outcome, window = self.outcomes[0], self.windows[0]
        risks = self.at_risk[risk_column(outcome, window)]
        return risk_histogram(risks, f"Risk of {outcome} within {window.label}")

    def report(self) -> str:
        from foregraph.events.report.forecast_page import forecast_report

        return forecast_report(
            self.run,
            self.caption,
            self.source,
            types=self.model.encoding.types,
            rows=self.at_risk,
            outcome=self.outcomes[0],
            windows=self.windows,
            curves=self.curves,
            drivers=self.drivers,
            what_if=self._mean_changes(),
            chart=self.plot(),
            opening=[*self._opening(), *self.held_out["warnings"]],
            calibration=self.held_out["calibration"],
            notes=self.source.notes + self.notes,
        )

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return dict(zip(_EXTRA_FILES, (self.curves, self.drivers, self.what_if), strict=True))


def forecast(
    model: PathLike | EventModel,
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    within: str | float | Sequence[str | float],
    outcomes: str | Sequence[str] = (),
    what_if: Change | Sequence[Change] = (),
    explain: int = 1000,
    as_of: Moment | None = None,
    paths: int = PATHS,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Forecast:
    """Forecast each sequence from the end of its follow-up, or from `as_of` if that is earlier.

    Args:
        events: as in the fit. New patients need only `sequence` and the covariates.
        within: a window or several, such as "90d", or a number in the unit of the table's times.
        outcomes: types, or "any event", that get curves and drivers. By default, those of the fit.
        what_if: values for covariates from now on, such as {"arm": "drug"}, or several such sets.
        explain: how many sequences get drivers, from the highest risk down.
        paths: how many futures are simulated for each sequence, by a model that simulates.
    """
    check_range("paths", paths, 2, 65536)
    check_range("explain", explain, 0)
    run, fitted = RunRecord("events forecast", seed), MODELS.fitted(model)
    encoding = fitted.encoding
    named = checked_outcomes(outcomes, encoding.types) or encoding.outcomes
    asked = [what_if] if isinstance(what_if, Mapping) else what_if
    changes = [checked_change(encoding, change) for change in asked if change]
    if changes and not encoding.followed:
        raise InputError(NO_FOLLOW_UP)
    with run.stage("Reading the histories"):
        source = read_for_model(encoding, events, subjects, may_be_new=True, **reading)
    source.record(run, model=fitted.name, within=within, as_of=as_of, paths=paths)
    run.settings |= {"outcomes": named, "what_if": changes, "explain": explain}
    if encoding.followed and not source.histories.followed:
        source = replace(source, histories=_entered_at_zero(source.histories))
    histories, scale = source.histories, source.timescale
    windows = read_windows(within, scale, encoding.horizon if encoding.followed else np.inf)
    start, status, notes = _starting_points(source, as_of)
    chosen = np.flatnonzero(status == AT_RISK)
    if not len(chosen):
        raise InputError("No sequence is at risk then: each has ended, or has not yet entered.")
    now = Origins(replace(histories, end=np.maximum(histories.end, start)), chosen, start[chosen])
    result = Forecast(
        table=pl.DataFrame({"sequence": histories.ids.tolist(), "status": status}),
        run=run,
        model=fitted,
        source=source,
        outcomes=named or [ANY_EVENT],
        windows=windows if encoding.followed else [],
        notes=notes + strata_notes(fitted, histories),
    )

    def next_events() -> dict[str, Any]:
        with run.stage("Forecasting the next event"):
            return _next_event(fitted, now, scale.factor)

    columns, curves = together(
        next_events, partial(_add_risks, result, now, bool(named), changes, explain, paths)
    )
    if curves:
        columns = curves.columns(windows, columns)
        for warning in result.held_out["warnings"]:
            log.warning(f"On the fit's held-out patients: {warning}")
    else:
        result.notes.append(NO_FOLLOW_UP + " The waiting times assume that there is a next event.")
    ids = result.table["sequence"].gather(chosen)
    figures = pl.DataFrame({"sequence": ids, "from": scale.write(now.time), **columns})
    first = risk_column(result.outcomes[0], windows[0])
    order = [first if encoding.followed else "next_type_probability", "sequence"]
    table = result.table.join(figures.fill_nan(None), "sequence", "left")
    result.table = table.sort(order, descending=[True, False], nulls_last=True)
    return result


def _add_risks(
    result: Forecast,
    now: Origins,
    is_named: bool,
    changes: Sequence[Mapping[str, Value]],
    explain: int,
    paths: int,
) -> RiskCurves | None:
    """The risks, with the tables that follow from them. Only named outcomes have curves."""
    run, windows = result.run, result.windows
    if not windows:
        return None
    lengths = curve_lengths(windows) if is_named else [window.length for window in windows]
    with run.stage("Forecasting the risks"):
        curves = RiskCurves.of(result.model, now, result.outcomes, lengths, paths, run.seed)
    if is_named:
        result.curves = curves.table(result.source.timescale)
        with run.stage("Finding what drives the risks"):
            _add_drivers(result, curves, explain)
    if changes:
        with run.stage("Forecasting under the changes"):
            result.what_if = pl.concat(curves.under(change, windows) for change in changes)
    return curves


def _add_drivers(result: Forecast, curves: RiskCurves, most: int) -> None:
    if not most:
        return
    highest = np.argsort(-curves.risks[:, 0, 0, 0], kind="stable")[:most]
    explainer = Explainer(result.model, result.outcomes, curves.lengths[0], result.run.seed)
    result.drivers = explainer.drivers(only(curves.origins, highest))
    if most < len(curves.risks):
        result.notes.append(f"The {most:,} highest risks have drivers. For more, raise --explain.")


def _entered_at_zero(histories: Histories) -> Histories:
    """A model fitted with follow-up counts from entry, which is not the first event."""
    if histories.calendar:
        raise InputError(
            "The model counts time from each sequence's entry. Give it, as the column start of "
            "a --subjects table."
        )
    entry = np.minimum(histories.end, 0)
    return replace(histories, entry=entry, scored_from=entry)


def _starting_points(source: Source, as_of: Moment | None) -> tuple[Floats, Any, list[str]]:
    """Where each sequence's forecast starts, its status there, and what to say of that."""
    histories, notes = source.histories, []
    start = histories.end
    if as_of is not None:
        moment = source.timescale.moment(as_of, "--as-of")
        # With no follow-up given, the table is taken as complete up to that moment.
        start = np.minimum(start, moment) if histories.followed else np.full(len(start), moment)
        if lapsed := int(((start < moment) & ~histories.ended).sum()):
            notes.append(
                f"Follow-up of {lapsed:,} sequences ended before {as_of}. They are forecast from "
                "where it ended; see the column from."
            )
    elif not histories.followed:
        notes.append(
            "With no follow-up given, each forecast starts just after the sequence's last event. "
            "Give --as-of, --end or --subjects to count the quiet time since."
        )
    ended = histories.ended & (start >= histories.end)
    return start, np.select([start < histories.entry, ended], [NOT_ENTERED, ENDED], AT_RISK), notes


def _next_event(model: EventModel, now: Origins, factor: float) -> dict[str, Any]:
    chances, waits = model.next_event(now, list(_WAITS.values()))
    return {
        "next_type": pl.Series(model.encoding.types).gather(chances.argmax(1)),
        "next_type_probability": chances.max(1),
        **dict(zip(_WAITS, waits.T / factor, strict=True)),
    }
