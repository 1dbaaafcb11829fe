from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.tables.dates import iso_dates, parse_dates
from foregraph.tables.durations import duration_days
from foregraph.tables.read import read_table

SPELLINGS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d %B %Y",
    "%b %d, %Y",
    "%d-%b-%Y",
    "%Y-%m-%dT10:30",
]


@given(st.dates(date(1800, 1, 1), date(2200, 1, 1)), st.sampled_from(SPELLINGS))
def test_any_spelling_gives_the_day(day, spelling):
    assert parse_dates(pl.Series([day.strftime(spelling)]))["last_day"][0] == day


def test_a_period_is_known_on_its_last_day():
    dates = parse_dates(pl.Series(["2020", "2020-02", "Feb 2021", "2020-02-10", "2019.0"]))
    ends = ["2020-12-31", "2020-02-29", "2021-02-28", "2020-02-10", "2019-12-31"]
    assert dates["last_day"].cast(str).to_list() == ends
    assert iso_dates(dates).to_list() == ["2020", "2020-02", "2021-02", "2020-02-10", "2019"]


def test_clock_times_move_to_utc():
    dates = parse_dates(pl.Series(["2020-03-15T23:30:00+02:00", "2020-03-15 12:05 AM"]))
    assert dates["start"].to_list() == [datetime(2020, 3, 15, 21, 30), datetime(2020, 3, 15, 0, 5)]


def days(values, **options):
    table = read_table(pl.DataFrame({"time": values}), ["time"], options=TableOptions(**options))
    return table.dates("time")["last_day"].to_list()


def test_day_and_month_are_told_apart_by_the_whole_column_or_by_the_user():
    assert days(["03/04/2020", "13/04/2020"])[0] == date(2020, 4, 3)
    assert days(["03/04/2020", "04/13/2020"])[0] == date(2020, 3, 4)
    assert days(["03/04/2020"], date_order="mdy") == [date(2020, 3, 4)]
    with pytest.raises(InputError, match="--date-order"):
        days(["03/04/2020", "05/06/2020"])


@pytest.mark.parametrize(
    "text", ["soon", "2020-13", "2021-02-29", "03/04/05", "Mar-20", "43905", "2021.5"]
)
def test_what_is_not_surely_a_date_is_refused(text):
    with pytest.raises(InputError, match="row 2, column time"):
        days(["2020-01-01", text])


def test_durations():
    assert [duration_days(text) for text in ("90d", "2 weeks", "12m", "1.5y")] == [
        90,
        14,
        365.25,
        547.875,
    ]
    for text in ("0y", "-1y", "1", "1 parsec"):
        with pytest.raises(InputError):
            duration_days(text)


@given(st.integers(1, 10**6), st.sampled_from([("h", 1 / 24), (" Days", 1), ("wk", 7)]))
def test_a_duration_is_its_number_of_units(hundredths, unit):
    assert duration_days(f"{hundredths / 100}{unit[0]}") == pytest.approx(
        hundredths / 100 * unit[1]
    )


@given(st.lists(st.text("0129-/:T Mar+", max_size=20), min_size=1, max_size=20))
def test_any_text_is_a_whole_date_or_none(texts):
    dates = parse_dates(pl.Series(texts), "dmy")
    assert len(dates) == len(texts)
    assert all(all(row) or not any(row) for row in dates.rows())
