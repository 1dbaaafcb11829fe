"""What the report of a forecast shows."""

from collections.abc import Sequence

import polars as pl

from foregraph.events.data.source import Source
from foregraph.events.evaluation.explanations import ASSOCIATION, NO_RECORD
from foregraph.events.evaluation.findings import percent
from foregraph.events.evaluation.questions import Window, risk_column
from foregraph.events.report import charts, risk_charts
from foregraph.events.report.pages import TABLE_ROWS, page
from foregraph.report.charts import Chart
from foregraph.run import RunRecord

_DRIVERS_DRAWN, _DRIVERS_NAMED = 6, 3
_LABEL = (
    pl.when(pl.col("compared_with") == NO_RECORD)
    .then(pl.format("{} ({})", "driver", "value"))
    .otherwise(pl.format("{} {} (typical: {})", "driver", "value", "compared_with"))
)


def _by_type(rows: pl.DataFrame, types: Sequence[str]) -> pl.DataFrame:
    risks, counts = (
        rows.select(rows[f"{p}_of_{name}"] for name in types).to_numpy() for p in ("risk", "count")
    )
    table = pl.DataFrame({"type": types, "mean": risks.mean(0), "highest": risks.max(0)})
    table = table.with_columns(expected_events=counts.sum(0)).sort("mean", descending=True)
    worded = pl.col("mean", "highest").map_elements(percent, pl.String).name.suffix("_risk")
    return table.head(TABLE_ROWS).select("type", worded, "expected_events")


def _highest(
    rows: pl.DataFrame, outcome: str, windows: Sequence[Window], drivers: pl.DataFrame | None
) -> pl.DataFrame:
    top = rows.head(TABLE_ROWS)
    table = top.select("sequence", "from")
    for window in windows:
        name = risk_column(outcome, window)
        cells = [percent(risk) for risk in top[name]]
        if f"{name}_lower" in top and not top[f"{name}_lower"].has_nulls():
            limits = top[f"{name}_lower", f"{name}_upper"].rows()
            cells = [
                f"{c} ({percent(a)} to {percent(b)})"
                for c, (a, b) in zip(cells, limits, strict=True)
            ]
        table = table.with_columns(pl.Series(f"{outcome} within {window.label}", cells))
    if drivers is None:
        return table.with_columns(top["expected_events", "next_type"])
    raising = drivers.filter(pl.col("effect") > 0).group_by("sequence")
    words = raising.agg(raised_most_by=pl.col("label").head(_DRIVERS_NAMED).str.join("; "))
    return table.join(words, "sequence", "left", maintain_order="left")


def _patients(
    source: Source, rows: pl.DataFrame, name: str, curves: pl.DataFrame, drivers: pl.DataFrame
) -> list[tuple[str, Chart]]:
    """The three highest risks, and the middle and the lowest of those explained."""
    explained = rows.filter(pl.col("sequence").is_in(drivers["sequence"].implode()))
    rows = explained if len(explained) else rows
    places = sorted({0, 1, 2, len(rows) // 2, len(rows) - 1} & set(range(len(rows))))
    unit, unit_name = charts.clock(source.histories, source.timescale)
    curves = curves.filter(pl.col("sequence").is_in(rows["sequence"].gather(places).implode()))
    curves = curves.with_columns(pl.col("within") * source.timescale.factor / unit)
    top = curves.select(pl.max_horizontal("risk", "upper").max()).item()
    return [
        (
            f"Sequence {own}: {percent(risk)}",
            risk_charts.patient_chart(
                curves.filter(sequence=own),
                drivers.filter(sequence=own).head(_DRIVERS_DRAWN),
                f"Time ahead ({unit_name})",
                top,
            ),
        )
        for own, risk in rows[places, ["sequence", name]].rows()
    ]


def forecast_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    types: Sequence[str],
    rows: pl.DataFrame,
    outcome: str,
    windows: Sequence[Window],
    curves: pl.DataFrame | None,
    drivers: pl.DataFrame | None,
    what_if: pl.DataFrame | None,
    chart: Chart,
    opening: list[str],
    calibration: str,
    notes: list[str],
) -> str:
    patients, top = [], rows.drop("status").head(TABLE_ROWS)
    if curves is not None and drivers is not None:
        drivers = drivers.filter(outcome=outcome).with_columns(label=_LABEL)
        name = risk_column(outcome, windows[0])
        patients = _patients(source, rows, name, curves.filter(outcome=outcome), drivers)
    return page(
        "forecast",
        run,
        caption,
        source,
        opening=opening,
        calibration=calibration,
        window=windows[0].label if windows else None,
        outcome=outcome,
        notes=notes,
        chart=chart,
        association=ASSOCIATION,
        what_if=what_if,
        top=_highest(rows, outcome, windows, drivers) if windows else top,
        patients=patients,
        by_type=_by_type(rows, types) if windows else None,
    )
