"""Forecasts against closed forms, and against what then happens in simulated data."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foregraph import InputError, events
from foregraph.events.evaluation.diagnostics import calibration
from foregraph.events.evaluation.scores import evaluate


def test_competing_constant_rates_have_a_closed_form(table):
    visit, death, window = 0.3, 0.1, 4
    model = events.Poisson().with_parameters(rate=[visit, death])
    model.state["encoding"]["terminal"] = ["2"]
    rows = table("sequence,time,type", ("a", 1, 1), ("b", 2, 2))
    found = events.forecast(model, rows, end=5, within=window, paths=1024).table
    alive, total = found.row(0, named=True), visit + death
    assert alive["risk"] == pytest.approx(1 - np.exp(-total * window))
    assert alive["risk_of_1"] == pytest.approx(visit / total * alive["risk"], abs=0.003)
    assert alive["risk_of_2"] == pytest.approx(1 - np.exp(-death * window), abs=0.005)
    assert alive["count_of_1"] == pytest.approx(
        visit / death * (1 - np.exp(-death * window)), abs=0.015
    )
    assert (alive["next_type"], alive["next_type_probability"]) == ("1", pytest.approx(0.75))
    waits = [alive[f"wait_{name}"] for name in ("lower", "median", "upper")]
    np.testing.assert_allclose(waits, -np.log([0.95, 0.5, 0.05]) / total)
    assert found.row(1)[:4] == ("b", "ended", None, None)


def test_the_expected_count_of_a_hawkes_process_has_a_closed_form(table):
    model = events.Hawkes().with_parameters(rate=0.5, excitation=0.6, decay=2)
    found = events.forecast(model, table("sequence,time", ("a", 3)), end=3, within=5, paths=2048)
    settled, now, speed = 0.5 / 0.4, 0.5 + 0.6 * 2, 2 * 0.4
    expected = settled * 5 + (now - settled) * (1 - np.exp(-speed * 5)) / speed
    assert found.table["expected_events"][0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("name", "slack"), [("hawkes", 0.005), ("jump-hawkes", 0.03)])
def test_window_risks_are_calibrated_under_censoring_and_death(name, slack, unfitted, read_clinic):
    model = unfitted(name).fit(read_clinic(*events.simulated_clinic(1500, seed=1)))
    tested = read_clinic(*events.simulated_clinic(500, seed=2))
    risks = evaluate(model, tested, window=240, most_windows=800).risks
    assert (risks.weight == 0).mean() > 0.05
    for column in range(risks.risk.shape[1]):
        parts = risks.risk[:, column], risks.happened[:, column], risks.weight[:, column]
        predicted, observed, error = calibration(*parts).T
        assert (abs(predicted - observed) < 3.5 * np.maximum(error, 0.01) + slack).all()
        mean, share = parts[0].mean(), np.average(parts[1], weights=parts[2])
        assert mean == pytest.approx(share, abs=3 * np.sqrt(mean / 800) + slack)


@pytest.mark.parametrize("name", ["jump-hawkes", "njsde", "andersen-gill"])
def test_as_of_sees_nothing_later_and_no_other_patient(name, fitted, clinic):
    table, subjects = (part.filter(pl.col("sequence") < "P0030") for part in clinic)
    settings = {"within": "90d", "paths": 16}
    looking_back = events.forecast(fitted(name), table, subjects, as_of=150, **settings).table
    few = pl.col("sequence") < "P0020"
    at_the_time = events.forecast(
        fitted(name),
        table.filter(few, pl.col("time") <= 150),
        subjects.filter(few).with_columns(pl.col("end").clip(upper_bound=150)),
        **settings,
    ).table
    assert_frame_equal(
        at_the_time.sort("sequence"), looking_back.filter(few).sort("sequence"), rel_tol=1e-3
    )


def test_dates_go_in_and_come_out(fitted, table):
    subjects = table(
        "sequence,start,end,age,treatment",
        ("a", "2020-01-01", "2021-01-01", 70, "drug"),
        ("b", "2020-01-01", "2020-03-01", 70, "drug"),
        ("c", "2020-09-01", "2021-01-01", 70, "drug"),
    )
    rows = table("sequence,time,type", ("a", "2020-06-29", "heart failure"))
    result = events.forecast(fitted("hawkes"), rows, subjects, within="3m", as_of="2020-06")
    assert result.table["sequence", "status", "from"].rows() == [
        ("a", "at risk", date(2020, 6, 30)),
        ("b", "at risk", date(2020, 3, 1)),
        ("c", "not yet entered", None),
    ]
    assert "Follow-up of 1 sequences ended before" in result.summary()


def test_a_fit_without_follow_up_gives_no_window_risk(clinic):
    model = events.Poisson().fit(events.read_histories(clinic[0], terminal="death"))
    result = events.forecast(model, *clinic, within=90)
    assert not [name for name in result.table.columns if "risk" in name or "count" in name]
    assert "--subjects" in result.summary()
    with pytest.raises(InputError, match="--time-unit"):
        events.forecast(model, *clinic, within="90d")


def test_the_dead_are_never_at_risk_for_want_of_a_column_or_a_name(fitted, clinic):
    table, subjects = (part.filter(pl.col("sequence") < "P0030") for part in clinic)
    with pytest.raises(InputError, match="--column type=NAME"):
        events.forecast(fitted("poisson"), table.rename({"type": "reason"}), subjects, within=9)
    renamed = table.with_columns(pl.col("type").replace("death", "Died"))
    status = events.forecast(fitted("poisson"), renamed, subjects, within=9).table["status"]
    assert (status == "ended").sum() == len(table.filter(type="death")) > 0


def test_a_window_beyond_all_follow_up_is_refused(fitted, clinic):
    with pytest.raises(InputError, match="longer than any follow-up"):
        events.forecast(fitted("poisson"), *clinic, within="10y")


def test_the_clock_starts_at_entry_even_with_no_follow_up_given(table):
    model, rows = events.SelfCorrecting().with_parameters(), table("sequence,time", ("a", 3))
    stated, unstated = (events.forecast(model, rows, within=1, **{k: 4}) for k in ("end", "as_of"))
    assert_frame_equal(stated.table, unstated.table)


def test_simulation_errors_average_out_over_patients():
    model = events.Hawkes().with_parameters(rate=0.5, excitation=0.6, decay=2)
    rows = pl.DataFrame({"sequence": range(3000), "time": 3})
    counts = events.forecast(model, rows, end=3, within=5, paths=4).table["expected_events"]
    assert counts.mean() == pytest.approx(1.25 * 5 + 0.45 * (1 - np.exp(-4)) / 0.8, rel=0.02)


def test_curves_drivers_and_changes_have_closed_forms(fitted, table):
    model, types = fitted("poisson"), fitted("poisson").encoding.types
    subjects = table("sequence,end,age,treatment", ("a", 9, 85, "control"), ("b", 9, 50, "drug"))
    rows = table("sequence,time,type", ("a", 5, "infection"))
    asked = {"within": ["1y", "90d"], "outcomes": "any event", "paths": 4}
    result = events.forecast(model, rows, subjects, what_if={"treatment": "drug"}, **asked)

    def risk(days, *values):
        terms = zip(values, model.encoding.terms, strict=True)
        design = np.array([(value - term.centre) / term.scale for value, term in terms])
        rates = np.exp(model.state["log_rate"] + design @ model.state["effects"])
        return -np.expm1(-np.asarray(days) * (rates / model.encoding.sizes[: len(types)]).sum())

    curve = result.curves.filter(sequence="a")
    assert len(curve) == 11
    np.testing.assert_allclose(curve["risk"], risk(curve["within"], 85, 0))
    assert result.table["risk_within_90d"][0] == pytest.approx(risk(90, 85, 0))
    changed = result.what_if.filter(window="90d")
    np.testing.assert_allclose(changed["risk_if"], [risk(90, 85, 1), risk(90, 50, 1)])
    assert changed["difference"][1] == pytest.approx(0)
    assert "only if that covariate was randomised" in result.summary()
    age = result.drivers.filter(sequence="a", driver="age").row(0, named=True)
    typical = float(age["compared_with"])
    assert age["effect"] == pytest.approx(risk(365.25, 85, 0) - risk(365.25, typical, 0))
    for change, message in ({"age": 660}, "as in the fit"), ({"treatment": "Drug"}, "control"):
        with pytest.raises(InputError, match=message):
            events.forecast(model, rows, subjects, what_if=change, **asked)


def test_an_earlier_event_drives_a_risk_by_what_it_adds(table):
    model = events.Hawkes().with_parameters(rate=[0.1, 0.1], excitation=[0.5, 0, 0, 0], decay=1)
    rows = table("sequence,time,type", ("a", 3, 1), ("a", 3.5, 2), ("b", 2, 2), ("b", 6, 1))
    found = events.forecast(model, rows, end=9, as_of=4, within=2, outcomes="any event").drivers
    added = 0.5 * (np.exp(-1) - np.exp(-3))
    effect = pytest.approx(np.exp(-0.4) - np.exp(-0.4 - added))
    assert found.rows() == [("a", "any event", "earlier 1", "1 record", "no record", effect)]
