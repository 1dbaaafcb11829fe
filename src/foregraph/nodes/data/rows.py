"""Which of the node table's rows are nodes."""

from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from foregraph.errors import InputError
from foregraph.tables.spelling import lookalike_notes, spelling_key
from foregraph.tables.table import Table
from foregraph.wording import abridged

# A fence or a footnote's mark, a heading, a lead-in such as "Source: CDC", or a sentence.
_REMARK = r"(?i)^(```|[*#†] |(notes?|sources?)$|[\w ]+:( |$)|(\S+ ){3,}\S+[.!?]$)"
_TOTAL = r"(?i)^(grand )?totals?:?$"

# Which of some ids the graph or another input names. Such a row is a node, whatever it looks like.
IsNamed = Callable[[pl.Series], pl.Series]


def node_rows(
    table: Table, target: str, where: Mapping[str, object], is_named: IsNamed, time: str | None
) -> tuple[Table, list[str]]:
    """The rows that have the values in `where` and are not totals or remarks, with notes."""
    notes = []
    if (first := _first_remark(table, target, is_named)) is not None:
        notes.append(f"In {Path(table.name).name}, row {first} and below are notes, not nodes.")
        table = table.filter(table.rows < first)
    totals = _is_marked_total(table)
    if totals.any():
        totals &= ~is_named(table.frame["id"])
    if time:  # an area's total over the periods has the area's id
        totals |= table.frame[time].is_null() & table.frame[:, 0].str.contains(_TOTAL).fill_null(
            False
        )
        totals |= table.frame[time].str.contains(_TOTAL).fill_null(False)
    if totals.any() and not totals.all():
        notes.append(
            f"Rows of totals in {Path(table.name).name} are left out: {totals.sum():,}, "
            f"starting at row {table.rows.filter(totals)[0]}."
        )
        table = table.filter(~totals)
    for column, wanted in where.items():
        values = table.frame[column]
        is_alike = spelling_key(values) == spelling_key(pl.Series([str(wanted)]))[0]
        differing = lookalike_notes(values.filter(is_alike), column)
        notes += differing
        table = table.filter(values == str(wanted) if differing else is_alike)
        if not len(table):
            some = abridged(values.drop_nulls().unique().sort().to_list(), most=10)
            raise InputError(f"No row of {table.name} has {column} = {wanted}. It has: {some}.")
    _check_unique(table, target, time)
    return table, notes


def _first_remark(table: Table, target: str, is_named: IsNamed) -> int | None:
    """Where remarks under the table begin. Each would pass for a node whose value is missing.

    The table reader drops those that any table could tell. These closing rows have no label, and
    the first is written as no id above it is.
    """
    remarks = table.frame["id"].str.contains(_REMARK).arg_true()
    if target not in table or not len(remarks):
        return None
    last_node = (table.frame[target].is_not_null() | is_named(table.frame["id"])).arg_true().max()
    if isinstance(last_node, int) and remarks[0] > last_node:
        cells = table.frame[remarks[0] :].select(pl.sum_horizontal(pl.all().is_not_null()))
        if (cells.to_series() <= max(2, table.frame.width // 2)).all():
            return int(table.rows[remarks[0]])
    return None


def _is_marked_total(table: Table) -> pl.Series:
    """A row of totals would be an enormous label. CDC WONDER marks one in its first column."""
    label = table.frame["id"].fill_null(table.frame[:, 0])
    return label.str.contains(_TOTAL).fill_null(False)


def is_state_total(ids: pl.Series) -> pl.Series:
    """The USDA and the Census list each state among its counties, with a FIPS code ending in 000.

    FIPS codes are told from other numbers by their form: a state of at most 78, then a county,
    which is nearly always odd.
    """
    codes = ids.cast(pl.Int64, strict=False)
    is_round = (codes % 1000 == 0).fill_null(False)
    counties = codes.filter(~is_round).drop_nulls().unique()
    are_fips = (
        len(counties) >= 3
        and counties.is_between(1001, 78_999).all()
        and (counties % 2).sum() >= 0.7 * len(counties)
    )
    has_counties = (codes // 1000).is_in([0, *(counties // 1000).unique()])
    return is_round & has_counties.fill_null(False) & are_fips


def _check_unique(table: Table, target: str, time: str | None) -> None:
    ids = table.text("id")
    if time:
        ids = ids + "\n" + table.text(time)
    repeats = ~ids.is_first_distinct()
    if not repeats.any():
        return
    advice = f"Keep one row for each node{' and period' if time else ''}."
    for column in table.frame.drop("id", target, strict=False):
        is_panel = not pl.DataFrame([ids, column]).is_duplicated().any()
        if is_panel and 2 * column.n_unique() <= len(ids):
            choice = f"{column.name}={column.max()!s}"
            advice = f"The table has a row for each {column.name}; choose one: --where {choice!r}."
            if not time and column.str.contains(r"\d").all():
                advice += f" If these are periods, model them together: --time {column.name!r}."
            break
    first = table.rows.filter(ids == ids.filter(repeats)[0])[0]
    table.reject(repeats, "id", f"this id is repeated from row {first}. {advice}")
