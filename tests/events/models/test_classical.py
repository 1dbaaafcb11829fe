"""The classical models against closed forms, known parameters and R's published figures."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from foregraph import FitError, InputError, TableOptions, events
from foregraph.events.models.classical.partial_likelihood import PartialLikelihood
from foregraph.events.process.likelihood import score_histories

TRUTHS = {
    "poisson": (events.Poisson, {"rate": [0.5, 0.1]}),
    "hawkes": (
        events.Hawkes,
        {"rate": [0.2, 0.1], "excitation": [[0.4, 0.1], [0.3, 0.2]], "decay": 2.0},
    ),
    "power-law": (events.PowerLaw, {"rate": 0.2, "excitation": 0.7, "exponent": 2.0}),
    "self-correcting": (events.SelfCorrecting, {"rate": 1.0, "growth": 0.5, "correction": 0.4}),
}


def estimates(model, term):
    rows = [row for row in model.coefficients if row.term.startswith(term)]
    return np.array([[row.estimate, row.std_error] for row in rows], float).T


@given(
    st.lists(
        st.tuples(st.integers(-20, 100), st.sampled_from([1, 2])),
        min_size=2,
        max_size=25,
        unique=True,
    )
)
def test_the_hawkes_likelihood_is_its_closed_form(rows):
    rate, matrix, decay = np.array([0.2, 0.1]), np.array([[0.4, 0.1], [0.3, 0.2]]), 0.7
    model = events.Hawkes().with_parameters(rate=rate, excitation=matrix, decay=decay)
    time, kind = np.array(rows).T / [[10], [1]]
    frame = pl.DataFrame({"sequence": "a", "time": time, "type": kind})
    k, lag = kind.astype(int) - 1, time[:, None] - time
    intensity = rate[k] + (
        matrix[np.ix_(k, k)] * decay * np.exp(-decay * abs(lag)) * (lag > 0)
    ).sum(1)
    spent = np.exp(-decay * np.maximum(-time, 0)) - np.exp(-decay * (12 - time))
    expected = np.log(intensity[time > 0]).sum() - 12 * rate.sum() - matrix.sum(0)[k] @ spent
    found = score_histories(model, events.read_histories(frame, end=12))
    assert found.log_likelihood == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("name", TRUTHS)
def test_simulate_then_recover(name):
    family, truth = TRUTHS[name]
    drawn = events.simulate(name, parameters=truth, sequences=120, end=60, seed=2)
    histories = events.read_histories(drawn.table, drawn.subjects)
    model = family().fit(histories)
    for term, value in truth.items():
        estimate, error = estimates(model, term)
        assert (abs(estimate - np.ravel(value)) < 3.5 * error).all()
        assert (error < 0.25 * np.ravel(value)).all()
    if name == "power-law":
        assert estimates(model, "delay")[0] == pytest.approx(1, abs=0.02)
    true = family().with_parameters(**truth)
    fitted, given = (score_histories(m, histories).log_likelihood for m in (model, true))
    assert -1 < fitted - given < 15


def test_hawkes_errors_match_the_spread_of_repeated_fits():
    drawn = events.simulate("hawkes", parameters={"excitation": 0.5}, sequences=1200, end=100)
    histories = drawn.source.histories
    fits = [events.Hawkes().fit(histories.select(np.arange(1200) % 40 == k)) for k in range(40)]
    for term in "rate", "excitation", "decay":
        estimate, error = np.hstack([estimates(model, term) for model in fits])
        assert estimate.std() == pytest.approx(error.mean(), rel=0.3)


def test_hawkes_recovers_the_clinic_with_its_covariates(read_clinic):
    model = events.Hawkes().fit(read_clinic(*events.simulated_clinic(1500, seed=1)))
    rows = {(row.term, row.type): row for row in model.coefficients}
    truth = {
        ("treatment=drug", "infection"): -0.8,
        ("age", "heart failure"): 0.05,
        ("excitation by heart failure", "admission"): 0.45,
        ("decay", None): 1 / 30,
    }
    for key, value in truth.items():
        assert abs(rows[key].estimate - value) < 3.5 * rows[key].std_error < 0.6 * abs(value)


@pytest.mark.parametrize("family", [events.Hawkes, events.PowerLaw])
def test_fits_maximise_the_shared_likelihood_with_history_and_gaps(family, clinic, read_clinic):
    table, subjects = clinic
    histories = read_clinic(table, subjects.with_columns(start=pl.col("end") // 5)).after(200)
    model = family().fit(histories)
    best, state = score_histories(model, histories).log_likelihood, model.state
    for part in "rate", "excitation", "effects":
        for factor in 0.98, 1.02:
            model.state = state | {part: state[part] * factor}
            assert score_histories(model, histories).log_likelihood < best


@pytest.mark.parametrize("family", [events.Poisson, events.Hawkes, events.AndersenGill])
def test_many_rare_types_stay_possible_and_the_counts_add_up(family):
    rng = np.random.default_rng(0)
    columns = {"sequence": np.arange(300) // 3, "time": rng.integers(0, 99, 300)}
    frame = pl.DataFrame({**columns, "type": rng.zipf(1.4, 300) % 60})
    histories = events.read_histories(frame)
    model = family().fit(histories)
    unseen = len(histories.types) - len(set(histories.events.type[histories.scored]))
    expected = histories.scored.sum() + unseen / 2
    assert score_histories(model, histories).integral == pytest.approx(expected, rel=0.03)
    assert events.score(model, frame, end=100).table["log_intensity"].min() > -30


def test_poisson_rate_ratio_is_the_ratio_of_rates(table):
    rows = [("a", t) for t in range(1, 7)] + [("b", 3), ("b", 4)]
    subjects = table("sequence,end,arm", ("a", 10, "x"), ("b", 15, "y"), ("c", 5, "y"))
    histories = events.read_histories(table("sequence,time", *rows), subjects, covariates="arm")
    estimate, error = estimates(events.Poisson().fit(histories), "arm=y")
    assert estimate == pytest.approx(np.log((2 / 20) / (6 / 10)), abs=1e-4)
    assert error == pytest.approx(np.sqrt(1 / 6 + 1 / 2), abs=1e-4)


def test_shrinkage_balances_the_score_against_the_prior(table):
    rows = table("sequence,time", *[("a", t) for t in range(1, 7)])
    subjects = table("sequence,end,x", ("a", 10, 1), ("b", 10, -1))
    histories = events.read_histories(rows, subjects, covariates="x")
    (effect,), _ = estimates(events.Poisson(shrinkage=5).fit(histories), "x")
    assert 6 * (1 - np.tanh(effect)) == pytest.approx(5 * effect, abs=1e-3)


def test_efrons_likelihood_against_a_plain_loop():
    rng = np.random.default_rng(0)
    start, design = rng.integers(0, 4, 60).astype(float), rng.normal(size=(60, 2))
    stop, cases = start + rng.integers(1, 5, 60), np.arange(0, 60, 2)

    def plain(effects, weight):
        total, ratio = 0, weight * np.exp(design @ effects)
        for time in np.unique(stop[cases]):
            tied = cases[stop[cases] == time]
            sizes = (
                ratio[(start < time) & (time <= stop)].sum()
                - np.arange(len(tied)) / len(tied) * ratio[tied].sum()
            )
            total += (
                weight[tied] @ design[tied] @ effects - weight[tied].mean() * np.log(sizes).sum()
            )
        return total

    effects, ones = np.array([0.3, -0.5]), np.ones(60)
    likelihood = PartialLikelihood(start, stop, design, cases)
    value, gradient, information = likelihood(effects)
    assert value == pytest.approx(plain(effects, ones))
    np.testing.assert_allclose(gradient, approx_fprime(effects, plain, 1e-7, ones), 1e-4)
    np.testing.assert_allclose(
        information, -approx_fprime(effects, lambda b: likelihood(b)[1]), 1e-4
    )
    scores = likelihood.at(design @ effects).scores(np.arange(60))
    # A row's residual is the change in the gradient as that row's weight changes.
    for row in 0, 1, 14:
        moved = [
            approx_fprime(effects, plain, 1e-6, ones + h * np.eye(60)[row]) for h in (-0.01, 0.01)
        ]
        np.testing.assert_allclose(scores[row], (moved[1] - moved[0]) / 0.02, atol=1e-3)


def test_the_interferon_trial_agrees_with_r(public_data):
    # coxph(Surv(tstart, tstop, status) ~ treat, cluster = id, data = cgd): -1.0953, robust se 0.312
    folder = public_data / "events" / "cgd"
    options = TableOptions({"start": "tstart", "stop": "tstop", "event": "status"})
    for tables in (
        [folder / "counting_process.csv.gz"],
        [folder / "events.csv.gz", folder / "subjects.csv.gz"],
    ):
        histories = events.read_histories(*tables, covariates="treat", options=options)
        estimate, error = estimates(events.AndersenGill().fit(histories), "treat")
        assert estimate == pytest.approx(-1.0953, abs=1e-4)
        assert error == pytest.approx(0.312, abs=1e-3)


@pytest.mark.parametrize("name", ["poisson", "andersen-gill", "hawkes"])
def test_a_group_without_events_is_reported(name, clinic):
    table, subjects = clinic
    quiet = subjects.with_columns(quiet=~pl.col("sequence").is_in(table["sequence"].implode()))
    result = events.fit(table, quiet, model=name, covariates="quiet", terminal="death")
    assert result.coefficients.filter(term="quiet=true")["rate_ratio"].null_count() == 4
    assert "does not fix every effect of quiet=true" in result.summary()


def test_an_exploding_simulation_says_so(monkeypatch):
    monkeypatch.setattr("foregraph.events.simulating.MOST_IN_ONE_SEQUENCE", 2000)
    with pytest.raises(FitError, match="explodes"):
        events.simulate("hawkes", parameters={"excitation": 1.5}, sequences=1, end=1000)


def test_bad_parameters_are_named():
    with pytest.raises(InputError, match="excitation must hold one number or 4"):
        events.simulate("hawkes", parameters={"rate": [1, 2], "excitation": [1, 2, 3]}, end=1)
    with pytest.raises(InputError, match="rate, excitation, decay; got 'speed'"):
        events.simulate("hawkes", parameters={"speed": 1}, end=1)
    with pytest.raises(InputError, match="Fit it first"):
        events.simulate("njsde", end=1)


def test_two_patients_give_the_ratio_of_rates(table):
    rows = table("sequence,time", *[("a", t) for t in range(1, 7)], ("b", 7), ("b", 8))
    subjects = table("sequence,end,arm", ("a", 9, "x"), ("b", 9, "y"))
    result = events.fit(rows, subjects, model="andersen-gill", covariates="arm")
    estimate, error = estimates(result.model, "arm=y")
    assert estimate == pytest.approx(np.log(2 / 6), abs=1e-3)
    # With two patients the sandwich is 0, and the model-based error stands in.
    assert error == pytest.approx(np.sqrt(1 / 6 + 1 / 2), abs=1e-3)
    assert "Fewer than ten sequences inform arm=y" in result.summary()


def test_poisson_errors_allow_for_patients_who_have_more_events():
    rng = np.random.default_rng(0)
    sequence = np.arange(6000).repeat(rng.poisson(5 * rng.exponential(size=6000)))
    rows = pl.DataFrame({"sequence": sequence, "time": rng.uniform(0, 1, len(sequence))})
    subjects = pl.DataFrame({"sequence": range(6000), "end": 1, "x": rng.normal(size=6000)})
    histories = events.read_histories(rows, subjects, covariates="x")
    fits = [events.Poisson().fit(histories.select(np.arange(6000) % 60 == k)) for k in range(60)]
    estimate, error = np.hstack([estimates(model, "x") for model in fits])
    # The model's own errors would be 0.4 of this.
    assert error.mean() == pytest.approx(estimate.std(), rel=0.25)
