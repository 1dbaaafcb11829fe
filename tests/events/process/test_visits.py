"""Several codes at one time are one visit."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import events
from foregraph.events.evaluation.diagnostics import Rescaling
from foregraph.events.process.likelihood import score_histories
from foregraph.events.process.visits import log_chance_of_sets

RATE, CODES = 0.02, 8


@pytest.fixture(scope="module")
def records():
    """Visits at a constant rate. Each has "seen", and each other code three times in ten."""
    rng = np.random.default_rng(0)
    sequence = np.arange(400).repeat(rng.poisson(RATE * 500, 400))
    time = rng.uniform(0, 500, len(sequence))
    visit, code = np.nonzero(rng.random((len(time), 1 + CODES)) < [1] + [0.3] * CODES)
    names = np.array(["seen", *"abcdefgh"])[code]
    return pl.DataFrame({"sequence": sequence[visit], "time": time[visit], "type": names})


@given(st.lists(st.tuples(st.floats(0.5, 1), st.floats(1.1, 1.5)), min_size=3, max_size=5))
def test_sets_of_types_have_a_distribution_with_the_right_margins(types):
    shares, sizes = np.array(types).T
    shares /= shares.sum()
    sets = np.array([*product([False, True], repeat=len(types))])[1:]
    chances = np.exp(log_chance_of_sets(np.tile(shares, (len(sets), 1)), sizes, sets))
    assert chances.sum() == pytest.approx(1)
    np.testing.assert_allclose(chances @ sets, shares * sizes)


@pytest.mark.parametrize("family", [events.Poisson, events.Hawkes, events.AndersenGill])
def test_risks_and_diagnostics_are_those_of_visits(family, records):
    histories = events.read_histories(records, end=500)
    model = family().fit(histories)
    few = records.filter(pl.col("sequence") < 30)
    ahead = events.forecast(model, few, end=500, as_of=200, within=25).table.mean()
    assert ahead["risk"][0] == pytest.approx(1 - np.exp(-RATE * 25), rel=0.08)
    assert ahead["risk_of_seen"][0] == pytest.approx(ahead["risk"][0], rel=0.02)
    assert ahead["risk_of_a"][0] == pytest.approx(1 - np.exp(-0.3 * RATE * 25), rel=0.1)
    assert ahead["expected_events"][0] == pytest.approx(RATE * 25 * (1 + 0.3 * CODES), rel=0.08)
    assert ahead["wait_median"][0] == pytest.approx(np.log(2) / RATE, rel=0.08)
    assert Rescaling.of(score_histories(model, histories)).p_value > 0.01


def test_simulated_visits_hold_as_many_codes_as_real_ones(records):
    model = events.Poisson().fit(events.read_histories(records, end=500))
    drawn = events.simulate(model, sequences=400, end=500).table
    visits = drawn.n_unique(["sequence", "time"])
    assert visits == pytest.approx(400 * 500 * RATE, rel=0.05)
    assert len(drawn.filter(type="seen")) == pytest.approx(visits, rel=0.02)
    assert len(drawn.filter(type="c")) == pytest.approx(0.3 * visits, rel=0.1)


def test_a_repeated_row_counts_once_and_says_so(table, caplog):
    rows = table("sequence,time", ("a", 2), ("a", 5), ("a", 2))
    model = events.Poisson().fit(events.read_histories(rows, end=10))
    assert model.coefficients[0].estimate == pytest.approx(0.2)
    assert "rows 1 and 3 have the same sequence, time and type" in caplog.text
    scores = events.score(model, rows, end=10).table
    np.testing.assert_allclose(scores["compensator"], [0.4, 0.6, 0], atol=1e-5)
    np.testing.assert_allclose(scores["log_intensity"], np.log(0.2), atol=1e-5)
