"""What each event report shows."""

from typing import Any

import numpy as np
import polars as pl

from foregraph.events.data.source import Source
from foregraph.events.evaluation.diagnostics import Rescaling, event_effects
from foregraph.events.evaluation.held_out import Validation
from foregraph.events.evaluation.scores import (
    FoldScore,
    brier_table,
    calibration_table,
    for_reading,
    pooled_risks,
)
from foregraph.events.models.base import ClassicalModel, EventModel
from foregraph.events.report import charts
from foregraph.learn.comparison import leads
from foregraph.report.charts import Chart
from foregraph.report.page import render
from foregraph.run import RunRecord

_MATRIX_TYPES, _TABLE_ROWS = 10, 25
_MOST_COEFFICIENTS = 120


def _page(name: str, run: RunRecord, caption: str, source: Source, **context: Any) -> str:
    frame = {"run": run, "result": {"caption": caption}, "counted": source.counted}
    return render(f"events/report/templates/{name}.html", source=source, **frame, **context)


def _data(source: Source) -> dict[str, Any]:
    return {
        "events": charts.event_chart(source),
        "cumulative": charts.mean_cumulative_chart(source),
    }


def _commonest_outcomes(brier: pl.DataFrame | None) -> pl.DataFrame | None:
    if brier is None:
        return None
    rows = _TABLE_ROWS if len(brier) > 2 else 1
    return brier.sort("observed_risk", descending=True, maintain_order=True).head(rows)


def _effects(model: EventModel, source: Source, check: Validation | None) -> dict[str, Any] | None:
    """What one type does to another: a Hawkes model's own matrix, or a probe of a network."""
    histories, encoding = source.histories, model.encoding
    shown = [histories.types[code] for code in charts.commonest_types(histories, _MATRIX_TYPES)]
    shown = [name for name in shown if name in encoding.types]
    slots = np.array([encoding.types.index(name) for name in shown])
    lag = None
    if "excitation" in model.state:
        values = model.state["excitation"][np.ix_(slots, slots)]
    elif isinstance(model, ClassicalModel):
        return None
    else:
        usual = float(np.quantile(model.steps(histories).gaps(), 0.25))
        probed = check.held if check else histories
        values, lag = event_effects(model, probed, slots, usual), source.timescale.length(usual)
    causing = ~np.isin(shown, encoding.terminal)
    if not causing.any():
        return None
    causes = [name for name in shown if name not in encoding.terminal]
    return {"chart": charts.matrix_chart(values[:, causing], shown, causes, bool(lag)), "lag": lag}


def _coefficients(model: EventModel, table: pl.DataFrame | None) -> list[pl.DataFrame]:
    """Rate ratios, then the other parameters; the excitations have their matrix."""
    if table is None:
        return []
    is_ratio = pl.Series([row.is_log_ratio for row in model.coefficients])
    ratios = table.filter(is_ratio).select(
        "term", "type", "rate_ratio", "p_value", lower="ratio_lower", upper="ratio_upper"
    )
    others = table.filter(~is_ratio & ~pl.col("term").str.starts_with("excitation by "))
    tables = [
        ratios.select("term", "type", "rate_ratio", "lower", "upper", "p_value"),
        others.select("term", "type", "estimate", "std_error", "lower", "upper"),
    ]
    return [part.head(_MOST_COEFFICIENTS) for part in tables if len(part)]


def fit_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    model: EventModel,
    check: Validation | None,
    table: pl.DataFrame,
    coefficients: pl.DataFrame | None,
    notes: list[str],
) -> str:
    held_out = None
    types, scale = source.histories.types, source.timescale
    if check:
        risks = check.fold_scores[0].risks
        held_out = {
            "summary_scores": for_reading(table, types),
            "rescaling": charts.rescaling_chart(check.rescaling),
            "window": scale.length(check.window) if check.window else None,
            "calibration": risks and charts.calibration_chart(calibration_table(risks, types)),
            "brier": _commonest_outcomes(brier_table(check.fold_scores, types)),
        }
    return _page(
        "fit",
        run,
        caption,
        source,
        model=model.name,
        check=check,
        notes=notes,
        data=_data(source),
        held_out=held_out,
        sequence=charts.sequence_chart(model, source.histories, scale),
        effects=_effects(model, source, check),
        coefficients=_coefficients(model, coefficients),
    )


def score_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    model: EventModel,
    summary_scores: pl.DataFrame,
    rescaling: Rescaling,
) -> str:
    return _page(
        "score",
        run,
        caption,
        source,
        model=model.name,
        test=rescaling,
        summary_scores=for_reading(summary_scores, model.encoding.types),
        rescaling=charts.rescaling_chart(rescaling),
        sequence=charts.sequence_chart(model, source.histories, source.timescale),
    )


def forecast_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    model: EventModel,
    rows: pl.DataFrame,
    window: str | None,
    chart: Chart,
    notes: list[str],
) -> str:
    types, by_type = model.encoding.types, None
    if window:
        risks, counts = (
            rows.select(rows[f"{p}_of_{name}"] for name in types).to_numpy()
            for p in ("risk", "count")
        )
        columns = {
            "mean_risk": risks.mean(0),
            "highest_risk": risks.max(0),
            "expected_events": counts.sum(0),
        }
        by_type = (
            pl.DataFrame({"type": types, **columns})
            .sort("mean_risk", descending=True)
            .head(_TABLE_ROWS)
        )
    shown = [
        name for name in rows.columns if not name.startswith(("risk_of_", "count_of_", "status"))
    ]
    return _page(
        "forecast",
        run,
        caption,
        source,
        model=model.name,
        rows=rows,
        window=window,
        notes=notes,
        chart=chart,
        by_type=by_type,
        top=rows[:_TABLE_ROWS, shown],
    )


def comparison_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    table: pl.DataFrame,
    folds: pl.DataFrame,
    fold_scores: list[FoldScore],
    differences: pl.DataFrame,
    design: str,
    window: float | None,
) -> str:
    first = fold_scores[0].name
    types = source.histories.types
    summary_scores, risks = (
        for_reading(table, types),
        pooled_risks(fold_scores, first),
    )
    measures = [name for name in ("accuracy", "log_likelihood") if name in summary_scores.columns]
    return _page(
        "compare",
        run,
        caption,
        source,
        design=design,
        leads=pl.concat(leads(differences, name) for name in measures),
        summary_scores=summary_scores,
        figures=[charts.score_chart(summary_scores, folds, name) for name in measures],
        first=first,
        window=source.timescale.length(window) if window else None,
        calibration=risks and charts.calibration_chart(calibration_table(risks, types)),
        brier=_commonest_outcomes(brier_table(fold_scores, types)),
    )


def simulation_report(run: RunRecord, caption: str, source: Source, model: str) -> str:
    return _page("simulate", run, caption, source, model=model, data=_data(source))
