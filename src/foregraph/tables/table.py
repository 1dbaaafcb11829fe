"""A table as the user gave it: text, with enough provenance to point at a bad cell."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NoReturn, Self

import polars as pl

from foregraph.errors import InputError
from foregraph.tables.dates import AmbiguousDateError, parse_dates
from foregraph.tables.numbers import (
    MISSING,
    AmbiguousNumberError,
    check_one_scale,
    parse_numbers,
    shows_decimal,
)
from foregraph.tables.options import TableOptions


@dataclass(frozen=True)
class Table:
    """Every column is trimmed text, and an empty cell is null.

    Attributes:
        rows: each row's number in the file, as a spreadsheet shows it.
        checksums: the file's name and SHA-256; empty for a data frame.
        separator: what stands between the cells, in a text file.
        text_columns: those typed as text or categorical, whose digits are codes. In a text file
            they are quoted, and in a workbook kept as text, while other columns' numbers are not.
        number_columns: those that a data frame holds as numbers, which have no mark to doubt.
        duration_columns: those that it holds as lengths of time, which are given in days.
        stored_rows: by column, the rows in which a workbook holds a number and not typed text.
        footnotes: the first cell of each closing row that was dropped as a note.
    """

    frame: pl.DataFrame
    name: str
    rows: pl.Series
    options: TableOptions = field(default_factory=TableOptions)
    checksums: dict[str, str] = field(default_factory=dict)
    separator: str | None = None
    text_columns: frozenset[str] = frozenset()
    number_columns: frozenset[str] = frozenset()
    duration_columns: frozenset[str] = frozenset()
    stored_rows: dict[str, pl.Series] = field(default_factory=dict)
    footnotes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def filter(self, keep: pl.Series) -> Self:
        """The chosen rows, which keep their numbers."""
        return replace(self, frame=self.frame.filter(keep), rows=self.rows.filter(keep))

    def fail(self, index: int, column: str, problem: str) -> NoReturn:
        """Raise an error that names the file, the row, the column and the value."""
        value = self.frame[column][index]
        shown = "the cell is empty" if value is None else repr(value[:80])
        raise InputError(
            f"{self.name}, row {self.rows[index]}, column {column} ({shown}): {problem}"
        )

    def reject(self, bad: pl.Series, column: str, problem: str) -> None:
        """Fail at the first row where `bad` holds, if there is one."""
        found = bad.fill_null(False).arg_true()
        if len(found):
            others = f" {len(found) - 1:,} more rows have this fault." if len(found) > 1 else ""
            self.fail(found[0], column, problem + others)

    def text(self, column: str) -> pl.Series:
        """A column that must be filled in every row, such as an id."""
        values = self.frame[column]
        self.reject(values.is_null(), column, "fill it in, or delete the row.")
        return values

    def is_missing(self, column: str) -> pl.Series:
        """Where a column of numbers or dates has a gap: an empty cell, NA or the like."""
        return self.frame[column].str.to_lowercase().is_in(MISSING).fill_null(True)

    def is_numeric(self, column: str) -> bool:
        """Whether every value that is not a gap is a number."""
        return bool((self.numbers_or_null(column).is_null() == self.is_missing(column)).all())

    def numbers(self, column: str, *, gaps: bool = False) -> pl.Series:
        """A column as finite Float64 numbers; gaps, if allowed, are null."""
        values = self.numbers_or_null(column)
        bad = values.is_null() & ~self.is_missing(column) if gaps else values.is_null()
        advice = (
            "Correct it, or leave the cell empty." if gaps else "Correct it, or delete the row."
        )
        self.reject(bad, column, f"a number is needed. {advice}")
        return values

    def dates(self, column: str, *, gaps: bool = False) -> pl.DataFrame:
        """A column as dates of any precision; see `parse_dates` for the columns returned."""
        try:
            dates = parse_dates(self.frame[column], self.options.date_order)
        except AmbiguousDateError as error:
            self.fail(error.index, column, str(error))
        unread = dates["start"].is_null()
        self.reject(
            unread & ~self.is_missing(column) if gaps else unread,
            column,
            "a date is needed, with its year in full, such as 2021, 2021-03 or 2021-03-15.",
        )
        return dates

    def numbers_or_null(self, column: str) -> pl.Series:
        """A column as numbers, null wherever a value is not one."""
        values = self.frame[column]
        if column in self.number_columns:
            return parse_numbers(values, ".")
        try:
            if column not in self.stored_rows:
                return self._typed_numbers(values)
            is_stored = self.rows.is_in(self.stored_rows[column].implode())
            typed = self._typed_numbers(values.set(is_stored, None))
            numbers = values.cast(pl.Float64, strict=False).zip_with(is_stored, typed)
            check_one_scale(values, numbers)
        except AmbiguousNumberError as error:
            self.fail(error.index, column, str(error))
        return numbers

    def _typed_numbers(self, values: pl.Series) -> pl.Series:
        return parse_numbers(values, self.options.decimal, self.separator, self._is_shown)

    @cached_property
    def _is_shown(self) -> Callable[[str], bool]:
        typed = self.frame.drop(*self.number_columns, *self.stored_rows, strict=False)
        return cache(partial(shows_decimal, typed))
