"""The same areas at several times: the periods, and a grid with a cell for each area and period."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.nodes.data.node_data import NodeData
from foregraph.tables.covariates import Values, is_numeric
from foregraph.tables.dates import day_date
from foregraph.tables.table import Table

MAX_PERIODS = 200
_SPAN = r"^(\d{4}) ?[-–/] ?(\d\d|\d{4})$"
_PART = r"(?i)^(\d{4})[-/ ]?([QW])(\d\d?)$"

# Each period's place on an even scale, and how to spell any other place.
_Scale = tuple[Floats, Callable[[float], str]]


@dataclass(frozen=True)
class Panel:
    """The grid runs area by area. It ends with a period that has no values, which is forecast.

    Attributes:
        column: the time column's name.
        labels: each period as the table spells it.
        times: each period's time, in usual steps from the first.
        rows: for each cell, its row of the table, or else the area's nearest earlier or later one.
        is_given: whether that row is the cell's own.
        in_table: how many of the periods the table has.
        forecast: the period after the last that has a value.
    """

    column: str
    labels: pl.Series
    times: Floats
    rows: Ints
    is_given: Bools
    in_table: int
    forecast: int

    @property
    def file_order(self) -> Ints:
        """The table's cells in its order, and then those that it lacks."""
        given = np.flatnonzero(self.is_given)
        is_lacking = ~self.is_given & (np.arange(len(self.rows)) % len(self.times) < self.in_table)
        order: Ints = np.r_[given[np.argsort(self.rows[given])], np.flatnonzero(is_lacking)]
        return order

    def completed(self, data: NodeData) -> NodeData:
        """From the `rows` of the table. A blank feature takes the area's nearest value."""
        data = data.hiding(~self.is_given)

        def carried(values: Values) -> Values:
            is_blank = np.isnan(values) if is_numeric(values) else values == ""
            return values[_nearest(~is_blank.reshape(-1, len(self.times)))]

        exposure = data.exposure
        if exposure is not None:  # that of a count is never made up
            exposure = np.where(data.suppressed, exposure, carried(exposure))
        columns = {name: carried(values) for name, values in data.columns.items()}
        return replace(data, columns=columns, exposure=exposure)


def _nearest(is_present: Bools) -> Ints:
    """For each cell, the area's latest that is present by then, or else its first."""
    areas, periods = is_present.shape
    latest = np.maximum.accumulate(is_present * np.arange(periods), axis=1)
    period = np.maximum(latest, is_present.argmax(axis=1)[:, None])
    cells: Ints = (period + periods * np.arange(areas)[:, None]).ravel()
    return cells


def read_panel(table: Table, column: str, area: Ints, has_value: Bools) -> Panel:
    """`area` numbers the area of each row."""
    text = table.text(column)
    spellings = text.unique(maintain_order=True)
    places, spell = _scale(table, column, spellings)
    times, first = np.unique(places, return_index=True)
    if not 2 <= len(times) <= MAX_PERIODS:
        raise InputError(
            f"--time takes 2 to {MAX_PERIODS} periods, and {column} has {len(times):,}. "
            + ("Leave --time out." if len(times) < 2 else "Group them, as into months or years.")
        )
    period = text.replace_strict(spellings, np.searchsorted(times, places)).to_numpy()
    repeats = ~pl.Series(area * len(times) + period).is_first_distinct()
    table.reject(repeats, column, "this id already has a row for this time. Keep one.")
    labels, in_table = spellings.gather(first), len(times)
    step, forecast = np.quantile(np.diff(times), 0.5, method="lower"), period[has_value].max() + 1
    if forecast == in_table:
        times = np.r_[times, times[-1] + step]
        labels = pl.concat([labels, pl.Series([spell(times[-1])])])
    if column in table.number_columns and labels.cast(float, strict=False).is_not_null().all():
        labels = labels.cast(float)
        labels = labels.cast(int) if (labels % 1 == 0).all() else labels
    own = np.full((area.max() + 1, len(times)), -1)
    own[area, period] = np.arange(len(area))
    rows = own.ravel()[_nearest(own >= 0)]
    times = (times - times[0]) / step
    return Panel(column, labels, times, rows, own.ravel() >= 0, in_table, int(forecast))


def _scale(table: Table, column: str, spellings: pl.Series) -> _Scale:
    bare = spellings.str.replace(r" \(.*\)$", "")  # as in CDC WONDER's "2023 (provisional)"
    if scale := _spans(bare) or _parts_of_years(bare):
        return scale
    frame = table.frame.select(pl.col(column).replace(spellings, bare))
    distinct = Table(frame, table.name, table.rows, table.options, separator=table.separator)
    distinct = distinct.filter(table.frame[column].is_first_distinct())
    is_compact_date = bare.str.contains(r"^(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?$").all()
    if not is_compact_date and bare.str.contains(r"^[+-]?\d+([.,]\d+)?$").all():
        return distinct.numbers(column).to_numpy(), lambda place: f"{place:.12g}"
    dates = distinct.dates(column)
    days = dates["start"].dt.date()
    is_last = (days == days.dt.month_end()).all()
    if not is_last and days.dt.day().n_unique() > 1:
        numbers = days.cast(int).to_numpy().astype(float)
        return numbers, lambda place: str(day_date(int(place)))

    def spell(place: float) -> str:
        first = pl.Series([date(int(place) // 12, int(place) % 12 + 1, 1)])
        if (dates["precision"] == "month").all():
            return str(first[0])[:7]
        last: date = first.dt.month_end()[0]
        return str(last if is_last else last.replace(day=min(days[0].day, last.day)))

    return (12 * days.dt.year() + days.dt.month() - 1).to_numpy().astype(float), spell


def _spans(labels: pl.Series) -> _Scale | None:
    """Such as 2019/20 or 2015-2019. Unlike months, they all run the same number of years."""
    found = [match for label in labels if (match := re.match(_SPAN, label))]
    lengths = {(int(match[2]) - int(match[1])) % 100 for match in found}
    if len(found) < len(labels) or len(lengths) > 1:
        return None
    length, joint, digits = lengths.pop(), labels[0][4 : found[0].start(2)], len(found[0][2])
    starts = np.array([float(match[1]) for match in found])
    return starts, lambda place: f"{place:.0f}{joint}{f'{place + length:.0f}'[-digits:]}"


def _parts_of_years(labels: pl.Series) -> _Scale | None:
    """Quarters such as 2020Q1, or ISO weeks such as 2020-W05."""
    found = [match for label in labels if (match := re.match(_PART, label))]
    if len(found) < len(labels):
        return None
    joint, (years, parts) = (
        labels[0][4 : found[0].start(3)],
        np.array([m.group(1, 3) for m in found], int).T,
    )
    if joint[-1] in "Qq":
        return 4.0 * years + parts - 1, lambda place: f"{place // 4:.0f}{joint}{place % 4 + 1:.0f}"
    starts = np.array([date.fromisocalendar(year, 1, 1).toordinal() for year in years])

    def spell(place: float) -> str:
        year, week, _ = date.fromordinal(int(place)).isocalendar()
        return f"{year}{joint}{week:02d}"

    return starts + 7.0 * (parts - 1), spell
