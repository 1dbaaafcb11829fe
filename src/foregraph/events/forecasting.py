"""`forecast`: each sequence's next event, and its risks within a window."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError, check_range
from foregraph.events.data.histories import Histories
from foregraph.events.data.reading import Reading, read_for_model
from foregraph.events.data.source import NO_FOLLOW_UP, Source
from foregraph.events.data.timescale import Moment
from foregraph.events.models.base import EventModel
from foregraph.events.models.registry import MODELS
from foregraph.events.process.incidence import Origins
from foregraph.events.process.risk import (
    PATHS,
)
from foregraph.files import PathLike
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord
from foregraph.tables.read import TableSource

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

AT_RISK, ENDED, NOT_ENTERED = "at risk", "ended", "not yet entered"
_WAITS = {"wait_median": 0.5, "wait_lower": 0.05, "wait_upper": 0.95}


@dataclass(kw_only=True, repr=False)
class Forecast(Result):
    """A row for each sequence, the highest risk first. Only those at risk have figures."""

    table_file: ClassVar[str] = "forecast.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE)
    model: EventModel
    source: Source
    window: str | None  # as a reader would say it; None where the model gives no window risks
    notes: list[str]

    @property
    def at_risk(self) -> pl.DataFrame:
        return self.table.filter(pl.col("status") == AT_RISK)

    def summary(self) -> str:
        rows = self.at_risk
        lines = [f"{len(self.table):,} sequences, of which {len(rows):,} are at risk."]
        if self.window:
            lines.append(
                f"Within {self.window}, {self.model.name} expects "
                f"{rows['expected_events'].sum():,.1f} events, "
                f"in {rows['risk'].sum():,.1f} of them."
            )
        return "\n".join(lines + self.notes)

    def plot(self) -> "Chart":
        from foregraph.events.report.charts import histogram

        if self.window:
            return histogram(self.at_risk["risk"], f"Risk of any event within {self.window}")
        return histogram(self.at_risk["next_type_probability"], "Chance of the likeliest next type")

    def report(self) -> str:
        from foregraph.events.report.pages import forecast_report

        return forecast_report(
            self.run,
            self.caption,
            self.source,
            model=self.model,
            rows=self.at_risk,
            window=self.window,
            chart=self.plot(),
            notes=self.notes,
        )


def forecast(
    model: PathLike | EventModel,
    events: TableSource,
    subjects: TableSource | None = None,
    *,
    within: str | float,
    as_of: Moment | None = None,
    paths: int = PATHS,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Forecast:
    """Forecast each sequence from the end of its follow-up, or from `as_of` if that is earlier.

    Args:
        within: the window, such as "90d", or a number in the unit of the table's times.
        paths: how many futures are simulated for each sequence.
    """
    check_range("paths", paths, 2, 65536)
    run, fitted = RunRecord("events forecast", seed), MODELS.fitted(model)
    encoding = fitted.encoding
    with run.stage("Reading the histories"):
        source = read_for_model(encoding, events, subjects, **reading)
    source.record(run, model=fitted.name, within=within, as_of=as_of, paths=paths)
    if encoding.followed and not source.histories.followed:
        source = replace(source, histories=_entered_at_zero(source.histories))
    histories, scale = source.histories, source.timescale
    window = scale.duration(within, "--within")
    if encoding.followed and window > encoding.horizon * (1 + 1e-9):
        raise InputError(
            f"--within is longer than any follow-up that the model has seen "
            f"({scale.length(encoding.horizon)}). Use a shorter window."
        )
    start, status, notes = _starting_points(source, as_of)
    chosen = np.flatnonzero(status == AT_RISK)
    if not len(chosen):
        raise InputError("No sequence is at risk then: each has ended, or has not yet entered.")
    known = replace(histories, end=np.maximum(histories.end, start))
    with run.stage("Forecasting the next event"):
        now = Origins(known, chosen, start[chosen])
        columns = _next_event(fitted, now, scale.factor)
    if encoding.followed:
        with run.stage("Simulating the window"):
            ahead = fitted.incidence(now, [window], paths, seed)
        risk, count = ahead.risk[:, 0], ahead.count[:, 0]
        columns = {"risk": risk[:, 0], "expected_events": count[:, 0], **columns}
        for prefix, values in ("risk_of", risk[:, 1:]), ("count_of", count[:, 1:]):
            columns |= {f"{prefix}_{k}": v for k, v in zip(encoding.types, values.T, strict=True)}
    else:
        notes.append(NO_FOLLOW_UP + " The waiting times assume that there is a next event.")
    ids = pl.Series("sequence", histories.ids.tolist(), pl.String)
    figures = pl.DataFrame(
        {"sequence": ids.gather(chosen), "from": scale.write(start[chosen]), **columns}
    )
    table = pl.DataFrame([ids, pl.Series("status", status)]).join(
        figures.fill_nan(None), "sequence", "left"
    )
    order = ["risk" if encoding.followed else "next_type_probability", "sequence"]
    return Forecast(
        table=table.sort(order, descending=[True, False], nulls_last=True),
        run=run,
        model=fitted,
        source=source,
        window=scale.length(window) if encoding.followed else None,
        notes=notes,
    )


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
