"""The frame of every event report, and the shorter ones."""

from typing import Any

import polars as pl

from foregraph.events.data.source import Source
from foregraph.events.evaluation.diagnostics import Rescaling
from foregraph.events.evaluation.findings import ValidationSummary
from foregraph.events.evaluation.mean_cumulative import mean_cumulative_table
from foregraph.events.evaluation.scores import (
    FoldScore,
    brier_table,
    calibration_table,
    for_reading,
    pooled_risks,
)
from foregraph.events.evaluation.validation import Validation
from foregraph.events.models.base import EventModel
from foregraph.events.report import charts
from foregraph.events.report.risk_charts import mean_cumulative_chart
from foregraph.events.report.validation_sections import sections
from foregraph.learn.comparison import leads
from foregraph.report.charts import Chart
from foregraph.report.page import render
from foregraph.run import RunRecord

TABLE_ROWS = 25
_CURVES = 6


def page(name: str, run: RunRecord, caption: str, source: Source, **context: Any) -> str:
    frame = {"run": run, "caption": caption, "counted": source.counted}
    return render(f"events/report/templates/{name}.html", source=source, **frame, **context)


def cumulative_charts(source: Source, curves: pl.DataFrame) -> list[tuple[str | None, Chart]]:
    """One for each column of groups, or else one for all."""
    histories, scale = source.histories, source.timescale
    time = pl.col("time") * scale.factor / charts.clock(histories, scale)[0]
    grouped = curves.drop_nulls("by")
    return [
        (own["by"][0], mean_cumulative_chart(own, time, charts.time_title(histories, scale)))
        for own in (grouped if len(grouped) else curves).partition_by("by")
        if len(own)
    ]


def _commonest_outcomes(brier: pl.DataFrame | None) -> pl.DataFrame | None:
    if brier is None:
        return None
    rows = TABLE_ROWS if len(brier) > 2 else 1
    return brier.sort("observed_risk", descending=True, maintain_order=True).head(rows)


def validation_report(
    run: RunRecord,
    caption: str,
    source: Source,
    validation: Validation,
    verdict: ValidationSummary,
    notes: list[str],
) -> str:
    context = {"model": validation.model, "verdict": verdict, "checks": sections(validation)}
    return page("validate", run, caption, source, notes=notes, **context)


def score_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    model: EventModel,
    summary_scores: pl.DataFrame,
    rescaling: Rescaling,
) -> str:
    return page(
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
    return page(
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
        calibration=risks and charts.calibration_chart(calibration_table(risks)),
        brier=_commonest_outcomes(brier_table(fold_scores)),
    )


def simulation_report(run: RunRecord, caption: str, source: Source, model: str) -> str:
    histories = source.histories
    shown = [histories.types[code] for code in charts.commonest_types(histories, _CURVES)]
    curves = cumulative_charts(
        source, mean_cumulative_table(histories, source.timescale, shown, {})
    )
    drawn = {"events": charts.event_chart(source), "cumulative": curves and curves[0][1]}
    return page("simulate", run, caption, source, model=model, **drawn)
