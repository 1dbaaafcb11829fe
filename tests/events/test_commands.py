"""The commands, from files to files."""

import json

import numpy as np
import polars as pl
import pytest

from foregraph import InputError, events
from foregraph.events import demo as clinic_module
from foregraph.events.models.landmark import forest

HOSTILE = '<img src=x onerror="alert(1)">'


@pytest.fixture
def files(clinic, tmp_path):
    table = clinic[0].with_columns(pl.col("type").replace("infection", HOSTILE))
    table.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "events.csv")
    clinic[1].write_csv(tmp_path / "subjects.csv")
    return tmp_path / "events.csv", "--subjects", tmp_path / "subjects.csv"


def test_fit_score_forecast_and_simulate(command, files, tmp_path, open_report):
    def run(*arguments):
        done = command("events", *arguments, "--out", tmp_path / arguments[0])
        assert done.status == 0, done.err
        return tmp_path / arguments[0]

    data = "--covariates", "age,treatment", "--terminal", "death", "--time-unit", "d"
    model = run("fit", *files, *data, "--model", "hawkes", "--set", "decay=0.05")
    coefficients = pl.read_csv(model / "coefficients.csv")
    assert coefficients.columns[:3] == ["term", "estimate", "std_error"]
    assert coefficients.filter(term="decay")["estimate"][0] == 0.05
    assert json.loads((model / "run.json").read_text())["settings"]["terminal"] == ["death"]
    page = open_report(model / "report.html")
    assert "held-out patients" in page.inner_text(".verdict")
    assert page.locator("figure svg").count() > 6
    assert pl.read_csv(model / "risks.csv")["sequence"].n_unique() == 40

    scored = run("score", model, *files, "--grid", "1w")
    scores, given = pl.read_csv(scored / "scores.csv"), pl.read_csv(files[0])
    assert scores[given.columns].equals(given)
    assert scores["log_intensity"].is_finite().all()
    grid = pl.read_csv(scored / "intensity.csv")
    assert (grid.columns, grid["time"][0]) == (["sequence", "time", "intensity"], 7)

    ahead = run("forecast", model, *files, "--within", "90d")
    risks = pl.read_csv(ahead / "forecast.csv").drop_nulls("risk")
    assert risks["risk"].is_sorted(descending=True)
    assert (risks["risk_of_death"] <= risks["risk"]).all()
    assert HOSTILE in open_report(ahead / "report.html").inner_text("main")

    drawn = run("simulate", model, *files[1:])
    again = events.read_histories(drawn / "events.csv", drawn / "subjects.csv", covariates="age")
    assert len(again.events.time) == pytest.approx(len(given), rel=0.35)


def test_compare_by_folds(command, files, tmp_path, open_report):
    models = "--model", "hawkes", "--model", "poisson"
    done = command("events", "compare", *files, *models, "--folds", 3, "--out", tmp_path / "out")
    assert done.status == 0, done.err
    summary_scores = pl.read_csv(tmp_path / "out" / "comparison.csv")
    assert summary_scores["model"].to_list() == [
        "hawkes", "poisson", "majority", "repeat-last", "own-commonest", "markov"
    ]  # fmt: skip
    assert set(summary_scores["events"]) == {len(pl.read_csv(files[0]))}
    assert summary_scores["log_likelihood"][0] > summary_scores["log_likelihood"][1]
    assert summary_scores["brier_any"][0] < summary_scores["brier_any"][1]
    lead = pl.read_csv(tmp_path / "out" / "differences.csv").filter(score="log_likelihood").row(0)
    gain = summary_scores["log_likelihood"][0] - summary_scores["log_likelihood"][1]
    assert lead[1:4] == ("hawkes", "poisson", pytest.approx(gain))
    assert 0 < lead[4] < gain < lead[5]
    assert "markov" in open_report(tmp_path / "out" / "report.html").inner_text("table")


def test_a_split_in_time_fits_nothing_later(table):
    rows = table("sequence,time", *[("a", t) for t in [2, 4, 11, 12, 13, 14]])
    summary_scores = events.compare(rows, models=["poisson"], end=20, split_at=10).table
    assert summary_scores["log_likelihood"][0] == pytest.approx((4 * np.log(0.2) - 0.2 * 10) / 4)


def test_folds_from_a_column(clinic):
    result = events.compare(*clinic, models=["poisson"], fold_column="treatment")
    assert set(result.folds["fold"]) == {"control", "drug"}
    beside = events.compare(
        clinic[0].join(clinic[1], "sequence"), models=["poisson"], end=2000, fold_column="treatment"
    )
    assert set(beside.folds["fold"]) == {"control", "drug"}
    with pytest.raises(InputError, match="shorter --within"):
        events.compare(*clinic, models=["poisson"], within=5000)
    with pytest.raises(InputError, match="needs one fold"):
        events.compare(clinic[0].with_columns(k="time"), models=["poisson"], fold_column="k")


def test_the_demo(command, monkeypatch, tmp_path, clinic, open_report):
    monkeypatch.setattr(clinic_module, "simulated_clinic", lambda seed: clinic)
    monkeypatch.setattr(events.JumpHawkes, "_default_updates", lambda *_: 50)
    monkeypatch.setattr(forest, "_MOST_TREES", 10)
    done = command("demo", "events", "--out", tmp_path)
    assert done.status == 0, done.err
    assert "simulated" in done.out
    assert "What follows what" in open_report(tmp_path / "report.html").content()
    assert pl.read_csv(tmp_path / "forecast" / "forecast.csv")["risk"].is_between(0, 1).all()


def test_limits_are_refused_at_once(fitted, clinic):
    with pytest.raises(InputError, match="the limit is 20,000,000"):
        events.score(fitted("poisson"), *clinic, grid="1s")
    with pytest.raises(InputError, match="sequences must be from 1"):
        events.simulate("poisson", sequences=10**9, end=1)
    with pytest.raises(InputError, match="the limit is 20,000 sequences"):
        events.simulate("poisson", parameters={"rate": [1] * 1000}, sequences=20_001, end=1)
    with pytest.raises(InputError, match="number of rates must be from 1 to 1,000"):
        events.simulate("hawkes", parameters={"rate": [1] * 30_000}, end=1)
    for settings in {"updates": "many"}, {"lanes": 2.5}, {"lanes": 4096, "hidden_size": 4096}:
        with pytest.raises(InputError, match=f"{next(iter(settings))} must be"):
            events.fit(*clinic, model=events.JumpHawkes(**settings))
    many = pl.DataFrame({"sequence": "a", "time": range(1200), "type": range(1200)})
    with pytest.raises(InputError, match="max_types must be from 2 to 1,000"):
        events.read_histories(many, max_types=1200)


def test_a_fault_is_one_message_and_writes_nothing(command, files, tmp_path):
    done = command("events", "fit", files[0], "--end", 100, "--out", tmp_path / "out")
    assert done.status == 1
    assert "after its follow-up ends" in done.err
    assert not (tmp_path / "out").exists()
