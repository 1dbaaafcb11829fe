from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from foregraph.events.data.timescale import Timescale
from foregraph.tables.read import read_table


def times(values, unit=None):
    table = read_table(pl.DataFrame({"time": values}), ["time"])
    return Timescale.of(table, "time", unit).read(table, "time")


def test_from_december_to_january_is_a_month():
    assert np.diff(times([202012, 202101])) == [31]
    assert np.diff(times([202012, 202101], "s")) == [89]


@pytest.mark.parametrize(("unit", "expected"), [(None, 1.5), ("h", 36)])
def test_a_timedelta_is_counted_in_the_unit_asked_for(unit, expected):
    assert times([timedelta(hours=36)], unit) == pytest.approx([expected])


def test_german_dates_with_a_clock():
    assert np.diff(times(["01.02.2020 06:00", "15.02.2020 18:00"])) == [14.5]
