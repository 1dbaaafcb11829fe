"""Validation on cohorts whose true risks are known, and what it then says."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from foregraph import InputError, events
from foregraph.events.evaluation.censoring import Outcomes
from foregraph.events.evaluation.validation import Check

HOSTILE = '<img src=x onerror="alert(1)">'


def cohort(size, seed, level=1.0, slope=0.8, in_north=1.0):
    """Relapse and death compete, and follow-up ends at random."""
    rng = np.random.default_rng(seed)
    marker, is_north = rng.normal(size=size), rng.random(size) < 0.15
    rate = 0.1 * level * np.exp(slope * marker) * np.where(is_north, in_north, 1)
    times = rng.exponential(1 / np.array([rate, 0.05 + 0 * rate, 0.1 + 0 * rate]))
    site = np.where(is_north, HOSTILE, "south")
    subjects = pl.DataFrame(
        {"sequence": range(size), "end": times.min(0), "marker": marker, "site": site}
    )
    kinds = pl.Series(["relapse", "death", None])[times.argmin(0)]
    return subjects.select("sequence", time="end", type=kinds).drop_nulls(), subjects


@pytest.fixture(scope="module")
def developed():
    roles = {"covariates": "marker", "terminal": ["relapse", "death"], "outcomes": "relapse"}
    return events.fit(*cohort(5000, 0), model="andersen-gill", time_unit="y", within="3y", **roles)


def figure(result, measure, **which):
    rows = result.table.filter(measure=measure, **which)
    return rows["estimate", "lower", "upper"].row(0)


def test_a_true_model_is_found_calibrated_and_level_with_cox(developed, caplog):
    result = events.validate(developed.model, *cohort(2000, 1), within=["3y", "1y"])
    assert result.verdict.calibration == "holds"
    assert "Calibration fails" not in caplog.text
    for measure in "observed_over_expected", "calibration_slope":
        _, low, high = figure(result, measure, window="3y")
        assert low < 1 < high
    assert figure(result, "brier", against="null")[2] < 0
    assert figure(result, "brier", against="cox")[0] == pytest.approx(0, abs=0.001)
    assert result.risks.filter(window="1y")["weight"].sum() == pytest.approx(2000)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"level": 1.6}, "too low"),
        ({"level": 0.01}, "too high"),
        ({"slope": 0.3, "level": 1.2}, "too extreme"),
        ({"in_north": 0.35, "level": 1.12}, f"where site is {HOSTILE}"),
    ],
)
def test_a_fault_is_named_in_a_warning(change, words, developed, caplog):
    result = events.validate(developed.model, *cohort(2500, 2, **change), within="3y", by="site")
    assert "Calibration fails for relapse within 3y, from entry" in caplog.text
    assert words in caplog.text
    assert result.summary().splitlines()[1].startswith("Calibration fails")


def test_the_cohort_of_the_fit_is_no_validation(clinic, caplog):
    model = events.fit(*clinic, model="poisson", terminal="death", within=30).model
    result = events.validate(model, clinic[0].reverse(), clinic[1], within=30, as_of=0, paths=2)
    assert "the figures flatter it" in caplog.text
    assert "own training cohort" in result.verdict.headline


def test_few_events_prove_nothing(developed):
    result = events.validate(developed.model, *cohort(40, 3), within="1y")
    assert result.verdict.calibration == "open"


def test_a_fit_checks_only_patients_that_it_held_out(developed):
    risks = developed.validation.risks
    assert set(risks["sequence"]) == set(developed.check.held.ids)
    assert not set(risks["sequence"]) & set(developed.check.training.ids)
    assert developed.model.state["held_out"]["calibration"] == "holds"
    effects = developed.covariate_effects
    rate = 0.1 * np.exp(0.8 * effects["number"].to_numpy())
    truth = rate / (rate + 0.05) * -np.expm1(-3 * (rate + 0.05))
    np.testing.assert_allclose(effects["risk"], truth, atol=0.025)


def test_a_landmark_leaves_out_the_dead_and_those_who_have_had_a_once_only_type(clinic):
    roles = {"terminal": "death", "once": "admission", "time_unit": "d"}
    model = events.Poisson().fit(events.read_histories(*clinic, **roles))
    result = events.validate(model, *clinic, within=200, as_of=300, outcomes="admission", paths=4)
    had = clinic[0].filter(pl.col("time") <= 300, type="admission")["sequence"]
    followed = clinic[1].filter(pl.col("end") > 300)["sequence"]
    assert set(result.risks["sequence"]) == set(followed) - set(had) != set(followed)


def test_what_cannot_be_checked_is_refused(developed):
    rows, subjects = cohort(50, 4)
    with pytest.raises(InputError, match="with those who had no event"):
        events.validate(developed.model, rows.join(subjects, "sequence").drop("end"), within=1)
    early = rows.filter(pl.col("time") < 1), subjects.with_columns(pl.col("end").clip(None, 1))
    for asked, message in [
        ({"within": "2y"}, "shorter --within"),
        ({"within": 1, "as_of": 5}, "another --as-of"),
        ({"within": 1, "outcomes": "Relapse"}, "none of the model's types"),
        ({"within": 1, "by": "ward"}, "no such column"),
    ]:
        with pytest.raises(InputError, match=message):
            events.validate(developed.model, *early, **asked)


def test_the_command(developed, command, tmp_path, open_report):
    developed.model.save(tmp_path / "model.safetensors")
    for name, table in zip("es", cohort(600, 5, level=2.5), strict=True):
        table.write_csv(tmp_path / f"{name}.csv")
    files = tmp_path, tmp_path / "e.csv", "--subjects", tmp_path / "s.csv"
    out = tmp_path / "out"
    done = command("events", "validate", *files, "--within", "3y", "--by", "site", "--out", out)
    assert done.status == 0, done.err
    assert "Calibration fails" in done.err
    assert {file.name for file in out.glob("*.csv")} == set(events.Validated.files[:-1])
    page = open_report(out / "report.html")
    assert page.inner_text(".verdict").startswith("Calibration fails")
    assert f"site: {HOSTILE}" in page.inner_text("main")


def test_few_events_raise_no_more_false_alarms_of_slope_than_they_should():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(600):
        risk = expit(rng.normal(-3.4, 0.6, 185))
        is_case = rng.random(185) < risk
        check = Check({}, risk, Outcomes(np.where(is_case, 0.5, 1), is_case.astype(int), 1))
        p_values += [check.slope_p_value] if check.has_enough else []
    # By the sandwich error alone, 1.5% fall below 0.0016.
    assert np.mean(np.array(p_values) < 0.0016) < 0.005
    assert 0.015 < np.mean(np.array(p_values) < 0.05) < 0.06


def test_a_model_s_own_fit_also_remembers_its_cohort():
    tables = cohort(300, 0)
    model = events.Poisson().fit(events.read_histories(*tables))
    assert "very patients" in events.validate(model, *tables, within=3, paths=2).summary()
