"""Where a forecast starts, and the steps of time in which it counts."""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.corpus.features.dated import Records
from foregraph.tables.dates import day_date, day_number
from foregraph.tables.durations import DAYS_PER_YEAR

# Shares of the usual number of records, under which a period is a gap, a stray or part-filled.
_GAP_SHARE, _STRAY_SHARE, _FILLED_SHARE = 0.04, 0.2, 0.7


@dataclass(frozen=True)
class Step:
    """A number of calendar months, or of days."""

    months: int = 0
    days: int = 0

    @property
    def length(self) -> float:
        """In days, on average."""
        return self.months * DAYS_PER_YEAR / 12 + self.days

    def label(self, steps: int = 1) -> str:
        """So many steps, as a user would type them."""
        if not self.months:
            return f"{steps * self.days}d"
        months = steps * self.months
        return f"{months}m" if months % 12 else f"{months // 12}y"

    def shift(self, day: int, steps: int) -> int:
        """The day so many steps later. A month's last day stays a month's last day."""
        return _months_later(day, steps * self.months) + steps * self.days


@lru_cache(4096)
def _months_later(day: int, months: int) -> int:
    after = np.datetime64(day + 1, "D")
    month = after.astype("datetime64[M]")
    start, following = (
        (month + np.timedelta64(months + ahead, "M")).astype("datetime64[D]") for ahead in (0, 1)
    )
    return int(min(start + (after - month.astype("datetime64[D]")), following).astype(int)) - 1


YEAR, HALF_YEAR, QUARTER, MONTH = (Step(months=months) for months in (12, 6, 3, 1))
DAY = Step(days=1)
STEPS = (YEAR, HALF_YEAR, QUARTER, MONTH, Step(days=7), DAY)
_UNIT_NAMES = {YEAR: "year", HALF_YEAR: "half-year", QUARTER: "quarter", MONTH: "month", DAY: "day"}


def unit_name(unit: Step) -> str:
    return _UNIT_NAMES.get(unit, f"{unit.months // 12}-year wave")


def _months(days: Ints) -> Ints:
    """Counted from January 1970."""
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(int)


def _first_days(months: Ints) -> Ints:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(int)


def resolution(records: Records) -> Step:
    """The finest unit to which most of the latest records are dated.

    Tables often spell a year, a quarter or a month as its first day; that is no finer.
    """
    unit = (YEAR, MONTH, DAY)[
        int(np.quantile(records.precision[len(records.day) * 3 // 4 :], 0.5, method="lower"))
    ]
    months = _months(records.day)

    def is_mostly_one(values: Ints, period: int) -> bool:
        return bool(np.bincount(values).max() > 0.9 * len(values) and np.ptp(months) >= period)

    # A month's last day counts as its day 0, whatever the month's length.
    day_of_month = (records.day + 1 - _first_days(months)) * (_months(records.day + 1) == months)
    if unit == YEAR or (unit == DAY and not is_mostly_one(day_of_month, 1)):
        return unit
    return next((u for u in STEPS[:3] if is_mostly_one(months % u.months, u.months)), MONTH)


def wave(days: Ints) -> Step:
    """The regular gap between the years that have records, as in a biennial survey."""
    gaps = np.diff(np.unique(_months(days) // 12))
    return Step(months=12 * int(np.gcd.reduce(gaps))) if len(gaps) > 1 else YEAR


def _period_end(period: int, months: int) -> int:
    return int(_first_days(np.array((period + 1) * months))) - 1


def last_whole_period(day: int, unit: Step) -> int:
    """The last day on or before `day` that ends a year, a quarter, a month or a day."""
    if not unit.months:
        return day
    return _period_end(int(_months(np.array(day + 1))) // unit.months - 1, unit.months)


def end_of_full_data(records: Records, unit: Step, today: date) -> int:
    """The end of the last period, a month at least, that is not stray, part-filled or running."""
    months, latest = unit.months or 1, last_whole_period(day_number(today), unit)
    # Records dated only by year pile up in December and would hide a thin tail.
    days = records.day if unit == YEAR else records.day[records.precision > 0]
    days = days[days <= latest]
    if not len(days):
        return latest
    periods = _months(days) // months
    counts = np.bincount(periods - periods[0]).astype(float)
    last = _before_strays(counts, 12 // months)
    end = _period_end(int(periods[0]) + last, months)
    if unit == DAY:
        # The last month is judged by the days of it that the data cover.
        end = int(days[days <= end][-1])
        counts[last] *= MONTH.length / (end - _period_end(int(periods[0]) + last - 1, 1))
    for _ in range(1 if months > 1 else 3):
        before = counts[max(0, last - 2) : last]
        expected = min(np.sqrt(before[0] * before[-1]), before[-1]) if last else 0
        if counts[last] >= _FILLED_SHARE * expected - np.sqrt(expected):
            break
        last -= 1
    return min(end, _period_end(int(periods[0]) + last, months))


def _before_strays(counts: Floats, periods_a_year: int) -> int:
    """The last period that is not a stray: a little after a gap, or a short, thin tail."""
    bulk = int(np.searchsorted(counts.cumsum(), 0.9 * counts.sum()))
    recent = counts[max(0, bulk + 1 - max(periods_a_year, 3)) : bulk + 1]
    usual = np.median(recent[recent > 0])
    little = _STRAY_SHARE * usual * periods_a_year

    def is_isolated(period: int) -> bool:
        lead_in = counts[max(0, period - max(1, periods_a_year // 2)) : period]
        return not counts[period] or (
            counts[period] < little and lead_in.mean() < _GAP_SHARE * np.median(recent)
        )

    last = len(counts) - 1
    while last > bulk and is_isolated(last):
        last -= 1
    thick = last
    while thick > bulk and (counts[thick] < _STRAY_SHARE * usual or is_isolated(thick)):
        thick -= 1
    # A long, thin tail is the data's new level.
    return thick if counts[thick + 1 : last + 1].sum() < 2 * little else last


def iso(day: int) -> str:
    return day_date(day).isoformat()
