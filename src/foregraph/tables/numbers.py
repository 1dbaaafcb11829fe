"""Numbers as spreadsheets write them, with either decimal mark and thousands separators.

A column's own cells and the file's separator decide how it reads. The rest of the table can
turn a doubtful reading into a refusal, but never into another number.
"""

from collections.abc import Callable

import polars as pl

MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "."]
_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}
_WHICH = "which mark is the decimal one: --decimal . or --decimal ,"
# The minus sign, and full-width digits and marks
_TYPESET = {"\u2212": "-"} | {chr(ord(plain) + 0xFEE0): plain for plain in "0123456789.,+-"}
_SIGNS = r"\s?[%$€£¥]$|\s*\((?i:unreliable)\)$"  # CDC WONDER flags a rate from few deaths
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WHOLE = r"^[+-]?[1-9]\d{0,2}$"


class AmbiguousNumberError(Exception):
    """A cell that leaves its column's numbers in doubt."""

    def __init__(self, where: pl.Series, problem: str) -> None:
        super().__init__(problem)
        self.index: int = where.arg_true()[0]


def _bare(values: pl.Series) -> pl.Series:
    values = values.str.replace_many(_TYPESET).str.replace(r"^([+-]?)[$€£¥]\s?", "$1")
    return values.str.replace(_SIGNS, "")


def _read(values: pl.Series, decimal: str) -> pl.Series:
    separator = f"[{_OTHER[decimal]} '\u2019\u00a0\u202f]"
    grouped = rf"[1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}"
    valid = values.str.contains(rf"^[+-]?(\d*|{grouped})([{decimal}]\d*)?([eE][+-]?\d+)?$")
    plain = values.str.replace_all(separator, "").str.replace(decimal, ".", literal=True)
    return plain.set(~valid.fill_null(False), None).cast(pl.Float64, strict=False)


def shows_decimal(frame: pl.DataFrame, mark: str) -> bool:
    """Whether some cell of a table could only be using this mark as its decimal one."""
    forms = rf"\d+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+([^\w{mark}]\d{{3}})+)[{mark}]\d+"
    return any(column.str.contains(rf"^\W{{0,2}}({forms})\W{{0,2}}$").any() for column in frame)


def parse_numbers(
    values: pl.Series,
    decimal: str | None = None,
    separator: str | None = None,
    is_shown: Callable[[str], bool] = lambda _: False,
) -> pl.Series:
    """Finite Float64 numbers, null where a value is not one.

    The whole column uses one decimal mark. Currency and per cent signs are dropped: 12% is 12.

    Args:
        separator: what stands between the cells, in a text file.
        is_shown: `shows_decimal` for the whole table.
    """
    numbers = values.cast(pl.Float64, strict=False)
    is_plain = numbers.null_count() == values.null_count()
    if (
        not is_plain
        or decimal == ","
        or (not decimal and _may_be_thousands(values, separator, is_shown))
    ):
        bare = _bare(values)
        numbers = _read(bare, decimal or _decimal_mark(bare, separator, is_shown))
        check_one_scale(values, numbers)
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def as_number(setting: object) -> float | None:
    """A setting that is a plain number, perhaps typed as text; None for any other."""
    number: float | None = pl.Series([str(setting).strip()]).cast(float, strict=False)[0]
    return number


def check_one_scale(values: pl.Series, numbers: pl.Series) -> None:
    """Refuse a column in which some numbers are per cent and others may be fractions."""
    counts = (numbers != 0).fill_null(False)
    signed = counts & values.str.ends_with("%")
    unsigned = counts & ~signed
    if signed.any() and unsigned.any():
        raise AmbiguousNumberError(
            min(signed, unsigned, key=pl.Series.sum),
            "only some numbers in this column are typed with a per cent sign, so they may be on "
            "two scales (12 or 0.12). Write them all one way.",
        )


def _may_be_thousands(
    values: pl.Series, separator: str | None, is_shown: Callable[[str], bool]
) -> bool:
    """A quick test that spares nearly every column of plain numbers a closer look."""
    top = values.head(20)
    if top.str.contains(r"\.").sum() > int(top.str.contains(_EITHER_WAY).sum()) + 1:
        return False
    return values.str.contains(_EITHER_WAY).any() and (
        separator == ";" or values.str.contains(_WHOLE).any() or is_shown(",")
    )


def _decimal_mark(values: pl.Series, separator: str | None, is_shown: Callable[[str], bool]) -> str:
    fits = {mark: _read(values, mark).is_not_null() for mark in _OTHER}
    only = {mark: fits[mark] & ~fits[other] for mark, other in _OTHER.items()}
    mark = max(only, key=lambda mark: only[mark].sum())
    proof, against = only[mark], int(only[_OTHER[mark]].sum())
    doubtful = values.str.contains(_EITHER_WAY).fill_null(False)
    if not doubtful.any() or proof.sum() > int(doubtful.sum()) + against:
        return mark
    # The doubtful cells are the bulk, so one cell may confirm the usual reading, but not upset it.
    usual = "," if separator == ";" else "."
    used = max(_OTHER, key=lambda mark: values.filter(doubtful).str.contains(f"[{mark}]").sum())
    if (proof & values.str.contains(f"[{used}]")).sum() > against + (mark != usual):
        return mark
    # With a decimal mark, 1.200 and 56 would have been written 1.2, or 56.000.
    whole = values.str.contains(_WHOLE).sum()
    if used == usual:
        is_likely = not (whole and values.str.contains(r"[.,]\d\d0$").any())
    else:
        is_likely = (separator == "," or (separator == ";" and whole > 1)) and is_shown(usual)
    if is_likely and not only[_OTHER[usual]].any() and not is_shown(_OTHER[usual]):
        return usual
    doubt = "may be a decimal mark or separate thousands."
    odd = only[_OTHER[usual]] if only[_OTHER[usual]].any() else only[usual]
    if odd.any():
        example = values.filter(doubtful)[0]
        problem = f"this is unlike the column's other cells, so the {_NAMES[used]} in {example}"
        raise AmbiguousNumberError(odd, f"{problem} {doubt} Correct it, or say {_WHICH}")
    raise AmbiguousNumberError(doubtful, f"the {_NAMES[used]} {doubt} Say {_WHICH}")
