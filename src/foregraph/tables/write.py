"""CSV that a spreadsheet opens without running anybody's text as a formula."""

import io
from collections.abc import Collection
from pathlib import Path

import polars as pl

ID_COLUMNS = ("id", "source", "target", "sequence", "paper", "concept")
_ROWS_AT_ONCE = 50_000
_STARTS_FORMULA = r"^'*[=+\-@\t\r]"
# Ids must join back to their input, so only those that could call something are touched.
_CALLS_SOMETHING = r"^'*(=|[+\-@\t\r].*([\w.]\(|[|!]))"


def _guarded(column: pl.Series, pattern: str) -> pl.Series:
    text = column.cast(pl.String)
    is_formula = text.str.contains(pattern).fill_null(False)
    if not is_formula.any():
        return text
    is_formula &= text.cast(pl.Float64, strict=False).is_null()
    return ("'" + text).zip_with(is_formula, text).alias(column.name)


def unguard(text: pl.Expr) -> pl.Expr:
    """Remove the apostrophe with which `write_csv` marks a cell as text."""
    return text.str.replace(r"^'('*[=+\-@\t\r])", "$1")


def write_csv(
    frame: pl.DataFrame, path: Path, ids: Collection[str] = ID_COLUMNS, *, append: bool = False
) -> None:
    """Write UTF-8 CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    guarded = frame.with_columns(
        _guarded(column, _CALLS_SOMETHING if column.name in ids else _STARTS_FORMULA)
        for column in frame
        if column.dtype in (pl.String, pl.Categorical, pl.Enum)
    )
    guarded.columns = _guarded(pl.Series(frame.columns, dtype=pl.String), _STARTS_FORMULA).to_list()
    with path.open("ab" if append else "wb") as file:
        # Python writes the bytes, so that a full disk is an ordinary OSError.
        for start in range(0, max(1, len(guarded)), _ROWS_AT_ONCE):
            text = io.BytesIO()
            guarded.slice(start, _ROWS_AT_ONCE).write_csv(text, include_header=not file.tell())
            file.write(text.getbuffer())
