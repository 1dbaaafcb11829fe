"""Cox models for trials: R's figures (survival 3.5), and forecasts against known truth."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foregraph
from foregraph import InputError, events
from foregraph.events.process.incidence import Origins
from foregraph.events.process.likelihood import score_histories, trace

COVARIATES = ["arm", "age", "site"]


@pytest.fixture(scope="module")
def trial():
    """Made-up start-stop rows. In R they are `d`, with `enum` each row's number in its sequence."""
    rows = []
    for k in range(40):
        count = k * k // 3 % 7 * (k % 5 > 0) - k % 2
        times = sorted({(k + 3) * (n + 2) ** 2 * 5 % 59 + 1 for n in range(count)})
        own = k, "ab"[k % 2], 40 + k * 7 % 31, "xyz"[k // 2 % 3]
        for start, stop in zip([0, *times], [*times, 60 + k * 13 % 41], strict=True):
            rows.append((*own, start, stop, int(stop in times)))
    return pl.DataFrame(rows, ["sequence", *COVARIATES, "start", "stop", "event"], orient="row")


def fitted_to(table, covariates=COVARIATES, **settings):
    return events.AndersenGill(**settings).fit(events.read_histories(table, covariates=covariates))


IN_R = {
    "coxph(Surv(start, stop, event) ~ arm + age + strata(site), d, cluster = sequence)": (
        {"strata": "site"},
        {"arm=b": (-0.36748297, 0.33556867), "age": (-0.02363996, 0.02038478)},
    ),
    "coxph(Surv(start, stop, event) ~ arm + age + strata(enum), d, cluster = sequence)": (
        {"strata": "event-number", "covariates": ["arm", "age"]},
        {"arm=b": (-0.2359435, 0.23160054), "age": (-0.0154067, 0.01552225)},
    ),
    "coxph(Surv(stop - start, event) ~ arm + age + strata(enum, site), d, cluster = sequence)": (
        {"strata": ["event-number", "site"], "clock": "gap"},
        {"arm=b": (-0.337724106, 0.23370859), "age": (-0.007725478, 0.01754972)},
    ),
    "coxph(Surv(start, stop, event) ~ arm*age + arm*site, d, cluster = sequence)": (
        {"interactions": ["arm:age", "arm:site"]},
        {
            "arm=b": (0.252716246, 2.21783936),
            "site=y": (-0.435718940, 0.51436891),
            "arm=b:age": (-0.033574538, 0.03850397),
            "arm=b:site=z": (1.563112001, 1.08928245),
        },
    ),
    "coxph(Surv(start, stop, event) ~ arm + age + frailty(sequence, sparse = FALSE), d)": (
        {"frailty": True, "covariates": ["arm", "age"]},
        {"arm=b": (-0.39935497, 0.43526560), "age": (-0.02566826, 0.02404032)},
    ),
}


@pytest.mark.parametrize("call", IN_R)
def test_estimates_and_errors_agree_with_r(call, trial):
    settings, expected = IN_R[call]
    found = {row.term: row[2:4] for row in fitted_to(trial, **settings).coefficients}
    for term, figures in expected.items():
        assert found[term] == pytest.approx(figures, abs=2e-4)


def test_the_frailty_variance_and_its_test_agree_with_r(trial):
    # Of the fit above, with eps = 1e-9: theta, and c.loglik beside the loglik without frailty.
    model = fitted_to(trial, ["arm", "age"], frailty=True)
    assert model.coefficients[-1].estimate == pytest.approx(1.306485, abs=2e-3)
    (test,) = model.fitted["frailty_tests"]
    assert test["chi_square"] == pytest.approx(2 * (272.7139 - 260.916), abs=2e-3)


def test_proportional_hazards_and_mean_cumulative_curves_agree_with_r(trial):
    result = events.fit(trial, model="andersen-gill", covariates=COVARIATES, by="arm")
    # cox.zph(coxph(Surv(start, stop, event) ~ arm + age + site, d, cluster = sequence))
    tests = result.proportional_hazards
    assert tests["df"].to_list() == [1, 1, 2, 4]
    np.testing.assert_allclose(tests["chi_square"], [1.2383, 0.0013, 2.3506, 3.8682], atol=1e-3)
    # survfit(Surv(start, stop, event) ~ arm, d, id = sequence): cumhaz and std.chaz at 30 and 60
    curves = result.mean_cumulative.filter(pl.col("time").is_in([30.0, 60.0]), by="arm")
    np.testing.assert_allclose(curves["mean"], [1.1, 2.2, 0.85, 1.55])
    np.testing.assert_allclose(curves["std_error"], [0.33091, 0.48270, 0.27636, 0.43287], 1e-4)


ALL_AT_ONCE = {"strata": ["site", "event-number"], "interactions": "arm:age", "frailty": True}


@pytest.mark.parametrize("clock", ["total", "gap"])
def test_a_saved_trial_model_forecasts_alike_however_rows_are_cut(clock, trial, tmp_path):
    model = fitted_to(trial, clock=clock, **ALL_AT_ONCE)
    model.save(tmp_path / "model.safetensors")
    middle = (pl.col("start") + pl.col("stop")) / 2
    halves = [trial.with_columns(stop=middle, event=0), trial.with_columns(start=middle)]
    asked = {"within": 20, "as_of": 40, "paths": 8, "outcomes": "event", "explain": 0}
    assert_frame_equal(
        events.forecast(
            foregraph.load(tmp_path), pl.concat(halves, how="vertical_relaxed"), **asked
        ).curves,
        events.forecast(model, trial, **asked).curves,
    )
    histories = events.read_histories(trial.filter(sequence=4), covariates=COVARIATES)
    times = (np.arange(histories.end[0] * 8) + 0.5) / 8
    summed = trace(model, histories, np.zeros(len(times), int), times).sum() / 8
    assert score_histories(model, histories).integral == pytest.approx(summed, rel=1e-3)


def test_a_frailty_is_learnt_from_a_patient_s_own_time_under_observation(trial, table):
    model = fitted_to(trial, ["age"], frailty=True, pieces=1)
    variance, effect = model.fitted["frailty"][0], model.fitted["effects"][0, 0]
    (term,) = model.encoding.terms
    young, old = model.fitted["baseline"].item() * np.exp(
        effect * (np.r_[45, 65] - term.centre) / term.scale
    )
    rows = [("a", 0, 5, 1, 45), ("a", 5, 10, 0, 45), ("a", 10, 12, 1, 65), ("a", 30, 38, 0, 65)]
    histories = events.read_histories(
        table("sequence,start,stop,event,age", *rows), covariates="age"
    )
    found = model.incidence(Origins(histories, np.array([0]), np.array([38.0])), [20], 1024)
    # The posterior is a gamma, so the count is negative binomial.
    shape, rate = 1 / variance + 2, 1 / variance + 10 * young + 10 * old
    assert found.risk[0, 0, 0] == pytest.approx(1 - (1 + 20 * old / rate) ** -shape)
    assert found.count[0, 0, 0] == pytest.approx(20 * old * shape / rate, rel=0.02)


def test_forecasts_follow_the_strata_and_a_new_stratum_is_named(caplog):
    rng = np.random.default_rng(0)
    site = np.arange(3000) % 2 + 1
    # The first event comes at a rate of 0.2 or 0.4 by site, and later ones three times as fast.
    gaps = rng.exponential(size=(3000, 25)) / (0.2 * site[:, None] * np.r_[1, [3] * 24])
    sequence, number = np.nonzero(gaps.cumsum(1) < 3)
    rows = pl.DataFrame({"sequence": sequence, "time": gaps.cumsum(1)[sequence, number]})
    subjects = pl.DataFrame({"sequence": range(3000), "end": 3, "site": site})
    model = events.AndersenGill(strata=["site", "event-number"], max_event_number=2, pieces=3)
    model.fit(events.read_histories(rows, subjects, covariates="site"))
    new = pl.DataFrame({"sequence": list("abcd"), "end": 1, "site": [1.0, 2.0, 2.0, 1.5]})
    result = events.forecast(model, pl.DataFrame({"sequence": "c", "time": 0.5}), new, within=1)
    risks = result.table.sort("sequence")["risk"]
    np.testing.assert_allclose(-np.log1p(-risks), [0.2, 0.4, 1.2, 0.28], rtol=0.12)
    assert "1 sequences (d) are in a stratum that the fit never met" in result.summary()


def test_strata_and_interactions_hold_where_a_covariate_changes(tmp_path):
    # One site's hazard falls after a year and the other's rises. The drug harms one sex only.
    rng, years = np.random.default_rng(0), np.arange(3)
    site, arm, sex = rng.integers(2, size=(3, 2000, 1))
    hazard = np.where((years == 0) == site, 0.6, 0.2) * np.exp(arm * (sex - 0.5))
    wait = rng.exponential(1 / hazard)
    person, year = np.nonzero(np.cumsum(wait < 1, 1) - (wait < 1) == 0)
    own, fixed = wait[person, year], {"site": site, "arm": arm, "sex": sex}
    rows = pl.DataFrame(
        {"sequence": person, "start": year, "stop": year + np.minimum(own, 1), "event": own < 1}
        | {name: values[person, 0] for name, values in fixed.items()}
    ).with_columns(noise=rng.normal(size=len(own)))
    model = fitted_to(rows, [*fixed, "noise"], strata="site", interactions="arm:sex")
    model.save(tmp_path / "model.safetensors")
    for start in 0, 1:
        asked = {"within": 1, "as_of": start, "what_if": {"arm": 1}, "explain": 0}
        found = events.forecast(tmp_path, rows, **asked).what_if
        at_risk = found["sequence"].cast(int).to_numpy()
        treated = hazard * np.exp((1 - arm) * (sex - 0.5))
        for column, truth in ("risk", hazard), ("risk_if", treated):
            errors = found[column].to_numpy() + np.expm1(-truth[at_risk, start])
            assert abs(errors).mean() < 0.03


def test_a_frailty_holds_where_a_covariate_changes(trial):
    changing = trial.with_columns(noise=np.random.default_rng(0).normal(size=len(trial)))
    plain, noisy = (
        events.forecast(fitted_to(changing, names, **ALL_AT_ONCE), changing, within=20, as_of=40)
        .table.sort("sequence")["risk"]
        .to_numpy()
        for names in (COVARIATES, [*COVARIATES, "noise"])
    )
    assert np.corrcoef(plain, noisy)[0, 1] > 0.9
    assert noisy.mean() == pytest.approx(plain.mean(), rel=0.2)


def test_a_risk_s_error_is_its_spread_over_repeated_trials():
    rng = np.random.default_rng(1)
    x = rng.normal(size=40 * 150)
    times = rng.exponential(1 / np.array([0.5 * np.exp(0.5 * x), 0.4 + 0 * x, 0.3 + 0 * x]))
    subjects = pl.DataFrame({"sequence": range(len(x)), "end": times.min(0), "x": x})
    kinds = pl.Series(["relapse", "death", None])[times.argmin(0)]
    rows = subjects.select("sequence", time="end", type=kinds).drop_nulls()
    whole = events.read_histories(rows, subjects, covariates="x", terminal=["relapse", "death"])
    one = Origins(whole, np.array([whole.covariates["x"].value.argsort()[5000]]), np.zeros(1))
    found = [
        events.AndersenGill(seed=k)
        .fit(whole.select(np.arange(len(x)) % 40 == k))
        .incidence(one, [1])
        for k in range(40)
    ]
    spread = np.std([np.log(-np.log1p(-each.risk)) for each in found], 0, ddof=1)
    np.testing.assert_allclose(np.mean([each.error for each in found], 0), spread, rtol=0.25)


def test_a_model_of_version_0_2_0_has_one_stratum_and_no_interval(trial):
    model = fitted_to(trial)
    old = replace(model)
    kept = "encoding", "effects", "breaks", "thin_terms", "coefficients"
    old.state = {key: model.state[key] for key in kept} | {"baseline": model.state["baseline"][0]}
    now, then = (events.forecast(each, trial, within=9).table for each in (model, old))
    assert_frame_equal(now.drop("^.*_(within_9_lower|within_9_upper)$"), then)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strata": "ward"}, "ward is not among the covariates"),
        ({"interactions": "arm*age"}, "names two covariates, as arm:sex"),
        ({"clock": "calendar"}, "total"),
    ],
)
def test_a_bad_formula_is_named(settings, message, trial):
    with pytest.raises(InputError, match=message):
        fitted_to(trial, **settings)
