"""A classical model's estimates as a table, with intervals and rate ratios."""

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from foregraph.events.models.base import EventModel


def coefficient_table(model: EventModel) -> pl.DataFrame | None:
    if not (rows := model.coefficients):
        return None
    estimate = np.array([row.estimate for row in rows], float)
    error = np.array([row.std_error for row in rows], float)
    is_ratio = np.array([row.is_log_ratio for row in rows])
    # An interval for a quantity that cannot be negative is drawn on the log scale.
    is_signed = is_ratio | np.isin([row.term for row in rows], ["growth", "correction"])
    margin = ndtri(0.975) * error
    with np.errstate(all="ignore"):
        lower = np.where(is_signed, estimate - margin, estimate * np.exp(-margin / estimate))
        upper = np.where(is_signed, estimate + margin, estimate * np.exp(margin / estimate))
        ratios = np.where(is_ratio & (error > 0), np.exp([estimate, lower, upper]), np.nan)
        p_value = np.where(is_signed, 2 * ndtr(-abs(estimate / error)), np.nan)
    columns = {
        "term": [row.term for row in rows],
        "estimate": estimate,
        "std_error": error,
        "type": pl.Series([row.type for row in rows], dtype=pl.String),
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
        **dict(zip(["rate_ratio", "ratio_lower", "ratio_upper"], ratios, strict=True)),
    }
    return pl.DataFrame(columns).fill_nan(None)
