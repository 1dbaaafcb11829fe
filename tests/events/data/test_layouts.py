"""Tables with one row a patient: survival tables, and new patients."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foregraph import InputError, TableOptions, events


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    age = rng.integers(40, 80, 120)
    wait, lost = rng.exponential(np.exp((60 - age) / 20)), rng.uniform(0.5, 3, 120)
    return pl.DataFrame(
        {
            "sequence": range(1, 121),
            "time": np.minimum(wait, lost),
            "status": wait < lost,
            "age": age,
        }
    ).cast({"status": int})


def rate_ratio(table, **columns):
    histories = events.read_histories(table, covariates="age", options=TableOptions(columns))
    return events.AndersenGill().fit(histories).coefficients


def test_a_survival_table_is_its_start_stop_rows(cohort):
    rows = cohort.rename({"time": "stop", "status": "event"})
    expected = rate_ratio(rows.with_columns(start=0))
    assert rate_ratio(cohort) == rate_ratio(rows) == expected
    assert rate_ratio(cohort.rename({"status": "dead"}), status="dead") == expected
    assert rate_ratio(cohort.drop("sequence")) == expected
    late = pl.col("age") / 1e5
    assert rate_ratio(cohort.with_columns(start=late)) == rate_ratio(rows.with_columns(start=late))


def test_every_outcome_of_a_survival_table_ends_its_history(table, caplog):
    rows = [
        ("a", 2, "relapse"),
        ("b", 3, 0),
        ("c", 1, "toxicity"),
        ("d", 0, "relapse"),
        ("e", 0, 0),
    ]
    histories = events.read_histories(table("sequence,time,status", *rows))
    assert histories.terminal == ("relapse", "toxicity")
    assert (histories.exposure, histories.scored.sum()) == (6, 2)
    assert "no time at risk, which leaves out 1" in caplog.text


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("id,time,status", [(1, 2, 1), (1, 3, 0)], "--column sequence=NAME"),
        ("sequence,time,status", [("a", 2, "dead"), ("b", 3, "alive")], "always ends at 'alive'"),
        ("sequence,time,status", [("a", 2, 1), ("b", -3, 0)], "row 2, column time.*before it"),
        ("sequence,time,status", [("a", 2, 1), ("b", 3, 0), ("c", 3, None)], "row 3, column stat"),
        ("sequence,time,status", [("a", "2020-01-05", 1)], "column named start of events"),
        ("sequence,time,status", [("a", 2, "1:DECEASED"), ("b", 3, "0:LIVING")], "nobody is cens"),
        ("sequence,time,status", [("a", 2, 1), ("b", 3, 2), ("c", 3, 3)], "nobody is censored"),
        ("sequence,time,event,status", [("a", 2, "death", 1), ("b", 3, "death", 0)], "either"),
        ("time,status,type", [(2, 1, "I"), (3, 1, "II"), (4, 0, "I")], "row 3, column ty"),
        ("sequence,time,dead", [("a", 2, 1), ("b", 3, 0)], "--column status=NAME"),
    ],
)  # fmt: skip
def test_a_doubtful_survival_table_is_refused(header, rows, message, table):
    with pytest.raises(InputError, match=message):
        events.Poisson().fit(events.read_histories(table(header, *rows)))


def test_the_user_settles_a_doubtful_survival_table(cohort, table):
    both, expected = cohort.with_columns(event=pl.lit("death")), rate_ratio(cohort)
    assert rate_ratio(both, status="status") == expected
    assert rate_ratio(both.rename({"status": "dead"}), status="dead") == expected
    assert (
        rate_ratio(cohort.rename({"status": "event"}).with_columns(status=1), status="event")
        == expected
    )
    stays = table("sequence,time,status", ("a", 2, "home"), ("b", 3, "died"))
    assert events.read_histories(stays, terminal=["home", "died"]).terminal == ("died", "home")
    causes = table("time,status,type", (2, 1, "cancer"), (3, 1, "heart"), (4, 0, None))
    assert events.read_histories(causes).terminal == ("cancer", "heart")


def test_a_status_that_is_not_used_is_named(table, caplog):
    eyes = table("sequence,time,status", ("a", 2, 0), ("a", 5, 1), ("b", 3, 1), ("b", 4, 1))
    events.read_histories(eyes, end=9)
    assert not caplog.text
    events.read_histories(eyes)
    assert "each is an event, even where status is 0" in caplog.text


def test_new_patients_need_only_their_covariates(cohort):
    subjects = cohort.select("sequence", "age", end="time", died="status")
    visits = cohort.select("sequence", time=pl.col("time") / 2, type=pl.lit("visit"))
    model = events.Poisson().fit(
        events.read_histories(visits, subjects, covariates="age", terminal="died")
    )
    new = pl.DataFrame({"sequence": ["x", "y"], "age": [45, 75]})
    in_full = visits.clear(), new.with_columns(end=0, died=0)
    assert_frame_equal(
        events.forecast(model, new, within=1, paths=8).table,
        events.forecast(model, *in_full, within=1, paths=8).table,
    )
    with pytest.raises(InputError, match="terminal column died"):  # who is alive by then?
        events.forecast(model, new.with_columns(end=1), within=1)
    with pytest.raises(InputError, match="--column time=NAME"):
        events.forecast(model, pl.concat([new, new]), within=1)
