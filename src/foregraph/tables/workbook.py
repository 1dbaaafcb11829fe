"""Excel workbooks, in which each cell is a stored number, a date or text as it was typed."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Literal

import fastexcel
import polars as pl

from foregraph.errors import InputError
from foregraph.tables.content import check_unpacked_size
from foregraph.tables.frames import as_text
from foregraph.tables.header import HEADER_WITHIN, Header
from foregraph.tables.table import Table

MAX_SHEET_CELLS = 100_000_000
_CONCEPTS = ("source", "target", "concept", "name", "feature")
_STORED_DATE = r"^\d{4}-\d\d-\d\d 00:00:00$"


def from_workbook(content: bytes, header: Header) -> Table:
    """The table on the first sheet that has the header."""
    _check_size(content, header.name)
    workbook = fastexcel.read_excel(content)

    def cells(sheet: str, kind: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        return workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()

    for sheet in workbook.sheet_names:
        text = cells(sheet, "string")
        for index, row in enumerate(text.head(HEADER_WITHIN).iter_rows()):
            if header.matches(row):
                readings = text, cells(sheet, "float"), cells(sheet, "boolean")
                return _table(header, row, index + 2, *(body[index + 1 :] for body in readings))
    raise header.not_found()


def _table(
    header: Header,
    row: tuple[str | None, ...],
    first_row: int,
    text: pl.DataFrame,
    floats: pl.DataFrame,
    flags: pl.DataFrame,
) -> Table:
    """The reader rounds a number that it gives as text, and parses text that it gives as a number.

    Only a stored number is also given as a Boolean, which tells the two apart.
    """
    columns, stored_rows = [], {}
    for name, typed, number, flag in zip(header.names(row), text, floats, flags, strict=True):
        is_stored = flag.is_not_null() & ~typed.is_in(["true", "false"]).fill_null(True)
        columns.append(as_text(number).zip_with(is_stored, typed).alias(name))
        if is_stored.any():
            stored_rows[name] = is_stored.arg_true().cast(pl.Int64) + first_row
    table = header.table(row, pl.DataFrame(columns), first_row)
    table = header.without_notes(header.without_margins(row, table))
    for name in {*_CONCEPTS, "id", "sequence", "type"}.intersection(header.wanted):
        if name in table:
            _refuse_dates(table, name)
    typed_only = (column for column in table.frame if column.name not in stored_rows)
    # Beside stored numbers, digits kept as text are codes. 0,5 is a number that was not recognised.
    codes = (c.name for c in typed_only if stored_rows and not c.str.contains(r"\d[.,]\d").any())
    return replace(table, stored_rows=stored_rows, text_columns=frozenset(codes))


def _refuse_dates(table: Table, column: str) -> None:
    is_date = table.frame[column].str.contains(_STORED_DATE)
    if column in _CONCEPTS or not is_date.all():
        table.reject(
            is_date,
            column,
            "a name is needed, and this is a date. Excel makes dates of names such as SEPT1 and "
            "MARCH2. Format the column as text, and type the name again.",
        )


def _check_size(workbook: bytes, name: str) -> None:
    """A sheet is read as a full rectangle, so one stray cell far away would take all the memory."""
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        check_unpacked_size(name, sum(member.file_size for member in archive.infolist()))
        for member in archive.namelist():
            with archive.open(member) as file:
                corner = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', file.read(4096))
            if corner is None:
                continue
            columns = sum((code - 64) * 26**place for place, code in enumerate(corner[1][::-1]))
            if columns * int(corner[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{name} has a sheet that reaches to {(corner[1] + corner[2]).decode()}, past "
                    f"the limit of {MAX_SHEET_CELLS:,} cells. Delete its unused rows and columns, "
                    "or save it as CSV."
                )
