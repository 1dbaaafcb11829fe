import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.tables.numbers import AmbiguousNumberError, parse_numbers
from foregraph.tables.read import read_table


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "t.csv"

    def read(cells, separator=",", beside="x", decimal=None):
        rows = [("size", "other"), *((cell, beside) for cell in cells)]
        path.write_text("".join(f'"{a}"{separator}"{b}"\n' for a, b in rows), "utf-8")
        table = read_table(path, ["size"], options=TableOptions(decimal=decimal))
        return table.numbers("size").to_list()

    return read


@pytest.mark.parametrize(
    ("cells", "separator", "beside", "expected"),
    [
        (["1.200", "5.600"], ",", "x", [1.2, 5.6]),
        (["1,234", "56"], ",", "0.5", [1234, 56]),
        (["1,234", "12,345", "1,234,567"], "\t", "x", [1234, 12345, 1234567]),
        (["1,234", "2,345"], ";", "x", [1.234, 2.345]),
        (["1,234", "2,5", "0,125"], "\t", "x", [1.234, 2.5, 0.125]),
        (["12.345", "987", "1.200", "56"], ";", "0,5", [12345, 987, 1200, 56]),
        (["12.345", "98.765", "1.234.567"], ";", "x", [12345, 98765, 1234567]),
        (["1\u202f234,5", "12 345", "0,5"], ";", "x", [1234.5, 12345, 0.5]),
        (["1.234", "0.5", "2.25"], ";", "1,2", [1.234, 0.5, 2.25]),
        (["\uff12\uff0e\uff15", "\u22121"], ",", "x", [2.5, -1]),
        (["85.3", "48.2 (Unreliable)"], ",", "x", [85.3, 48.2]),
        (["12%", "0", "7.5 %"], ",", "x", [12, 0, 7.5]),
    ],
)
def test_ordinary_exports_read(numbers, cells, separator, beside, expected):
    assert numbers(cells, separator, beside) == expected


@pytest.mark.parametrize(
    ("cells", "separator", "beside", "place"),
    [
        (["1.234", "2.345", "2,5"], ",", "x", r"row 4.*'2,5'.*1\.234"),
        (["1.234", "2.345", "2,5"], ";", "0,5", r"row 4.*'2,5'"),
        (["1.234", "2.345", "1.234,5"], ",", "x", "row 4"),
        (["1,234", "2,345", "12,34"], ",", "0.5", "row 4"),
        (["1.234", "2.345"], ";", "1,2", "row 2.*the point"),
        (["1.234", "2.345"], "\t", "1,2", "row 2.*the point"),
        (["1.200", "56"], ",", "x", "row 2.*the point"),
        (["1,234", "2,345"], ",", "x", "row 2.*the comma"),
        (["1,234", "2,345"], ";", "0.5", "row 2.*the comma"),
    ],
)
def test_a_doubtful_mark_is_refused(numbers, cells, separator, beside, place):
    with pytest.raises(InputError, match=f"{place}.*--decimal"):
        numbers(cells, separator, beside)


def test_the_option_settles_the_mark(numbers):
    assert [numbers(["1,234"], decimal=mark) for mark in ".,"] == [[1234], [1.234]]
    assert [numbers(["1.234"], ";", decimal=mark) for mark in ".,"] == [[1.234], [1234]]


def test_per_cent_beside_fractions_is_refused(numbers):
    with pytest.raises(InputError, match=r"row 3.*'12%'.*two scales"):
        numbers(["0.123", "12%", "0.3"])


typed = st.sampled_from(["1.234", "1,234", "1.200", "56", "2,5", "2.5", "1.234,5", "1,234.5"])


@given(st.lists(typed, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_another_column_never_changes_a_number(cells, separator):
    outcomes = set()
    for shown in ("", ".", ",", ".,"):
        try:
            outcomes.add(
                tuple(parse_numbers(pl.Series(cells), None, separator, shown.__contains__))
            )
        except AmbiguousNumberError:
            continue
    assert len(outcomes) <= 1


@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
)
def test_any_grouping_and_decimal_mark_give_the_number(cents, marks):
    typed = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert parse_numbers(pl.Series(typed)).to_list() == [n / 100 for n in cents]
