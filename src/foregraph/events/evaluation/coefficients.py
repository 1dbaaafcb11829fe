"""A classical model's estimates as a table, with intervals and rate ratios."""

import polars as pl

from foregraph.events.models.base import EventModel
from foregraph.learn import coefficients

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
