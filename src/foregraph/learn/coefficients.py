"""coefficients.csv, which has the same columns and the same 95% intervals in every task."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

COEFFICIENTS_FILE = "coefficients.csv"
CONFIDENCE = 0.95


def coefficient_table(
    terms: Sequence[str],
    estimate: ArrayLike,
    std_error: ArrayLike,
    *,
    references: Mapping[str, str] | None = None,
    degrees_of_freedom: ArrayLike = np.inf,
    is_positive: ArrayLike = False,
    is_log_ratio: ArrayLike | None = None,
) -> pl.DataFrame:
    """Wald intervals and p-values. A figure that the data do not fix is NaN, and comes out blank.

    Args:
        references: for each term that is a category's level, the level that it is compared with.
        is_positive: marks parameters that cannot be negative. Their intervals are drawn on the log
            scale, and they have no test, because zero is their bound.
        is_log_ratio: marks log rate ratios, and adds the columns of the ratios themselves.
    """
    value, error = np.asarray(estimate, float), np.asarray(std_error, float)
    margin = np.outer([-1, 1], stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2) * error)
    with np.errstate(all="ignore"):
        lower, upper = np.where(is_positive, value * np.exp(margin / value), value + margin)
        p_value = np.where(is_positive, np.nan, 2 * stdtr(degrees_of_freedom, -abs(value / error)))
        columns = {"estimate": value, "std_error": error, "lower": lower, "upper": upper}
        columns["p_value"] = p_value
        if is_log_ratio is not None:
            is_shown = np.asarray(is_log_ratio, bool) & (error > 0)
            ratios = np.where(is_shown, np.exp([value, lower, upper]), np.nan)
            columns |= zip(["rate_ratio", "ratio_lower", "ratio_upper"], ratios, strict=True)
    reference = pl.Series([(references or {}).get(term) for term in terms], dtype=pl.String)
    return pl.DataFrame({"term": list(terms), **columns, "reference": reference}).fill_nan(None)
