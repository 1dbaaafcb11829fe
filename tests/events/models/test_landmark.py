"""Landmark risks against known truths."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime

from foregraph import InputError, events
from foregraph.events.data.encoding import Encoding
from foregraph.events.models.landmark.curves import landmark_incidence, landmark_waits
from foregraph.events.models.landmark.ensemble import fit_ensemble
from foregraph.events.models.landmark.landmarks import Landmarks
from foregraph.events.models.landmark.regression import Predictor
from foregraph.events.process.incidence import Origins


def cohort(times, columns, end=3.0):
    """Histories of one terminal event for each of the named `times`, whichever comes first."""
    first = np.min([*times.values()], 0)
    kind = np.array([*times])[np.argmin([*times.values()], 0)]
    subjects = pl.DataFrame({"end": np.minimum(first, end), **columns})
    subjects = subjects.with_columns(sequence=pl.int_range(pl.len()) + 10**6)
    rows = subjects.select("sequence", time="end", type=pl.Series(kind)).filter(first < end)
    return events.read_histories(rows, subjects, covariates=[*columns], terminal=[*times])


def incidence(histories, windows, at=0.0, trees=20):
    encoding, sequence = Encoding.learn(histories), np.flatnonzero(histories.end > at)
    origins = Origins(histories, sequence, np.full(len(sequence), at))
    ensemble = fit_ensemble(histories, encoding, 0, trees=trees)
    return landmark_incidence(ensemble, encoding, origins, np.array(windows))


def test_the_information_is_the_derivative_of_the_score():
    rng = np.random.default_rng(0)
    predictor = Predictor(rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), 4)
    weights, exposure = rng.normal(0, 0.3, 9), rng.random((30, 4))

    def expected(weights):
        return exposure * np.exp(predictor(weights))

    score = predictor.score(expected(weights))
    np.testing.assert_allclose(score, approx_fprime(weights, lambda w: expected(w).sum()), 1e-4)
    np.testing.assert_allclose(score, predictor.gradients(expected(weights)).sum(0))
    slopes = approx_fprime(weights, lambda w: predictor.score(expected(w)))
    np.testing.assert_allclose(predictor.information(expected(weights)), slopes, 1e-4, 1e-5)


@pytest.mark.parametrize("at", [0.0, 1.0])
def test_competing_risks_and_waits_have_a_closed_form(at):
    rng = np.random.default_rng(0)
    histories = cohort(
        {"a": rng.exponential(1 / 0.3, 6000), "b": rng.exponential(1 / 0.1, 6000)}, {}
    )
    found = incidence(histories, [0.5, 2], at)
    truth = np.outer(-np.expm1(-0.4 * np.array([0.5, 2])), [1, 0.75, 0.25])
    np.testing.assert_allclose(found.risk[0], truth, atol=0.015)
    encoding = Encoding.learn(histories)
    origins = Origins(histories, histories.end.argmax(keepdims=True), np.array([at]))
    waits = landmark_waits(
        fit_ensemble(histories, encoding, 0), encoding, origins, np.array([0.5, 0.95])
    )
    np.testing.assert_allclose(waits[0], [np.log(2) / 0.4, np.nan], rtol=0.06)


TRUTHS = {
    # The Weibull scale and shape, and the least share of a Cox model's squared error to be left.
    "linear": (lambda x, z: (0.3 * np.exp(0.6 * x - 0.4 * z), 1.0), None),
    "curved": (lambda x, z: (0.15 * np.exp(0.8 * abs(x)), 1.0), 0.2),
    "interacting": (lambda x, z: (0.3 * np.exp(0.7 * x * z), 1.0), 0.2),
    "non-proportional": (lambda x, z: (0.4 + 0 * x, np.exp(0.5 * np.tanh(x))), 0.4),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_it_learns_what_cox_cannot_and_loses_little_where_cox_is_right(name):
    rng, (truth, share) = np.random.default_rng(1), TRUTHS[name]
    columns = dict(zip(["x", "z", "noise"], rng.normal(size=(3, 3000)), strict=True))
    scale, shape = truth(columns["x"], columns["z"])
    histories = cohort({"death": (rng.exponential(size=3000) / scale) ** (1 / shape)}, columns)
    windows, found = [0.4, 2.5], incidence(histories, [0.4, 2.5])
    true = np.column_stack([-np.expm1(-scale * window**shape) for window in windows])
    origins = Origins(histories, np.arange(3000), np.zeros(3000))
    cox = events.AndersenGill().fit(histories).incidence(origins, windows, paths=2)
    own, theirs = (np.mean((each.risk[..., 0] - true) ** 2) for each in (found, cox))
    assert own < (share * theirs if share else theirs + 0.0005)
    low, high = (limit[..., 0] for limit in found.interval())
    assert np.mean((low < true) & (true < high)) > 0.8
    assert np.mean(high - low) < 0.15


def test_noise_covariates_leave_a_randomised_treatment_its_effect():
    rng = np.random.default_rng(0)
    treated, noise = np.arange(2000) % 2, rng.normal(size=(30, 2000))
    times = {"death": rng.exponential(size=2000) / (0.3 * np.exp(-0.5 * treated))}

    def effect(count):
        columns = {"treated": treated} | {f"x{k}": noise[k] for k in range(count)}
        risk = incidence(cohort(times, columns), [2.0]).risk[:, 0, 0]
        return risk[treated == 0].mean() - risk[treated == 1].mean()

    assert [effect(9), effect(10), effect(30)] == pytest.approx([effect(0)] * 3, rel=0.13)


@pytest.mark.parametrize("family", [events.Poisson, events.AndersenGill])
def test_a_value_that_worsens_is_not_held_still(family):
    # The value rises by 1 at each yearly visit, and the hazard with it.
    rng, years = np.random.default_rng(0), np.arange(5)
    value = rng.normal(size=(1500, 1)) + years
    hazard = 0.02 * np.exp(0.7 * value)
    wait = rng.exponential(1 / hazard)
    person, year = np.nonzero(np.cumsum(wait < 1, 1) - (wait < 1) == 0)
    own = wait[person, year]
    columns = {"start": year, "stop": year + np.minimum(own, 1), "event": (own < 1) * 1}
    rows = pl.DataFrame({"sequence": person, **columns, "value": value[person, year]})
    model = family().fit(events.read_histories(rows, covariates="value", terminal="event"))
    risk = events.forecast(model, rows, as_of=0, within=4).table["risk"].mean()
    assert risk == pytest.approx(-np.expm1(-hazard[:, :4].sum(1)).mean(), rel=0.1)


def test_the_default_agrees_with_the_true_model_of_the_clinic(read_clinic):
    training, tested = (read_clinic(*events.simulated_clinic(n, seed=n)) for n in (1200, 150))
    encoding, sequence = Encoding.learn(training), np.flatnonzero(tested.end > 300)
    origins = Origins(tested, sequence, np.full(len(sequence), 300.0))
    ensemble = fit_ensemble(training, encoding, 0, trees=0)
    found = landmark_incidence(ensemble, encoding, origins, np.array([180.0]))
    true = events.Hawkes().fit(training).incidence(origins, [180.0])
    np.testing.assert_allclose(found.risk.mean(0), true.risk.mean(0), rtol=0.12)
    np.testing.assert_allclose(found.count.mean(0), true.count.mean(0), rtol=0.12)
    assert abs(found.risk - true.risk).mean() < 0.025


def test_the_first_weeks_of_a_long_follow_up_have_their_share_of_origins():
    rows = pl.DataFrame({"sequence": range(500), "time": np.linspace(1000, 1900, 500)})
    time = Landmarks.of(
        events.read_histories(rows, end=2000), np.random.default_rng(0)
    ).origins.time
    # An even grid would put 3% of the origins after entry in the first 60 days.
    assert np.mean(time[time > 1] < 60) > 0.07


def test_a_rare_category_has_a_usable_interval():
    rng, rare = np.random.default_rng(0), (np.arange(600) < 3) * 1
    columns = {"rare": rare, "x": rng.normal(size=600), "z": rng.normal(size=600)}
    found = incidence(cohort({"death": rng.exponential(30, 600)}, columns), [3.0], trees=0)
    assert found.interval()[1][:3, 0, 0].max() < 0.45  # the truth is 0.095


def test_counts_that_have_decayed_to_nothing_do_no_harm():
    # Two visits a day apart, and then years of quiet.
    first = np.random.default_rng(0).integers(1, 900, 300)
    rows = pl.DataFrame({"sequence": np.tile(range(300), 2), "time": np.r_[first, first + 1]})
    risk = incidence(events.read_histories(rows, end=1000), [450.0], trees=0).risk[:, 0, 0]
    assert risk.mean() == pytest.approx(0.5, abs=0.06)


def test_an_older_model_forecasts_rightly_or_says_why_not():
    folder = Path(__file__).parents[2] / "stored" / "0.2.0"
    model = folder / "events" / "poisson.safetensors"
    visits, patients = pl.read_csv(folder / "visits.csv"), pl.read_csv(folder / "patients.csv")
    assert events.forecast(model, visits, patients, within=90).table["risk"].max() < 1
    living = visits.filter(pl.col("type") != "death")
    tied = pl.concat([visits, living.with_columns(type=pl.lit("admission"))])
    first = visits.filter(pl.col("time") < 300).unique(["sequence", "type"])
    faults = {
        "each code of a visit": tied,
        "held age at its last value": visits.with_columns(age=60 + pl.col("time") / 365),
        "that type never recurs": first,
    }
    for reason, rows in faults.items():
        with pytest.raises(InputError, match=reason):
            events.forecast(model, rows, patients, within=90)
