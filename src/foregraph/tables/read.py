"""The one reader of users' tables: CSV and TSV (also gzipped), Parquet, xlsx and data frames."""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from foregraph.errors import InputError
from foregraph.tables.content import check_unpacked_size, decoded_blocks, read_bytes, text_blocks
from foregraph.tables.delimited import Delimited
from foregraph.tables.header import HEADER_WITHIN, Header
from foregraph.tables.options import TableOptions
from foregraph.tables.table import Table

# A path, or a Polars or pandas data frame.
TableSource = Any
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx")
MAX_SHEET_CELLS = 100_000_000
_NOT_TEXT = (".parquet", ".xlsx")
_OTHER_PROGRAMS = (
    ".xls",
    ".ods",
    ".numbers",
    ".zip",
    ".rds",
    ".rdata",
    ".sav",
    ".dta",
    ".sas7bdat",
)


def read_table(
    source: TableSource,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    options: TableOptions | None = None,
    allow_empty: bool = False,
    name: str = "the table",
) -> Table:
    """Read every column as text.

    The header is the first row that holds the `required` columns, in any letter case. Those and
    the `optional` ones get the spelling asked for; other columns keep their own. `name` is what
    errors call a data frame.
    """
    options = options or TableOptions()
    if isinstance(source, str | os.PathLike):
        table = _from_file(Path(source), Header(str(source), required, optional, options))
    else:
        table = _from_frame(source, Header(name, required, optional, options))
    if not len(table) and not allow_empty:
        raise InputError(f"{table.name} has a header but no rows.")
    return table


def read_batches(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    options: TableOptions | None = None,
) -> Iterator[Table]:
    """`read_table` in parts, for a CSV or TSV file of any size. There is always one part."""
    if path.suffix.lower() in _NOT_TEXT + _OTHER_PROGRAMS:
        yield read_table(path, required, optional, options=options, allow_empty=True)
        return
    header = Header(str(path), required, optional, options or TableOptions())
    yield from Delimited(text_blocks(path, header.options.encoding), header).parts()


def _from_frame(frame: TableSource, header: Header) -> Table:
    if not hasattr(frame, "columns"):
        raise InputError(
            f"{header.name} must be a path or a data frame; got {type(frame).__name__}."
        )
    row = [str(column) for column in frame.columns]
    if not header.matches(row):
        raise header.not_found()
    if not isinstance(frame, pl.DataFrame):
        # Column by column, because Polars' own conversion from pandas needs pyarrow.
        columns = [frame.iloc[:, i] for i in range(len(row))]
        lists = [c.astype(object).where(c.notna(), None).tolist() for c in columns]
        frame = pl.DataFrame([pl.Series(f"c{i}", v, strict=False) for i, v in enumerate(lists)])
    body = pl.DataFrame([_as_text(column.alias(str(i))) for i, column in enumerate(frame)])
    table = header.without_margins(row, header.table(row, body, first_row=1))
    return replace(table, options=replace(header.options, decimal="."))


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        column = pl.Series(column.name, [str(value) for value in column.to_list()], pl.String)
    text = column.cast(pl.String)
    # An id of 12 is still 12 after a gap in its column has made it a float.
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _from_file(path: Path, header: Header) -> Table:
    suffix = path.suffix.lower()
    if suffix in _OTHER_PROGRAMS:
        raise InputError(f"{path} is a {suffix} file. Save its table as CSV, Parquet or xlsx.")
    content = read_bytes(path)
    try:
        if suffix == ".parquet":
            table = _from_frame(pl.read_parquet(content), header)
        elif suffix == ".xlsx":
            table = _from_workbook(content, header)
        else:
            blocks = decoded_blocks(io.BytesIO(content), header.name, header.options.encoding)
            table = Delimited(blocks, header).whole()
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{path} is damaged or is not a table ({reason}). "
            "Save it again as CSV, Parquet or xlsx."
        ) from error
    return replace(table, checksums={header.name: hashlib.sha256(content).hexdigest()})


def _from_workbook(content: bytes, header: Header) -> Table:
    workbook = fastexcel.read_excel(_within_limits(content, header.name))
    for sheet in workbook.sheet_names:
        cells = workbook.load_sheet(
            sheet, header_row=None, skip_rows=0, dtypes="string"
        ).to_polars()
        for index, row in enumerate(cells.head(HEADER_WITHIN).iter_rows()):
            if header.matches(row):
                table = header.table(row, cells[index + 1 :], first_row=index + 2)
                table = header.without_notes(header.without_margins(row, table))
                if len(table) and (header.options.decimal == "," or table.has_commas):
                    # As text, a stored 1.234 looks like a typed one, so the cells' kinds are read.
                    kinds = workbook.load_sheet(
                        sheet,
                        header_row=None,
                        skip_rows=index + 1,
                        n_rows=table.rows[-1] - index - 1,
                        schema_sample_rows=None,
                    ).selected_columns
                    named = zip(header.names(row), kinds, strict=True)
                    stored = (name for name, kind in named if kind.dtype in ("int", "float"))
                    return replace(table, stored_numbers=frozenset(stored))
                return table
    raise header.not_found()


def _within_limits(workbook: bytes, name: str) -> bytes:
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
    return workbook
