"""Data frames of any library, and Parquet, whose columns have types of their own."""

import io
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from foregraph.errors import InputError
from foregraph.tables.header import Header
from foregraph.tables.table import Table

_TEXT = (pl.String, pl.Categorical, pl.Enum)
_KEYS = ("id", "sequence")  # what an index may stand for
PARQUET_ROWS_AT_ONCE = 250_000


def from_frame(frame: Any, header: Header, first_row: int = 1) -> Table:
    columns = _columns(frame, header)
    row = [column.name for column in columns]
    if not header.matches(row):
        raise header.not_found()
    types = dict(zip(header.names(row), (column.dtype for column in columns), strict=True))
    body = pl.DataFrame(
        [as_text(column.alias("")).alias(str(i)) for i, column in enumerate(columns)]
    )
    durations = frozenset(name for name, kind in types.items() if kind == pl.Duration)
    return replace(
        header.without_margins(row, header.table(row, body, first_row, is_guarded=False)),
        text_columns=frozenset(name for name, kind in types.items() if kind in _TEXT),
        number_columns=durations | {name for name, kind in types.items() if kind.is_numeric()},
        duration_columns=durations,
    )


def from_parquet(content: bytes, header: Header) -> Table:
    frame = pl.read_parquet(content)
    if not _needs_pandas(frame.schema):
        return from_frame(frame, header)
    import pandas as pd  # which alone knows its periods and intervals

    return from_frame(pd.read_parquet(io.BytesIO(content)), header)


def _needs_pandas(schema: pl.Schema) -> bool:
    kinds = (kind.ext_name() for kind in schema.dtypes() if isinstance(kind, pl.BaseExtension))
    return any(kind.startswith("pandas.") for kind in kinds)


def is_long_parquet(path: Path) -> bool:
    """Whether `parquet_parts` can read a file, and would make several parts of it."""
    with suppress(OSError, pl.exceptions.PolarsError):  # reading it whole says what is wrong
        rows = pl.scan_parquet(path, glob=False)
        is_long: bool = rows.select(pl.len()).collect().item() > PARQUET_ROWS_AT_ONCE
        return is_long and not _needs_pandas(rows.collect_schema())
    return False


def parquet_parts(path: Path, header: Header) -> Iterator[Table]:
    """A Parquet file in parts of even size, so that none is too short to show how dates run."""
    rows = pl.scan_parquet(path, glob=False)
    from_frame(rows.clear().collect(), header)  # the wrong columns are refused at no cost
    length = rows.select(pl.len()).collect().item()
    size = math.ceil(length / math.ceil(length / PARQUET_ROWS_AT_ONCE))
    for start in range(0, length, size):
        yield from_frame(rows.slice(start, size).collect(), header, start + 1)


def as_text(column: pl.Series) -> pl.Series:
    """Text that reads back as the same value. A length of time becomes its number of days."""
    if isinstance(column.dtype, pl.BaseExtension):
        column = column.ext.storage()
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 86_400e6
    if column.dtype.is_float():
        # An id of 12 is still 12 after a gap in its column has made it a float.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return _spelt(column.to_list())
    if column.dtype == pl.Datetime and 4 * len(distinct := column.unique()) < len(column):
        return column.replace_strict(distinct, distinct.cast(pl.String))  # each is slow to spell
    return column.cast(pl.String)


def _spelt(values: list[Any]) -> pl.Series:
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


def _columns(frame: Any, header: Header) -> list[pl.Series]:
    if isinstance(frame, pl.DataFrame):
        return frame.get_columns()
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(frame):
        named = [(str(name), column) for name, column in frame.items()]
        named = _index(frame.index, [name for name, _ in named], header) + named
        return [_from_pandas(column.rename(None)).alias(name) for name, column in named]
    wrapped = nw.from_native(frame, pass_through=True)
    if not isinstance(wrapped, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            f"{header.name} must be a path or a data frame; got {type(frame).__name__}."
        )
    eager = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
    return eager.to_polars().get_columns()


def _index(index: Any, row: list[str], header: Header) -> list[tuple[str, Any]]:
    """The levels of a pandas index that hold a column which is asked for, and otherwise absent."""
    absent = header.absent(row)
    levels = [
        (str(name), index.get_level_values(level).to_series())
        for level, name in enumerate(index.names)
        if header.absent([*row, str(name)]) != absent
    ]
    keys = [name for name in _KEYS if name in absent and name in header.required]
    # Whole numbers without a name are what is left of the rows' positions.
    are_positions = index.name is None and index.dtype.kind in "iu"
    if keys and not levels and index.nlevels == 1 and not are_positions:
        return [(keys[0], index.to_series())]
    return levels


def _from_pandas(column: Any) -> pl.Series:
    """Narwhals would refuse a column of mixed objects, and give a period as its ordinal."""
    kind = column.dtype.name
    if kind == "category":
        categories = as_text(_from_pandas(column.cat.categories.to_series()))
        codes = pl.Series(column.cat.codes.to_numpy(), dtype=pl.Int64)
        return categories.gather(codes.set(codes < 0, None))
    if kind.startswith(("period[Q", "period[W")):  # which no date spells
        return _from_pandas(column.dt.end_time).dt.date()
    if column.dtype.kind in "iufbmM" and not kind.startswith("Sparse"):
        return pl.from_pandas(column.to_frame()).to_series()
    values = column.astype(object).where(column.notna(), None).tolist()
    types = set(map(type, values)) - {type(None)}
    if types == {str}:
        return pl.Series(values, dtype=pl.String)
    if types <= {int, float} or (len(types) == 1 and kind == "object"):
        return pl.Series(values, strict=False)
    return pl.Series(values, dtype=pl.Object)
