"""CSV that a spreadsheet opens without running anybody's text as a formula."""

import io
from pathlib import Path

import polars as pl

_ROWS_AT_ONCE = 50_000
# Text that begins with apostrophes gets one more, so that removing one always restores it.
_FORMULA = r"'*[=+\-@\t\r]"
_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def _guarded(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    is_formula = text.str.contains(f"^{_FORMULA}").fill_null(False)
    if not is_formula.any():
        return text
    is_formula &= ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(is_formula, text).alias(column.name)


def unguard(text: pl.Series) -> pl.Series:
    """Remove the apostrophe with which `write_csv` marks a cell as text."""
    return text.str.replace(f"^'({_FORMULA})", "$1")


def write_csv(frame: pl.DataFrame, path: Path, *, append: bool = False) -> None:
    """Write UTF-8 CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    texts = (column for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum))
    guarded = frame.with_columns(_guarded(text) for text in texts if text.null_count() < len(text))
    guarded.columns = _guarded(pl.Series(frame.columns, dtype=pl.String)).to_list()
    with path.open("ab" if append else "wb") as file:
        # Python writes the bytes, so that a full disk is an ordinary OSError.
        for start in range(0, max(1, len(guarded)), _ROWS_AT_ONCE):
            text = io.BytesIO()
            guarded.slice(start, _ROWS_AT_ONCE).write_csv(text, include_header=not file.tell())
            file.write(text.getbuffer())
