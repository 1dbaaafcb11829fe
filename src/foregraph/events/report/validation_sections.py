"""A validation as the reports and the terminal show it."""

from typing import Any

import numpy as np
import polars as pl

from foregraph.events.evaluation.findings import asked
from foregraph.events.evaluation.validation import NULL, QUESTION, Validation
from foregraph.events.report import risk_charts

_MOST_DRAWN, _MOST_SUBGROUPS = 6, 24
_NAMES = {
    "observed_over_expected": "Observed / expected (1 is right)",
    "calibration_slope": "Calibration slope (1 is right)",
    "auc": "AUC (0.5 is chance)",
    "concordance": "Concordance",
    "brier": "Brier score (lower is better)",
    NULL: "Brier score, less the null model's",
    "scaled_brier": "Share of the null model's error removed",
}


def rows_of(table: pl.DataFrame, question: dict[str, str]) -> pl.DataFrame:
    return table.filter(**question).drop(QUESTION)


def _measures(scores: pl.DataFrame, name: str) -> pl.DataFrame:
    """A row a measure, with columns for the model, for Cox and for their difference."""
    rows: dict[str, dict[str, str]] = {label: {"measure": label} for label in _NAMES.values()}
    for row in scores.filter(pl.col("measure").is_in(list(_NAMES))).iter_rows(named=True):
        digits = 4 if row["measure"] == "brier" else 3 if row["against"] else 2
        value, low, high = (row[part] for part in ("estimate", "lower", "upper"))
        label = _NAMES[row["measure"]]
        column = f"{name} less {row['against']}" if row["against"] else row["model"]
        if row["against"] == NULL:
            label, column = _NAMES[NULL], name
        if value is not None and row["model"] != NULL:
            limits = "" if low is None else f" ({low:.{digits}f} to {high:.{digits}f})"
            rows[label][column] = f"{value:.{digits}f}{limits}"
    return pl.DataFrame([row for row in rows.values() if len(row) > 1]).fill_null("")


def sections(validation: Validation) -> list[dict[str, Any]]:
    """For each question its table, and for the first few their charts."""
    found = []
    for index, (check, _) in enumerate(validation.checks):
        question = check.question
        section = {"title": asked(question), **check.counts}
        section["table"] = _measures(rows_of(validation.scores, question), validation.model)
        section |= dict.fromkeys(["calibration", "benefit", "subgroups"])
        if index < _MOST_DRAWN and check.has_enough:
            benefit, top = rows_of(validation.net_benefit, question), np.quantile(check.risk, 0.97)
            curve = rows_of(validation.calibration, question)
            section["calibration"] = risk_charts.calibration_curve(curve)
            section["benefit"] = risk_charts.decision_curve(
                benefit, validation.model, 1.2 * float(top)
            )
            parts = rows_of(validation.subgroups, question).drop_nulls(["by", "ratio_lower"])
            if len(parts := parts.head(_MOST_SUBGROUPS)):
                labels = [f"{by}: {group}" for by, group in parts["by", "group"].rows()]
                ratios = parts["ratio", "ratio_lower", "ratio_upper"]
                section["subgroups"] = risk_charts.ratio_forest(
                    labels, ratios, "Observed / expected"
                )
        found.append(section)
    return found
