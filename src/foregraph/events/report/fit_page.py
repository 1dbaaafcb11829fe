"""What the report of a fit shows."""

from typing import Any

import numpy as np
import polars as pl

from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import ANY_EVENT
from foregraph.events.data.source import Source
from foregraph.events.evaluation.coefficients import coefficient_table, drift_table
from foregraph.events.evaluation.earlier_events import earlier_event_ratios
from foregraph.events.evaluation.explanations import ASSOCIATION
from foregraph.events.evaluation.findings import ValidationSummary
from foregraph.events.evaluation.held_out import HeldOut
from foregraph.events.evaluation.questions import default_outcomes
from foregraph.events.evaluation.scores import calibration_table, for_reading
from foregraph.events.evaluation.validation import Validation
from foregraph.events.models.base import EventModel
from foregraph.events.report import charts, risk_charts
from foregraph.events.report.pages import cumulative_charts, page
from foregraph.events.report.validation_sections import sections
from foregraph.report.charts import Chart, short
from foregraph.run import RunRecord

_MATRIX_TYPES, _EARLIER_TYPES, _OUTCOMES_DRAWN = 10, 6, 3
_MOST_ROWS, _MOST_IN_FOREST = 120, 30
_RATIO = "rate_ratio", "ratio_lower", "ratio_upper"


def _event_effects(
    model: EventModel, source: Source, outcomes: list[str]
) -> tuple[Chart, str] | None:
    """A Hawkes model's own matrix, or else hazard ratios from the data. With the caption."""
    histories, encoding = source.histories, model.encoding
    shown = [histories.types[code] for code in charts.commonest_types(histories, _MATRIX_TYPES)]
    shown = [name for name in shown if name in encoding.types]
    causes = [name for name in shown if name not in encoding.terminal]
    if causes and "excitation" in model.state:
        slots = ([encoding.types.index(name) for name in names] for names in (shown, causes))
        chart = charts.matrix_chart(model.state["excitation"][np.ix_(*slots)], shown, causes)
        return chart, "How many events one event sets off directly, in this model."
    ratios = earlier_event_ratios(histories, encoding, outcomes, causes[:_EARLIER_TYPES])
    if ratios is None:
        return None
    labels = [
        f"{short([kind], 14)[0]} after {short([term], 14)[0]}: {ratio:.3g}"
        for kind, term, ratio in ratios["type", "term", "rate_ratio"].rows()
    ]
    return risk_charts.ratio_forest(labels, ratios[_RATIO], "Hazard ratio", 620), (
        "Those who have had one event, against those who have not, with 95% intervals. These come "
        "from a Cox regression on the data, which allows for the covariates and for each other."
    )


def _in_round_steps(ratios: pl.DataFrame, encoding: Encoding) -> pl.DataFrame:
    """For ten years of age and the like, since the ratio for one may look like no effect."""
    steps = {
        term.label: 10.0 ** np.round(np.log10(term.scale))
        for term in encoding.terms
        if term.label == term.covariate and encoding.ranges.get(term.label, [0, 1]) != [0, 1]
    }
    words = {label: f"{label}, per {step:g}" for label, step in steps.items() if step != 1}
    step = pl.col("term").replace_strict(steps, default=1.0, return_dtype=pl.Float64)
    logs = zip(_RATIO, ("estimate", "lower", "upper"), strict=True)
    return ratios.with_columns(
        *((pl.col(log) * step + 0 * pl.col("std_error")).exp().alias(name) for name, log in logs),
        pl.col("term").replace(words),
    )


def _coefficients(model: EventModel, outcomes: list[str]) -> dict[str, Any]:
    """Rate ratios, and the other parameters; the excitations have their matrix."""
    if (table := coefficient_table(model)) is None:
        return {"ratios": None, "parameters": None}
    is_ratio = pl.Series([row.is_log_ratio for row in model.coefficients])
    others = table.filter(~is_ratio & ~pl.col("term").str.starts_with("excitation by "))
    others = others.select("term", "type", "estimate", "std_error", "lower", "upper")
    ratios = table.filter(is_ratio).sort(~pl.col("type").is_in(outcomes), maintain_order=True)
    ratios, forests = _in_round_steps(ratios, model.encoding), []
    for kind in outcomes:
        if len(own := ratios.filter(type=kind).drop_nulls("rate_ratio").head(_MOST_IN_FOREST)):
            chart = risk_charts.ratio_forest(own["term"].to_list(), own[_RATIO], "Rate ratio", 350)
            forests.append((kind, chart))
    limits = {"lower": "ratio_lower", "upper": "ratio_upper"}
    listed = ratios.select("term", "reference", "type", "rate_ratio", **limits, p_value="p_value")
    return {
        "ratios": {"charts": forests, "table": listed.head(_MOST_ROWS)} if len(ratios) else None,
        "parameters": others.head(_MOST_ROWS) if len(others) else None,
    }


def _held_out(check: HeldOut, table: pl.DataFrame, source: Source, plots: bool) -> dict[str, Any]:
    types, risks = source.histories.types, check.fold_scores[0].risks
    return {
        "summary_scores": for_reading(table, types),
        "rescaling": plots and charts.rescaling_chart(check.rescaling),
        "window": source.timescale.length(check.window) if check.window else None,
        "calibration": plots and risks and charts.calibration_chart(calibration_table(risks)),
    }


def _why_unchecked(check: HeldOut | None, source: Source) -> str:
    if check is None:
        return "This fit is unchecked: there were too few events to hold any out."
    if not source.histories.followed:
        return "This model gives no risks, because no follow-up was given. It predicts next events."
    return "Too few sequences were held out to check their risks. Each next event is checked below."


def fit_report(
    run: RunRecord,
    caption: str,
    source: Source,
    *,
    model: EventModel,
    check: HeldOut | None,
    table: pl.DataFrame,
    validation: Validation | None,
    verdict: ValidationSummary | None,
    covariate_effects: pl.DataFrame | None,
    window: str | None,
    mean_cumulative: pl.DataFrame,
    notes: list[str],
) -> str:
    outcomes = default_outcomes(model.encoding, source.histories)[:_OUTCOMES_DRAWN]
    types = [name for name in outcomes if name != ANY_EVENT] or model.encoding.types[
        :_OUTCOMES_DRAWN
    ]
    effects = [] if covariate_effects is None else covariate_effects.partition_by("outcome")
    drift = drift_table(model)
    return page(
        "fit",
        run,
        caption,
        source,
        model=model.name,
        verdict=verdict,
        unchecked=_why_unchecked(check, source),
        notes=notes,
        association=ASSOCIATION,
        **_coefficients(model, types),
        drift=None if drift is None else drift.head(_MOST_ROWS),
        covariate_effects=[
            (f"{own['outcome'][0]} within {window} of entry", risk_charts.effects_chart(own))
            for own in effects[:_OUTCOMES_DRAWN]
        ],
        event_effects=_event_effects(model, source, types),
        cumulative=cumulative_charts(source, mean_cumulative),
        checks=sections(validation) if validation else [],
        check=check,
        held_out=check and _held_out(check, table, source, plots=not validation),
    )
