"""Times and lengths of time as users give them, and as they get them back."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.tables.dates import AmbiguousDateError, parse_dates
from foregraph.tables.durations import duration_days, unit_days
from foregraph.tables.numbers import as_number
from foregraph.tables.table import Table

Moment = str | float | date
_MICROSECONDS_A_DAY = 86_400e6
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?$"
_EPOCH_SECONDS = 3e8  # 1979


@dataclass(frozen=True)
class Timescale:
    """How one table writes time: as dates, which are counted in days from 1970, or as numbers.

    Attributes:
        unit: what a number counts, if known.
        epoch: whether numbers count from 1970.
        model_unit: that of a fitted model. Times are converted to it when read, and back again.
    """

    dates: bool = False
    unit: str | None = None
    epoch: bool = False
    date_order: str | None = None
    model_unit: str | None = None

    @classmethod
    def of(cls, table: Table, column: str, unit: str | None) -> Self:
        text = table.text(column)
        order = table.options.date_order
        if column in table.duration_columns:
            return cls(False, unit or "d", False, order)
        compact = unit in (None, "d") and len(text) > 0 and text.str.contains(_COMPACT_DATE).all()
        # By the majority, so that the error for a mistyped number does not ask for a date.
        like_dates = text.str.contains(
            r"\d[-/ ]\w+[-/ ,]|\d\.\d+\.\d+($|[ ,T]+\d+:)|^\d{4}-\d\d$|[A-Za-z]{3}.*\d"
        )
        like_dates &= ~text.str.contains(r"^-?\d{1,3}([ .]\d{3})+([.,]\d+)?$")
        if compact or like_dates.sum() > len(text) / 2:
            return cls(True, "d", False, order)
        values = table.numbers(column).to_numpy()
        seconds = unit_days(unit) * 86_400 if unit else 1.0
        epoch = (
            len(values) > 0
            and seconds <= 1
            and values.min() * seconds > max(_EPOCH_SECONDS, values.max() * seconds / 6)
        )
        return cls(False, unit, bool(epoch), order)

    @property
    def calendar(self) -> bool:
        return self.dates or self.epoch

    @property
    def unit_days(self) -> float | None:
        return unit_days(self.unit) if self.unit else None

    @property
    def factor(self) -> float:
        """The model's units in one of the table's."""
        return (
            unit_days(self.unit) / unit_days(self.model_unit)
            if self.unit and self.model_unit
            else 1
        )

    def read(self, table: Table, column: str) -> Floats:
        if not self.dates:
            values = table.numbers(column)
            if column in table.duration_columns:
                if self.unit_days is None:
                    problem = "this is in days, and the events' times have no unit. Give time_unit."
                    table.fail(0, column, problem)
                values /= self.unit_days
            return (values * self.factor).to_numpy()
        return _days(table.dates(column)["start"]) * self.factor

    def moment(self, value: Moment, name: str) -> float:
        """A point in time given as a setting, written as the table writes it."""
        number = as_number(value)
        if not self.dates and number is not None and np.isfinite(number):
            return number * self.factor
        if not self.calendar or not self.unit_days:
            raise InputError(f"{name} must be a number, as the table's times are; got {value!r}.")
        try:
            found = parse_dates(pl.Series([str(value).strip()]), self.date_order)
        except AmbiguousDateError as error:
            raise InputError(f"{name} is {value!r}: {error}") from error
        if found["start"][0] is None:
            raise InputError(f"{name} must be a date such as 2021-03-15; got {value!r}.")
        whole = found["precision"][0] in ("year", "month")
        instant = found["last_day"].cast(pl.Datetime("us")) if whole else found["start"]
        return float(_days(instant)[0] / self.unit_days) * self.factor

    def duration(self, value: str | float, name: str) -> float:
        """A positive length of time: "90d", or a number in the table's own unit."""
        number = as_number(value)
        if number is not None:
            if not 0 < number < np.inf:
                raise InputError(f"{name} must be more than 0; got {value!r}.")
            return number * self.factor
        days = duration_days(str(value))
        if self.unit_days is None:
            raise InputError(
                f"{name} is {value}, and the table's times are bare numbers. Say what they count, "
                f"such as --time-unit d, or give {name} as a number in their unit."
            )
        return days / self.unit_days * self.factor

    def write(self, times: Floats) -> pl.Series:
        """Times as the table writes them."""
        times = times / self.factor
        if not self.dates:
            return pl.Series(times, dtype=pl.Float64)
        instants = pl.Series(np.round(times * _MICROSECONDS_A_DAY / 1000)).cast(pl.Int64)
        moments = instants.cast(pl.Datetime("ms"))
        return moments.dt.date() if (instants % 86_400_000 == 0).all() else moments

    def show(self, time: float) -> str:
        return str(self.write(np.array([time]))[0]) if self.dates else f"{time / self.factor:.12g}"

    def length(self, value: float) -> str:
        """A length of time for a reader."""
        value /= self.factor
        text = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{text} {self.unit or 'time unit' + 's' * (value != 1)}"


def _days(instants: pl.Series) -> Floats:
    days: Floats = instants.dt.epoch("us").to_numpy() / _MICROSECONDS_A_DAY
    return days
