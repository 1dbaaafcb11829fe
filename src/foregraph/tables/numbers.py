"""Numbers as spreadsheets write them, with either decimal mark and thousands separators."""

import polars as pl

MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "."]
_GROUPING = {".": ",", ",": "."}
# The minus sign, and full-width digits and marks
_TYPESET = {"\u2212": "-"} | {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-"}


class AmbiguousNumberError(Exception):
    """A column that reads differently with a decimal point and with a decimal comma."""

    def __init__(self, index: int) -> None:
        self.index = index


def ambiguous_mark(mark: str) -> str:
    return (
        f"the {mark} may be a decimal mark or separate thousands. "
        "Say which mark is the decimal one: --decimal . or --decimal ,"
    )


def _read(values: pl.Series, decimal: str) -> pl.Series:
    separator = f"[{_GROUPING[decimal]} '\u2019\u00a0\u202f]"
    grouped = rf"[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}"
    valid = values.str.contains(rf"^[+-]?(\d*|{grouped})([{decimal}]\d*)?([eE][+-]?\d+)?$")
    plain = values.str.replace_all(separator, "").str.replace(decimal, ".", literal=True)
    return plain.set(~valid.fill_null(False), None).cast(pl.Float64, strict=False)


def parse_numbers(values: pl.Series, decimal: str | None = None) -> pl.Series:
    """Finite Float64 numbers, null where a value is not one.

    The whole column uses one decimal mark. Currency and per cent signs are dropped: 12% is 12.
    """
    numbers = values.cast(pl.Float64, strict=False)
    if decimal == "," or numbers.null_count() > values.null_count():
        values = values.str.replace_many(_TYPESET)
        values = values.str.replace(r"^([+-]?)[$€£¥]\s?", "$1").str.replace(r"\s?[%$€£¥]$", "")
        readings = [_read(values, mark) for mark in ([decimal] if decimal else _GROUPING)]
        readings.sort(key=pl.Series.null_count)
        numbers, other = readings[0], readings[-1]
        differing = (numbers != other).arg_true()
        if len(differing) and numbers.null_count() == other.null_count():
            raise AmbiguousNumberError(differing[0])
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def may_be_grouped_by_points(values: pl.Series) -> bool:
    """Whether a column's numbers are all like 1.234 or 56, which could both be whole."""
    pattern = r"^[+-]?([1-9]\d{0,2}\.\d{3}|\d{1,3})$|^\D*$"
    # The first few settle it for nearly every column.
    fits = values.head(20).str.contains(pattern).all() and values.str.contains(pattern).all()
    return fits and values.str.contains(r"\d\.").any()


def has_mixed_places(values: pl.Series) -> bool:
    """Whether 1.200 stands beside 56. With a decimal point, they would be 1.2, or 56.000."""
    return values.str.contains(r"\.\d\d0$").any() and values.str.contains(r"^[+-]?[1-9]\d*$").any()


def decimal_mark(frame: pl.DataFrame) -> str | None:
    """The one mark, if any, without which some column of numbers could not be read."""
    needed = set()
    for column in (column for column in frame if column.str.contains(r"\d[.,]\d").any()):
        values = column.filter(~column.str.to_lowercase().is_in(MISSING))
        fitting = [mark for mark in _GROUPING if not parse_numbers(values, mark).has_nulls()]
        if len(fitting) == 1:
            needed.update(fitting)
    return needed.pop() if len(needed) == 1 else None
