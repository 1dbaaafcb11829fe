from datetime import date

import numpy as np
import polars as pl
import pytest

from foregraph import InputError
from foregraph.links import forecast
from foregraph.links.data.calendar import Step, iso
from foregraph.links.data.history import read_history
from foregraph.links.ranking.rate import RateRule, forecast_rate
from foregraph.tables.dates import day_number


def edges(counts):
    """Random edges among 400 concepts: so many on each date."""
    rng, times = np.random.default_rng(0), np.repeat(list(counts), list(counts.values()))
    source, target = rng.integers(400, size=(2, len(times)))
    return pl.DataFrame({"source": source, "target": target, "time": times})


YEARS = {str(year): 600 for year in range(2010, 2020)}
MONTHS = {f"{year}-{month:02}": 80 for year in range(2015, 2020) for month in range(1, 13)}


@pytest.mark.parametrize(
    "counts",
    [
        YEARS | {"2020": 200},
        YEARS | {"2020": 3, "2023": 2, "2999": 1},
        YEARS | {"2020": 250, "2024": 4},
        MONTHS | {"2020-01": 20},
        MONTHS | {"2020-01": 30, "2020-02": 4, "2020-12-31": 30, "2022": 5},
        MONTHS | {str(date.today().year + 1): 500},
    ],
)
def test_strays_and_a_part_filled_period_move_neither_origin_nor_rate(counts):
    history = read_history(edges(counts))
    assert iso(history.origin) == "2019-12-31"
    assert "starts from 2019-12-31" in history.notes[0]
    assert forecast_rate(history, RateRule()).expected[0] == pytest.approx(
        forecast_rate(history, RateRule()).past[-1], rel=0.1
    )


@pytest.mark.parametrize("as_of", [None, 2019])
def test_biennial_waves_are_counted_in_steps_of_two_years(as_of):
    table = edges({str(year): 600 for year in range(2004, 2020, 2)})
    result = forecast(table, model="jaccard", as_of=as_of, backtest=False)
    assert (result.origin, list(result.horizons)) == ("2018-12-31", ["2y", "4y", "6y"])
    assert result.rate.within(2)[1] == pytest.approx(2 * 560, rel=0.1)
    with pytest.raises(InputError, match="dated by 2-year wave"):
        forecast(table, horizons="1y")


def test_pairs_linked_by_records_set_aside_are_not_listed():
    table = edges(YEARS | {"2020": 200})
    listed = forecast(table, model="jaccard", top=100_000, backtest=False).table
    late = {frozenset(map(str, row)) for row in table.select("source", "target").rows()}
    assert not late & set(map(frozenset, listed.select("source", "target").rows()))


@pytest.mark.parametrize(
    ("counts", "as_of", "origin"),
    [
        (YEARS, None, "2019-12-31"),
        (YEARS | {"2020": 200}, 2020, "2020-12-31"),
        (YEARS, "2017-06-30", "2016-12-31"),
        (YEARS, 2025, "2019-12-31"),
        (YEARS | {"2020": 600}, 2021, "2020-12-31"),
        (MONTHS, "2018-03-15", "2018-02-28"),
        (MONTHS, "2020-06", "2019-12-31"),
        ({f"{year}-01-01": 600 for year in YEARS}, None, "2019-12-31"),
        (
            {f"{year}-{month}-01": 150 for year in YEARS for month in (1, 4, 7, 10)},
            None,
            "2019-12-31",
        ),
        (YEARS | {"2021": 600}, None, "2021-12-31"),
        (YEARS | {str(year): 90 for year in range(2020, 2025)}, None, "2024-12-31"),
        (MONTHS | {str(year): 900 for year in range(2020, 2024)}, None, "2023-12-31"),
        (YEARS | {f"{2020 + i // 12}-{1 + i % 12:02}": 60 for i in range(33)}, None, "2022-09-30"),
        (
            {str(2015 + i): rows for i, rows in enumerate([100, 200, 400, 800, 1600, 600])},
            None,
            "2019-12-31",
        ),
        (
            {f"2021-{1 + day // 31:02}-{1 + day % 31:02}": 60 for day in range(49)},
            None,
            "2021-02-18",
        ),
    ],
)
def test_the_origin_is_the_last_whole_period(counts, as_of, origin):
    assert iso(read_history(edges(counts), as_of=as_of).origin) == origin


def test_short_histories_count_in_shorter_steps():
    assert read_history(edges(dict(list(MONTHS.items())[:14]))).step.label() == "6m"
    assert (
        read_history(edges({f"2020-03-{day:02}": 80 for day in range(1, 31)})).step.label() == "7d"
    )


def test_horizons_need_both_span_and_resolution():
    history = read_history(edges(YEARS))
    assert history.horizon_steps("9y") == 9
    with pytest.raises(InputError, match="at most 9y"):
        history.horizon_steps("10y")
    with pytest.raises(InputError, match="dated by year"):
        history.horizon_steps("6m")
    with pytest.raises(InputError, match="too little history"):
        read_history(edges({"2020": 500}))


def test_month_ends_stay_month_ends():
    shifted = [
        iso(Step(months=1).shift(day_number(date(2020, 3, day)), -1)) for day in (15, 30, 31)
    ]
    assert shifted == ["2020-02-15", "2020-02-29", "2020-02-29"]


def test_the_rate_follows_a_steady_trend_and_is_less_sure_after_swings():
    def rate(counts):
        table = edges(dict(zip(YEARS, counts, strict=True)))
        return forecast_rate(read_history(table, as_of=2019), RateRule())

    growing = rate([int(500 * 1.15**year) for year in range(10)])
    assert growing.expected[0] / growing.past[-1] == pytest.approx(1.13, abs=0.04)
    assert rate([900, 500] * 5).spread[0] > 1.4 > rate([600] * 10).spread[0]
