"""Groups of patients, such as a trial's arms, by a covariate or any other column."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foregraph.errors import InputError
from foregraph.events.data.source import Source
from foregraph.tables.covariates import Values, as_values, holds_numbers, is_numeric, read_category
from foregraph.wording import abridged

_MOST_GROUPS, _MOST_BY_DEFAULT = 50, 12
_GAP = "(missing)"

# By column, each sequence's label. The labels are an enum, in the order to show them.
Groups = dict[str, pl.Series]


def read_groups(source: Source, names: Sequence[str]) -> Groups:
    """By each column's value at entry. A quantity is cut into thirds."""
    groups = {name: _labels(_at_entry(source, name)) for name in names}
    for name, labels in groups.items():
        if (count := labels.n_unique()) > _MOST_GROUPS:
            raise InputError(
                f"--by {name} makes {count:,} groups, and the limit is {_MOST_GROUPS}. Merge some."
            )
    return groups


def covariate_groups(source: Source) -> Groups:
    """Those of the first covariates that make a few groups."""
    names = list(source.histories.covariates)[:_MOST_BY_DEFAULT]
    groups = {name: _labels(_at_entry(source, name)) for name in names}
    return {name: own for name, own in groups.items() if 1 < own.n_unique() <= _MOST_BY_DEFAULT}


def _at_entry(source: Source, name: str) -> Values:
    histories = source.histories
    if own := histories.covariates.get(name):
        return own.values_and_gap[own.in_force(np.arange(len(histories)), histories.entry)]
    tables = [table for table in (source.subjects, source.table) if table is not None]
    table = next((table for table in tables if name in table), None)
    if table is None:
        columns = abridged(sorted({c for table in tables for c in table.frame.columns}), most=30)
        raise InputError(f"--by {name}: there is no such column. The columns are {columns}.")
    is_number = holds_numbers(table, name)
    values = table.numbers(name, gaps=True) if is_number else read_category(table, name, [])
    rows = pl.DataFrame({"sequence": table.frame["sequence"], "value": values})
    varies = rows.select(pl.col("value").drop_nulls().n_unique().over("sequence") > 1).to_series()
    table.reject(varies, name, "--by needs one value for each sequence, and this one has several.")
    ids = pl.DataFrame({"sequence": histories.ids.tolist()})
    found = ids.join(rows.drop_nulls().unique(), "sequence", "left", maintain_order="left")
    return as_values(found["value"])


def _labels(values: Values) -> pl.Series:
    if not is_numeric(values):
        levels = sorted(set(values.tolist()) - {"", _GAP})
        return pl.Series(np.where(values == "", _GAP, values), dtype=pl.Enum([*levels, _GAP]))
    is_gap = np.isnan(values)
    distinct = np.unique(values[~is_gap])
    if len(distinct) <= _MOST_BY_DEFAULT:
        tops = distinct
    else:
        tops = np.unique(np.quantile(values[~is_gap], [1 / 3, 2 / 3, 1], method="lower"))
    bottoms = distinct[np.searchsorted(distinct, np.append(-np.inf, tops)[:-1], "right")]
    levels = [
        f"{low:.12g}" if low == high else f"{low:g} to {high:g}"
        for low, high in zip(bottoms, tops, strict=True)
    ]
    labels = np.array([*levels, _GAP])[np.searchsorted(tops, values)]
    return pl.Series(labels, dtype=pl.Enum(list(dict.fromkeys([*levels, _GAP]))))
