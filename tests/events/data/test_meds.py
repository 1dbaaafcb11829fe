"""Health records in MEDS."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from foregraph import events
from foregraph.tables.options import TableOptions

SCHEMA = {
    "subject_id": pl.Int64,
    "time": pl.Datetime("us"),
    "code": str,
    "numeric_value": pl.Float32,
}
ROWS = [
    (1, None, "GENDER//F", None),
    (1, None, "HEIGHT", 160),
    (1, None, "HISTORY//asthma", None),
    (1, None, "HISTORY//gout", None),
    (1, datetime(1960, 1, 1), "MEDS_BIRTH", None),
    (1, datetime(2020, 1, 1), "DX//I10", None),
    (1, datetime(2020, 2, 1, 12), "LAB//K", 4.5),
    (2, None, "GENDER//M", None),
    (2, datetime(1980, 7, 2), "MEDS_BIRTH", None),
    (2, datetime(2020, 7, 2), "LAB//K", 6),
    (2, datetime(2020, 8, 1), "DX//I10", None),
    (2, datetime(2020, 8, 1), "MEDS_DEATH", None),
    (2, datetime(2020, 8, 1, 9), "LAB//K", 7),
]
RECORDS = pl.DataFrame(ROWS, SCHEMA, orient="row")


@pytest.mark.parametrize("form", ["frame", "pandas", "file", "folder"])
def test_records_are_read_as_they_are(form, tmp_path, caplog):
    for folder, subject in ("train", 1), ("held_out", 2):
        (tmp_path / "data" / folder).mkdir(parents=True)
        RECORDS.filter(subject_id=subject).write_parquet(tmp_path / "data" / folder / "0.parquet")
    RECORDS.write_parquet(file := tmp_path / "all.parquet")
    source = {"frame": RECORDS, "pandas": RECORDS.to_pandas(), "file": file, "folder": tmp_path}
    histories = events.read_histories(source[form], end="2020-12-31")
    assert histories.types == ("DX//I10", "LAB//K", "MEDS_DEATH")
    assert histories.terminal == ("MEDS_DEATH",)
    assert (histories.end - histories.entry).tolist() == [365, 30]
    assert {name: own.value.tolist() for name, own in histories.covariates.items()} == {
        "GENDER": ["F", "M"],
        "HEIGHT": [160],
        "HISTORY//asthma": [1, 0],
        "HISTORY//gout": [1, 0],
        "age": [60, 40],
    }
    np.testing.assert_array_equal(histories.records.value, [np.nan, 4.5, 6, np.nan, np.nan])
    assert "1 records come after their subject's MEDS_DEATH" in caplog.text


@pytest.mark.parametrize("form", ["%d %b %Y %H:%M", "%m/%d/%Y %H:%M"])
def test_times_typed_as_text_are_set_against_death_as_times(form):
    records = pl.concat([RECORDS, RECORDS[-2].with_columns(subject_id=pl.lit(1, pl.Int64))])
    records = records.with_columns(pl.col("time").dt.offset_by("5mo"))  # the deaths, in January
    typed = records.with_columns(pl.col("time").dt.to_string(form))
    options = TableOptions(date_order="mdy")
    found, right = (
        events.read_histories(rows, end="2021-12-31", options=options).events.time.tolist()
        for rows in (typed, records)
    )
    assert found == right
    assert len(found) == 6


def test_static_rows_that_disagree_are_a_gap_and_a_blank_one_is_no_rival(caplog):
    more = [(1, None, "HEIGHT", None), (2, None, "HEIGHT", 150), (2, None, "HEIGHT", 180)]
    records = pl.DataFrame(ROWS + more, SCHEMA, orient="row")
    height = events.read_histories(records, end="2020-12-31").covariates["HEIGHT"]
    assert (height.sequence.tolist(), height.value.tolist()) == ([0], [160])
    assert "HEIGHT is taken as unknown where a subject's rows disagree on it: 2." in caplog.text


def test_a_subject_without_a_static_code_is_scored_as_among_the_others():
    model = events.Poisson(shrinkage=1).fit(events.read_histories(RECORDS, end="2020-12-31"))
    together, alone = (
        events.score(model, rows, end="2020-12-31").table.filter(sequence="2")
        for rows in (RECORDS, RECORDS.filter(subject_id=2))
    )
    assert together["log_intensity"].to_list() == pytest.approx(alone["log_intensity"].to_list())
    assert together["log_intensity"].count() == 2


def test_with_no_end_given_follow_up_is_not_invented():
    assert not events.read_histories(RECORDS).followed
