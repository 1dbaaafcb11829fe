from datetime import date, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.tables.read import read_batches, read_table

TYPED = pl.DataFrame(
    {
        "id": ["a", "b"],
        "code": ["01", "02"],
        "stage": pl.Series(["1", None], dtype=pl.Categorical),
        "size": [1.2, 56.0],
        "wait": [timedelta(hours=36), None],
    }
)


@pytest.mark.parametrize("library", ["polars", "lazy", "pandas", "arrow", "parquet"])
def test_every_library_keeps_its_columns_types(tmp_path, library):
    TYPED.write_parquet(tmp_path / "t.parquet")
    sources = {
        "polars": TYPED,
        "lazy": TYPED.lazy(),
        "pandas": TYPED.to_pandas().set_index("id"),
        "arrow": pa.table(TYPED),
        "parquet": tmp_path / "t.parquet",
    }
    table = read_table(sources[library], ["id"], options=TableOptions(decimal=","))
    assert table.frame.rows() == [("a", "01", "1", "1.2", "1.5"), ("b", "02", None, "56", None)]
    assert table.text_columns == {"id", "code", "stage"}
    assert table.duration_columns == {"wait"}
    assert table.numbers("size").to_list() == [1.2, 56]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_stored_numbers_are_exact(values):
    assert read_table(pl.DataFrame({"x": values}), ["x"]).numbers("x").to_list() == values


@pytest.mark.parametrize(
    ("period", "last_day"),
    [("Y", date(2021, 12, 31)), ("Q", date(2021, 3, 31)), ("M", date(2021, 2, 28)),
     ("W", date(2021, 2, 7)), ("D", date(2021, 2, 3))],
)  # fmt: skip
def test_a_period_is_known_from_its_last_day(period, last_day):
    frame = pd.DataFrame({"time": pd.PeriodIndex(["2021-02-03", None], freq=period), "x": 1})
    dates = read_table(frame, ["time"]).dates("time", gaps=True)
    assert dates["last_day"].to_list() == [last_day, None]


def test_pandas_columns_of_any_kind():
    frame = pd.DataFrame(
        {
            "id": [7, "b"],
            "stage": pd.Categorical([2.0, None]),
            "band": pd.cut([1, 7], [0, 5, 10]),
            "count": pd.array([3, None], "Int64"),
            "price": [Decimal("1.5"), None],
            "mixed": pd.Series([1, 2.5], dtype=object),
            "empty": [None, None],
            0: pd.arrays.SparseArray([0.0, 2.0]),
        }
    )
    table = read_table(frame, ["id"])
    assert table.frame.row(0) == ("7", "2", "(0, 5]", "3", "1.5", "1", None, "0")
    assert table.text_columns == {"stage", "band"}


def test_an_index_is_read_only_for_a_column_that_is_absent():
    frame = pd.DataFrame({"FIPS": [39001, 39003], "year": [2020, 2021], "y": [1, 2]})
    assert read_table(frame.set_index("FIPS"), ["id"]).text("id").to_list() == ["39001", "39003"]
    assert read_table(frame.set_axis(["a", "b"]), ["id"]).text("id").to_list() == ["a", "b"]
    both = read_table(frame.set_index(["FIPS", "year"]), ["fips", "year"])
    assert both.frame.columns == ["fips", "year", "y"]
    assert read_table(frame.set_index("year"), ["y"]).frame.columns == ["FIPS", "y"]
    with pytest.raises(InputError, match="no column named id"):
        read_table(frame[frame.y > 1], ["id"])


def test_a_parquet_file_with_pandas_periods_and_intervals(tmp_path):
    months = pd.period_range("2020-12", periods=2, freq="M")
    frame = pd.DataFrame({"month": months, "band": pd.interval_range(0, 2)}, index=["a", "b"])
    frame.to_parquet(tmp_path / "t.parquet")
    rows = read_table(tmp_path / "t.parquet", ["id"]).frame.rows()
    assert rows == [("a", "2020-12", "(0, 1]"), ("b", "2021-01", "(1, 2]")]


def test_a_long_parquet_file_is_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("foregraph.tables.frames.PARQUET_ROWS_AT_ONCE", 4)
    pl.DataFrame({"ID": range(9), "name": list("abcdefgh ")}).write_parquet(tmp_path / "t.parquet")
    parts = list(read_batches(tmp_path / "t.parquet", ["id"]))
    assert list(map(len, parts)) == [3, 3, 3]
    whole = read_table(tmp_path / "t.parquet", ["id"])
    assert pl.concat(part.frame for part in parts).equals(whole.frame)
    with pytest.raises(InputError, match="row 9, column name"):
        parts[-1].text("name")
