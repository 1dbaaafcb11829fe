"""What each event report shows."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from foregraph.events.data.source import Source
from foregraph.events.evaluation.diagnostics import event_effects
from foregraph.events.evaluation.scores import (
    brier_table,
    calibration_table,
    for_reading,
    pooled_risks,
)
from foregraph.events.models.base import ClassicalModel
from foregraph.events.report import charts
from foregraph.report.page import render

if TYPE_CHECKING:
    from foregraph.events.comparing import Comparison
    from foregraph.events.fitting import Fit
    from foregraph.events.forecasting import Forecast
    from foregraph.events.scoring import Scored
    from foregraph.events.simulating import Simulation

_MATRIX_TYPES, _TABLE_ROWS = 10, 25
_MOST_COEFFICIENTS = 120


def _page(
    name: str, result: "Fit | Scored | Forecast | Comparison | Simulation", **context: Any
) -> str:
    template = f"events/report/templates/{name}.html"
    return render(template, run=result.run, result=result, counted=result.source.counted, **context)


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


def _effects(fit: "Fit") -> dict[str, Any] | None:
    """What one type does to another: a Hawkes model's own matrix, or a probe of a network."""
    model, histories = fit.model, fit.source.histories
    encoding = model.encoding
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
        probed = fit.check.held if fit.check else histories
        values, lag = event_effects(model, probed, slots, usual), fit.source.timescale.length(usual)
    causing = ~np.isin(shown, encoding.terminal)
    if not causing.any():
        return None
    causes = [name for name in shown if name not in encoding.terminal]
    return {"chart": charts.matrix_chart(values[:, causing], shown, causes, bool(lag)), "lag": lag}


def _coefficients(fit: "Fit") -> list[pl.DataFrame]:
    """Rate ratios, then the other parameters; the excitations have their matrix."""
    if (table := fit.coefficients) is None:
        return []
    is_ratio = pl.Series([row.is_log_ratio for row in fit.model.coefficients])
    ratios = table.filter(is_ratio).select(
        "term", "type", "rate_ratio", "p_value", lower="ratio_lower", upper="ratio_upper"
    )
    others = table.filter(~is_ratio & ~pl.col("term").str.starts_with("excitation by "))
    tables = [
        ratios.select("term", "type", "rate_ratio", "lower", "upper", "p_value"),
        others.select("term", "type", "estimate", "std_error", "lower", "upper"),
    ]
    return [part.head(_MOST_COEFFICIENTS) for part in tables if len(part)]


def fit_report(fit: "Fit") -> str:
    source, check, held_out = fit.source, fit.check, None
    types, scale = source.histories.types, source.timescale
    if check:
        risks = check.fold_scores[0].risks
        held_out = {
            "summary_scores": for_reading(fit.table, types),
            "rescaling": charts.rescaling_chart(check.rescaling),
            "window": scale.length(check.window) if check.window else None,
            "calibration": risks and charts.calibration_chart(calibration_table(risks, types)),
            "brier": _commonest_outcomes(brier_table(check.fold_scores, types)),
        }
    return _page(
        "fit",
        fit,
        data=_data(source),
        held_out=held_out,
        sequence=charts.sequence_chart(fit.model, source.histories, scale),
        effects=_effects(fit),
        coefficients=_coefficients(fit),
    )


def score_report(scored: "Scored") -> str:
    assert scored.rescaling is not None
    histories = scored.source.histories
    return _page(
        "score",
        scored,
        summary_scores=for_reading(scored.summary_scores, scored.model.encoding.types),
        rescaling=charts.rescaling_chart(scored.rescaling),
        sequence=charts.sequence_chart(scored.model, histories, scored.source.timescale),
    )


def forecast_report(forecast: "Forecast") -> str:
    rows, types, by_type = forecast.at_risk, forecast.model.encoding.types, None
    if forecast.window:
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
        "forecast", forecast, chart=forecast.plot(), by_type=by_type, top=rows[:_TABLE_ROWS, shown]
    )


def comparison_report(comparison: "Comparison") -> str:
    source, first = comparison.source, comparison.fold_scores[0].name
    types = source.histories.types
    summary_scores, risks = (
        for_reading(comparison.table, types),
        pooled_risks(comparison.fold_scores, first),
    )
    measures = [name for name in ("accuracy", "log_likelihood") if name in summary_scores.columns]
    return _page(
        "compare",
        comparison,
        summary_scores=summary_scores,
        figures=[charts.score_chart(summary_scores, comparison.folds, name) for name in measures],
        first=first,
        window=source.timescale.length(comparison.window) if comparison.window else None,
        calibration=risks and charts.calibration_chart(calibration_table(risks, types)),
        brier=_commonest_outcomes(comparison.brier),
    )


def simulation_report(simulation: "Simulation") -> str:
    return _page("simulate", simulation, data=_data(simulation.source))
