"""The one reader of users' tables: CSV and TSV (also gzipped), Parquet, xlsx and data frames."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from foregraph.errors import InputError
from foregraph.files import checksum, is_path
from foregraph.tables.content import decoded_blocks, read_bytes, text_blocks
from foregraph.tables.delimited import Delimited
from foregraph.tables.frames import from_frame, from_parquet, is_long_parquet, parquet_parts
from foregraph.tables.header import Header
from foregraph.tables.options import TableOptions
from foregraph.tables.table import Table
from foregraph.tables.workbook import from_workbook

# A path, or a data frame of any library that Narwhals knows.
TableSource = Any
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".parquet", ".xlsx")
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
    keep: Iterable[str] = (),
) -> Table:
    """Read every column as text.

    The header is the first row that holds the `required` columns, in any letter case. Those and
    the `optional` ones get the spelling asked for; other columns keep their own. `name` is what
    errors call a data frame. A closing row that holds one of the ids in `keep` is never a note.
    """
    options = options or TableOptions()
    if is_path(source):
        table = _from_file(Path(source), Header(str(source), required, optional, options, keep))
    else:
        table = from_frame(source, Header(name, required, optional, options))
    if not len(table) and not allow_empty:
        raise InputError(f"{table.name} has a header but no rows.")
    return table


def read_batches(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    options: TableOptions | None = None,
    keep: Iterable[str] = (),
) -> Iterator[Table]:
    """`read_table` in parts, for CSV, TSV or Parquet of any size. There is always one part."""
    header = Header(str(path), required, optional, options or TableOptions(), keep)
    if path.suffix.lower() == ".parquet" and is_long_parquet(path):
        with _as_table(path):
            yield from parquet_parts(path, header)
    elif path.suffix.lower() in _NOT_TEXT + _OTHER_PROGRAMS:
        yield read_table(path, required, optional, options=options, allow_empty=True, keep=keep)
    else:
        yield from Delimited(text_blocks(path, header.options.encoding), header).parts()


def _from_file(path: Path, header: Header) -> Table:
    suffix = path.suffix.lower()
    if suffix in _OTHER_PROGRAMS:
        raise InputError(f"{path} is a {suffix} file. Save its table as CSV, Parquet or xlsx.")
    content = read_bytes(path)
    with _as_table(path):
        if suffix == ".parquet":
            table = from_parquet(content, header)
        elif suffix == ".xlsx":
            table = from_workbook(content, header)
        else:
            blocks = decoded_blocks(io.BytesIO(content), header.name, header.options.encoding)
            table = Delimited(blocks, header).whole()
    return replace(table, checksums={header.name: checksum(content)})


@contextmanager
def _as_table(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{path} is damaged or is not a table ({reason}). "
            "Save it again as CSV, Parquet or xlsx."
        ) from error
