"""Dates known to the year, the month, the day or the instant, in any mixture."""

from datetime import date, timedelta

import polars as pl

from foregraph.errors import InputError

PRECISIONS = pl.Enum(["year", "month", "day", "instant"])
_EPOCH = date(1970, 1, 1)

# Separators are folded to one space before these are tried.
_YEAR = ["%Y"]
_MONTH = ["%Y %m", "%m %Y", "%Y %B", "%B %Y"]
_DAY = ["%Y %m %d", "%Y %B %d", "%d %B %Y", "%B %d %Y"]
_ORDERS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y"}
_CLOCK = (
    r"(?i)[T ,]+(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT|(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)


class AmbiguousDateError(Exception):
    """A column of dates that reads differently day first and month first."""

    def __init__(self, index: int) -> None:
        super().__init__(
            "nothing in this column settles whether the day or the month comes first. "
            "Say which: --date-order dmy or --date-order mdy"
        )
        self.index = index


def _first_match(words: pl.Series, formats: list[str], *lacking: str) -> pl.Series:
    """Dates by the first format that fits. The parts that the formats are `lacking` are 1."""
    suffix, completion = " 1" * len(lacking), "".join(f" {part}" for part in lacking)
    tries = ((pl.first() + suffix).str.to_date(form + completion, strict=False) for form in formats)
    found = words.to_frame().select(day.alias(str(n)) for n, day in enumerate(tries))
    plausible = pl.when(pl.all().dt.year().is_between(1000, 9999)).then(pl.all())
    return found.select(pl.coalesce(plausible)).to_series()


def _clock(text: pl.Series) -> pl.DataFrame:
    """The time of day and the zone's offset, as durations; null where no valid time is given."""
    part = {name: pl.col(name).cast(float) for name in ["hour", "minute", "second"]}
    half = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(half.is_null())
        .then(part["hour"])
        .otherwise(part["hour"] % 12 + 12 * (half == "pm"))
    )
    seconds = 3600 * hour + 60 * part["minute"] + part["second"].fill_null(0)
    valid = (part["hour"] < 24) & (part["minute"] < 60) & (part["second"].fill_null(0) < 61)
    zone = 60 * pl.col("zone_hour").cast(int) + pl.col("zone_minute").cast(int).fill_null(0)
    return (
        text.str.extract_groups(_CLOCK)
        .struct.unnest()
        .select(
            given=pl.col("hour").is_not_null(),
            clock=pl.when(valid).then(pl.duration(microseconds=(seconds * 1e6).round().cast(int))),
            zone=pl.duration(
                minutes=pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone).fill_null(0)
            ),
        )
    )


def _words(text: pl.Expr) -> pl.Expr:
    return (
        text.str.replace(_CLOCK, "")
        .str.replace(r"^(\d{4})[.,]0$", "$1")  # a year that has passed through a float column
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3")
        .str.replace(r"^((?:19|20)\d\d)(\d\d)$", "$1 $2")
        .str.replace(r"^(?i)(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)\bsept\b", "sep")
        .str.replace_all(r"[-/.,\s]+", " ")
        .str.strip_chars()
    )


def parse_dates(values: pl.Series, order: str | None = None) -> pl.DataFrame:
    """Read a column of text as dates. A row that cannot be read is null throughout.

    Returns:
        `start`: the period's first instant, in UTC where a zone is given.
        `last_day`: its last day, from which something so dated counts as known.
        `precision`: year, month, day or instant.
    """
    text = values.drop_nulls().unique(maintain_order=True).alias("text")
    words = text.to_frame().select(_words(pl.first())).to_series()
    # Without four digits in a row there is no year in full, and 03/04/05 could be anything.
    words = words.set(~words.str.contains(r"\b\d{4}\b"), None)
    # 2021.5 may be May or the middle of the year, and 2021.1 may have been typed as 2021.10.
    words = words.set(text.str.contains(r"^\d{4}[.,][1-9]$"), None)
    orders = [order] if order else list(_ORDERS)
    readings = sorted((_first_match(words, [_ORDERS[o]]) for o in orders), key=pl.Series.null_count)
    differing = text.filter(readings[0] != readings[-1])
    if len(differing) and readings[0].null_count() == readings[-1].null_count():
        raise AmbiguousDateError((values == differing[0]).arg_true()[0])
    parts = _clock(text).with_columns(
        text,
        year=_first_match(words, _YEAR, "%m", "%d"),
        month=_first_match(words, _MONTH, "%d"),
        day=_first_match(words, _DAY).fill_null(readings[0]),
    )
    year, month, day = pl.col("year"), pl.col("month"), pl.col("day")
    instant = day.cast(pl.Datetime("us")) + pl.col("clock") - pl.col("zone")
    start = (
        pl.when("given")
        .then(instant)
        .otherwise(pl.coalesce(day, month, year).cast(pl.Datetime("us")))
    )
    last_day = pl.coalesce(day, month.dt.month_end(), year.dt.offset_by("11mo").dt.month_end())
    precision = (
        pl.when("given").then(pl.lit("instant"))
        .when(day.is_not_null()).then(pl.lit("day"))
        .when(month.is_not_null()).then(pl.lit("month"))
        .otherwise(pl.lit("year"))
    )  # fmt: skip
    parsed = parts.select(
        "text", start=start, last_day=last_day, precision=precision.cast(PRECISIONS)
    )
    known = parsed.drop_nulls("start")
    return (
        values.to_frame("text")
        .join(known, on="text", how="left", maintain_order="left")
        .drop("text")
    )


def iso_dates(dates: pl.DataFrame) -> pl.Series:
    """Parsed dates as 2021, 2021-03 or 2021-03-15: one spelling, at the precision given."""
    width = pl.col("precision").replace_strict({"year": 4, "month": 7}, default=10)
    return dates.select(pl.col("last_day").cast(str).str.slice(0, width)).to_series()


def parse_day(value: str | int | date, name: str, order: str | None = None) -> date:
    """A date given as a setting. A year or a month stands for its last day."""
    try:
        day: date | None = parse_dates(pl.Series([str(value).strip()]), order)["last_day"][0]
    except AmbiguousDateError:
        day = None
    if day is None:
        raise InputError(
            f"{name} must be a date such as 2021, 2021-03 or 2021-03-15; got {value!r}."
        )
    return day


def day_number(day: date) -> int:
    """Days since 1970, which is how arrays hold dates."""
    return (day - _EPOCH).days


def day_date(number: int) -> date:
    return _EPOCH + timedelta(days=int(number))
