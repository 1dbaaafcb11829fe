"""Covariates as a model sees them: gaps, late first values, new categories and limits."""

import numpy as np
import polars as pl
import pytest

from foregraph import InputError, events
from foregraph.events.data.encoding import Encoding

FIRST_RATE, LATER_RATE, EFFECT = 0.1, 0.5, 0.6


@pytest.fixture(scope="module")
def visits():
    """Each visit records a severity, which sets the rate until the next. None is known at entry."""
    rng = np.random.default_rng(0)
    severity, pain = rng.normal(size=(2, 600, 40))
    rates = np.column_stack([np.full(600, FIRST_RATE), LATER_RATE * np.exp(EFFECT * severity)])
    time = (rng.exponential(size=(600, 40)) / rates[:, :-1]).cumsum(1)
    columns = {"time": time, "severity": severity, "pain": pain}
    frame = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    return frame.with_columns(sequence=np.arange(600).repeat(40)).filter(pl.col("time") < 20)


def fit_visits(visits):
    subjects = pl.DataFrame({"sequence": range(600), "end": 20})
    histories = events.read_histories(visits, subjects, covariates=["severity", "pain"])
    return events.Poisson().fit(histories)


def test_the_wait_for_a_first_value_is_one_term_and_not_a_missing_covariate(visits):
    rows = {row.term: row for row in fit_visits(visits).coefficients}
    assert list(rows) == ["rate", "severity", "pain", "no event yet"]
    for term, truth in ("severity", EFFECT), ("no event yet", np.log(FIRST_RATE / LATER_RATE)):
        assert abs(rows[term].estimate - truth) < 3 * rows[term].std_error < 0.2


def test_a_true_gap_keeps_its_own_term(visits):
    gaps = visits.with_columns(pl.when(pl.col("sequence") % 3 > 0).then("pain"))
    rows = {row.term: row for row in fit_visits(gaps).coefficients}
    assert abs(rows["pain missing"].estimate) < 3 * rows["pain missing"].std_error < 0.2


def test_a_simulated_first_event_ends_that_wait(visits):
    newcomer = pl.DataFrame({"sequence": ["new"], "end": 0})
    ahead = events.forecast(fit_visits(visits), visits[:0], newcomer, within=10, paths=1024).table
    risk = 1 - np.exp(-10 * FIRST_RATE)
    expected = risk + LATER_RATE * (10 - risk / FIRST_RATE)
    assert ahead["expected_events"][0] == pytest.approx(expected, rel=0.05)


def test_a_new_category_counts_as_the_average_and_not_as_the_reference(fitted, table):
    arms = "control", "drug", "other", None
    subjects = table("sequence,end,age,treatment", *[(i, 9, 70, arm) for i, arm in enumerate(arms)])
    rows = table("sequence,time,type", *[(i, 5, "infection") for i in range(4)])
    control, drug, other, gap = events.score(fitted("poisson"), rows, subjects).table[
        "log_intensity"
    ]
    assert drug < other == pytest.approx(gap)
    assert other < control


def test_too_many_terms_are_refused(table):
    names = [f"x{number}" for number in range(11)]
    subjects = pl.DataFrame({"sequence": range(100), "end": 5})
    subjects = subjects.with_columns(**{name: pl.format("c{}", "sequence") for name in names})
    histories = events.read_histories(table("sequence,time", (0, 1)), subjects, covariates=names)
    with pytest.raises(InputError, match="1,089 terms"):
        Encoding.learn(histories)


def test_a_new_category_is_not_taken_for_a_gap(table):
    def histories(*arms):
        subjects = table("sequence,end,arm", *[(i, 9, arm) for i, arm in enumerate(arms)])
        return events.read_histories(table("sequence,time", (0, 1)), subjects, covariates="arm")

    encoding = Encoding.learn(histories("control", "drug", None))
    new, control = encoding.design(histories("other", "control"), np.arange(2), np.zeros(2))
    assert [term.label for term in encoding.terms] == ["arm=drug", "arm missing"]
    assert new.tolist() == [0, control[1]]
