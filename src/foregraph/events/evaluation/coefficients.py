"""A classical model's estimates as a table, and what to say of a Cox model's."""

import numpy as np
import polars as pl

from foregraph.events.data.histories import Histories
from foregraph.events.models.base import EventModel
from foregraph.events.models.classical.andersen_gill import AndersenGill
from foregraph.events.models.classical.cox_regression import ALL_TERMS
from foregraph.learn import coefficients
from foregraph.wording import abridged, p_value

DRIFT_FILE = "proportional_hazards.csv"
_ALPHA = 0.05  # shared among the tests
_SIGNED = ("growth", "correction")


def coefficient_table(model: EventModel) -> pl.DataFrame | None:
    if not (rows := model.coefficients):
        return None
    terms, types, estimate, error, is_log_ratio = zip(*rows, strict=True)
    table = coefficients.coefficient_table(
        terms,
        estimate,
        error,
        references=model.encoding.references,
        is_positive=[not (row.is_log_ratio or row.term in _SIGNED) for row in rows],
        is_log_ratio=is_log_ratio,
    )
    return table.insert_column(3, pl.Series("type", types, pl.String))


def drift_table(model: EventModel) -> pl.DataFrame | None:
    """A Cox model's tests of proportional hazards."""
    tests = model.fitted.get("drift_tests") if isinstance(model, AndersenGill) else None
    return (
        pl.DataFrame(tests).select("type", "term", "chi_square", "df", "p_value") if tests else None
    )


def cox_notes(model: EventModel) -> list[str]:
    """What a reader of a Cox model's rate ratios should know."""
    if not isinstance(model, AndersenGill):
        return []
    notes, tests = [], model.fitted["drift_tests"]
    single = [test for test in tests if test["term"] != ALL_TERMS]
    if drifting := [t for t in single if t["p_value"] * len(single) < _ALPHA]:
        named = abridged(
            [f"{t['term']} on {t['type']} ({p_value(t['p_value'], 'p')})" for t in drifting]
        )
        notes.append(
            f"Hazards are not proportional for {named}. Such a rate ratio is an average over time. "
            "Consider --strata, or the default model for risks."
        )
    if model.interactions:
        notes.append(
            "The own effect of a covariate that interacts is that where the other is 0, or at its "
            "reference level."
        )
    if model.frailty:
        found = [
            f"{t['type']}: {p_value(t['p_value'], 'p')}" for t in model.fitted["frailty_tests"]
        ]
        notes.append(
            f"Rate ratios are between patients of equal frailty. Test of no frailty, for "
            f"{abridged(found, '; ')}."
            if found
            else "No patient has any type twice, so no frailty was fitted."
        )
    return notes


def strata_notes(model: EventModel, histories: Histories) -> list[str]:
    """A sentence if some risks are not those of a Cox model's own strata."""
    if not (isinstance(model, AndersenGill) and model.strata):
        return []
    steps = model.steps(histories)
    is_new = model.group_of(steps.inputs.covariates) == len(model.fitted["groups"])
    is_new &= steps.inputs.since_entry >= 0
    if not len(ids := histories.ids[np.unique(steps.sequence[is_new])]):
        return []
    return [
        f"{len(ids):,} sequences ({abridged(ids.tolist(), most=3)}) are in a stratum that the fit "
        "never met. They are given the baseline of all strata together."
    ]
