"""The yardsticks themselves, against hand calculations and known truths."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import events
from foregraph.events.data.timescale import Timescale
from foregraph.events.evaluation.baselines import rules
from foregraph.events.evaluation.censoring import Outcomes
from foregraph.events.evaluation.diagnostics import Rescaling, Windows
from foregraph.events.evaluation.mean_cumulative import mean_cumulative
from foregraph.events.evaluation.scores import evaluate, score_table
from foregraph.events.process.likelihood import score_histories


@pytest.fixture(scope="module")
def censored():
    """Visits at rate 0.3 and death at rate 0.1, with follow-up that is often short."""
    model = events.Poisson().with_parameters(rate=[0.3, 0.1])
    model.state["encoding"]["terminal"] = ["2"]
    ends = np.random.default_rng(0).uniform(0, 8, 8000)
    drawn = events.simulate(model, pl.DataFrame({"sequence": range(8000), "end": ends}))
    return model, drawn.source.histories


def test_weights_undo_censoring(censored):
    windows = Windows.of(censored[1], 4)
    observed = (windows.weight * windows.happened).sum(0) / windows.weight.sum(0)
    anything = 1 - np.exp(-0.4 * 4)
    np.testing.assert_allclose(observed, [anything, 0.75 * anything, 1 - np.exp(-0.4)], atol=0.02)
    assert Windows.of(censored[1], 9) is None


def test_an_event_on_the_edge_of_two_windows_is_in_the_first_alone(table):
    windows = Windows.of(events.read_histories(table("sequence,time", ("a", 90)), end=270), 90)
    assert dict(zip(windows.time, windows.happened[:, 0], strict=True)) == {0: 1, 90: 0, 180: 0}


def test_a_model_that_explodes_keeps_its_other_scores(table, caplog):
    model = events.Poisson().with_parameters(rate=[1e6, 1])
    tested = events.read_histories(table("sequence,time,type", ("a", 1, 1), ("a", 2, 2)), end=3)
    row = score_table([evaluate(model, tested, window=3)], Timescale()).row(0, named=True)
    assert (row["accuracy"], row["brier_any"], row["brier_types"]) == (0.5, 0, None)
    assert "poisson explodes" in caplog.text


def test_the_dead_have_no_more_events(censored):
    ages = np.array([2.0, 6.0])
    expected = np.outer(1 - np.exp(-0.1 * ages), [3, 1])
    histories = censored[1]
    curves = [mean_cumulative(histories, histories.events.type == k, ages) for k in range(2)]
    found = [[estimate.value for estimate in curve] for curve in curves]
    np.testing.assert_allclose(np.transpose(found), expected, rtol=0.06)
    # The terminal type's curve is the cumulative incidence, and so is its error.
    start = np.arange(len(histories)), histories.entry
    dying = Outcomes.of(histories, *start, histories.terminal[0], ages[-1]).incidence
    own = curves[histories.types.index(histories.terminal[0])][-1]
    assert (own.value, own.error) == pytest.approx((dying.value, dying.error))


def test_rescaling_accepts_the_truth_despite_censoring_and_rejects_another_rate(censored):
    model, histories = censored
    assert Rescaling.of(score_histories(model, histories)).p_value > 0.01
    wrong = events.Poisson().with_parameters(rate=[0.35, 0.1])
    assert Rescaling.of(score_histories(wrong, histories)).p_value < 1e-4


def test_rescaling_does_not_depend_on_the_ids(censored):
    model, histories = censored
    ids = np.argsort(np.argsort(histories.ended, kind="stable"))  # the dead come last
    rows = histories.events
    table = pl.DataFrame({"sequence": ids[rows.sequence], "time": rows.time, "type": rows.type + 1})
    subjects = pl.DataFrame({"sequence": ids, "end": histories.end})
    renamed = events.read_histories(table, subjects, terminal="2")
    found, plain = (Rescaling.of(score_histories(model, h)) for h in (renamed, histories))
    assert found.p_value == pytest.approx(plain.p_value)


def test_rescaling_rejects_the_right_rate_with_the_wrong_shape(table):
    model = events.Poisson().with_parameters(rate=1)
    regular = events.read_histories(
        table("sequence,time", *[("a", t) for t in range(1, 50)]), end=50
    )
    assert Rescaling.of(score_histories(model, regular)).p_value < 1e-4


@given(st.lists(st.text("abc", min_size=2, max_size=8), min_size=1, max_size=5))
def test_the_rules_against_plain_loops(words):
    rows = [(i, t, letter) for i, word in enumerate(words) for t, letter in enumerate(word)]
    histories = events.read_histories(
        pl.DataFrame(rows, ["sequence", "time", "type"], orient="row")
    )
    found = {
        name: [histories.types[code] for code in codes[histories.scored]]
        for name, codes in rules(histories, histories).items()
    }
    pasts = [word[:t] for word in words for t in range(1, len(word))]
    pairs = [word[t : t + 2] for word in words for t in range(len(word) - 1)]
    assert found["repeat-last"] == [past[-1] for past in pasts]
    assert found["own-commonest"] == [max(reversed(past), key=past.count) for past in pasts]
    later = "".join(word[1:] for word in words)
    assert later.count(found["majority"][0]) == max(map(later.count, "abc"))
    for past, guess in zip(pasts, found["markov"], strict=True):
        assert pairs.count(past[-1] + guess) == max(pairs.count(past[-1] + k) for k in "abc")


def test_a_sample_of_windows_is_part_of_the_whole(censored):
    some, whole = (Windows.of(censored[1], 2, most) for most in (50, 10**6))
    for name, column in vars(some).items():
        np.testing.assert_array_equal(column, getattr(whole, name)[:50])
