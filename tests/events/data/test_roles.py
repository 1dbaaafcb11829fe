"""Once-only types, states and pooled codes."""

import numpy as np
import polars as pl
import pytest

from foregraph import InputError, events
from foregraph.events.models.registry import MODELS

ONSET, DEATH, DEATH_AFTER = 0.2, 0.05, 0.25


@pytest.fixture(scope="module")
def illness_death():
    rng, count = np.random.default_rng(0), 1500
    onset, healthy, ill = rng.exponential(1 / np.array([ONSET, DEATH, DEATH_AFTER]), (count, 3)).T
    death = np.where(onset < healthy, onset + ill, healthy)
    end = np.minimum(death, 8)
    rows = pl.DataFrame({"sequence": range(count), "illness": onset, "death": death, "end": end})
    table = rows.unpivot(index=["sequence", "end"], variable_name="type", value_name="time")
    return table.filter(pl.col("time") <= pl.col("end")).drop("end"), rows["sequence", "end"]


@pytest.mark.parametrize("name", ["poisson", "hawkes", "power-law", "andersen-gill"])
def test_nobody_is_at_risk_of_a_second_onset(name, illness_death, table, caplog):
    histories = events.read_histories(*illness_death, covariates="illness")
    assert "No sequence has 'illness' twice" in caplog.text
    model = MODELS.create(name).fit(histories)
    rows = table("sequence,time,type", ("ill", 1, "illness"))
    subjects = table("sequence,end", ("ill", 2), ("well", 2))
    found = events.forecast(model, rows, subjects, within=4, paths=512).table.sort("sequence")
    leaves = ONSET + DEATH
    onset = ONSET / leaves * (1 - np.exp(-4 * leaves))
    alive = np.exp(-4 * leaves) * (1 + 4 * ONSET)  # since both states are left at one rate
    np.testing.assert_allclose(found["risk_of_illness"], [0, onset], atol=0.03)
    assert found["risk_of_illness"][0] == found["count_of_illness"][0] == 0
    np.testing.assert_allclose(found["risk_of_death"], [1 - np.exp(-1), 1 - alive], atol=0.04)


def test_the_user_overrules_what_can_recur(illness_death, table):
    def rate(*tables, **roles):
        model = events.Poisson().fit(events.read_histories(*tables, **roles))
        return model.coefficients[-1].estimate

    assert rate(*illness_death) == pytest.approx(ONSET, rel=0.08)
    assert rate(*illness_death, recurrent="illness") < 0.7 * ONSET
    twice = table("sequence,time", ("a", 2), ("a", 5), ("b", 3))
    assert rate(twice, end=10, once="event") == pytest.approx(2 / 5, rel=1e-4)
    with pytest.raises(InputError, match="--once gout: no event has that type"):
        rate(twice, end=10, once="gout")


def test_a_type_that_may_be_once_only_is_named(table, caplog):
    # Each progression is soon followed by death, so that few repeats could have been seen.
    rows = [(i, t, kind) for i in range(12) for t, kind in ((9, "progression"), (10, "death"))]
    tables = (
        table("sequence,time,type", *rows),
        table("sequence,end", *[(i, 10) for i in range(99)]),
    )
    assert events.read_histories(*tables).once == ()
    assert "No sequence has 'progression' twice, but too little follow-up" in caplog.text
    for role in "once", "recurrent":
        caplog.clear()
        events.read_histories(*tables, **{role: "progression"})
        assert "twice" not in caplog.text


def test_the_colon_trial_agrees_with_r(public_data):
    # coxph(Surv(tstart, tstop, death) ~ rec), after tmerge(..., rec = tdc(time)) on colon
    tables = [public_data / "events" / "colon" / f"{n}.csv.gz" for n in ("events", "subjects")]
    result = events.fit(*tables, model="andersen-gill", covariates="recurrence")
    assert result.coefficients["term", "type"].rows() == [("recurrence", "death")]
    assert result.coefficients["rate_ratio"][0] == pytest.approx(52.73, abs=0.01)


def test_rare_codes_are_pooled_by_prefix_and_new_ones_follow(table):
    counts = {"DX//I10": 9, "DX//E11.1": 3, "DX//E11.9": 3, "DX//K1": 1, "RX//1": 2, "RX//2": 1}
    rows = table("sequence,time,type", *[(i, 1, c) for c, n in counts.items() for i in range(n)])
    histories = events.read_histories(rows, end=2, max_types=3)
    assert histories.types == ("*", "DX//E11.*", "DX//I10")
    assert np.bincount(histories.events.type).tolist() == [2, 3, 9]  # once in each visit
    assert len(histories.records.time) == len(rows)
    named = events.read_histories(rows, end=2, max_types=3, outcomes=["DX//K1", "RX*"])
    assert named.types == ("DX//*", "DX//K1", "RX*")
    later = table("sequence,time,type", ("a", 1, "DX//E11.5"), ("a", 1, "DX//E11.9"), ("b", 1, "Z"))
    scores = events.score(events.Poisson().fit(histories), later, end=2).table
    np.testing.assert_allclose(np.exp(scores["log_intensity"]), [3 / 18, 3 / 18, 2 / 18], 1e-4)


def test_an_impossible_age_is_named_and_not_extrapolated(fitted, clinic, read_clinic, caplog):
    table, subjects = (part.filter(pl.col("sequence") == "P0002") for part in clinic)
    old, older = (
        events.score(fitted("poisson"), table, subjects.with_columns(age=age)) for age in (200, 660)
    )
    assert len(table)
    assert old.table.equals(older.table)
    assert "age = 660 in sequence P0002 lies far outside" in caplog.text
    read_clinic(clinic[0], clinic[1].with_columns(clinic[1]["age"].clone().scatter(2, 660)))
    assert "age = 660 in sequence P0003 lies far from the rest" in caplog.text


def test_a_prefix_gets_advice_that_fits(table, caplog):
    rows = table("sequence,time,type", ("a", 1, "I21.0"), ("b", 1, "I21.9"), ("b", 2, "J45"))
    with pytest.raises(InputError, match=r"give --outcome 'I21\*'"):
        events.read_histories(rows, end=3, outcomes="I21")
    pooled = events.Poisson().fit(events.read_histories(rows, end=3, outcomes="I21*", once="I21*"))
    assert [record.message for record in caplog.records] == ["Rolled up: 2 codes as I21*."]
    for name in "J*", "I21.0":
        with pytest.raises(InputError, match="Fit it again, with --outcome"):
            events.forecast(pooled, rows, end=3, within=1, outcomes=name)


@pytest.fixture(scope="module")
def coded():
    """Rare codes, a once-only type and a terminal one, none of which is named."""
    rng, patients = np.random.default_rng(0), range(60)
    rows = [(i, rng.uniform(0, 9), f"C.{rng.geometric(0.3)}") for i in patients for _ in range(4)]
    rows += [(i, t, kind) for i in patients for t, kind in ((1.0, "onset"), (10.0, "transfer"))]
    return pl.DataFrame(rows, ["sequence", "time", "type"], orient="row")


def contrary(rows, is_held):
    """Onsets recur, transfers are followed by more, and a rare code is common."""
    kinds = pl.Series(["onset", "transfer", "C.99"] * len(rows))[: len(rows)]
    return rows.with_columns(type=pl.when(is_held).then(kinds).otherwise("type"))


def test_held_out_patients_do_not_choose_the_types_of_the_checked_model(coded):
    asked = {"end": 10, "model": "poisson", "max_types": 10, "within": 2, "outcomes": "any event"}
    first = events.fit(coded, **asked)
    held = pl.col("sequence").cast(str).is_in(first.check.held.ids.tolist())
    second = events.fit(contrary(coded, held), **asked)
    assert first.check.model.encoding == second.check.model.encoding
    assert first.check.model.coefficients == second.check.model.coefficients
    assert (first.model.encoding.once, first.model.encoding.terminal) == (["onset"], ["transfer"])
    assert (second.model.encoding.once, second.model.encoding.terminal) == ([], [])
    assert "C.99" in set(second.model.encoding.types) - set(second.check.model.encoding.types)
    assert first.validation.scores["outcome"].unique().to_list() == ["any event"]


def test_each_fold_and_each_past_has_its_own_pools(coded):
    asked = {"end": 10, "models": ["poisson"], "max_types": 8, "within": 2}
    changed = contrary(coded, pl.col("time") > 6)
    past, same = (events.compare(rows, split_at=6, **asked) for rows in (coded, changed))
    assert set(same.brier["outcome"]) == set(past.brier["outcome"])
    folds = events.compare(contrary(coded, pl.col("sequence") < 12), folds=3, **asked)
    own = [score.risks for score in folds.fold_scores if score.risks]
    assert len({risks.types for risks in own}) > 1
    for name, observed in folds.brier["outcome", "observed_risk"][1:].rows():
        columns = [(r, 1 + r.types.index(name)) for r in own if name in r.types]
        happened, weight = (
            np.concatenate([getattr(r, part)[:, k] for r, k in columns])
            for part in ("happened", "weight")
        )
        assert observed == pytest.approx(happened @ weight / max(weight.sum(), 1e-9))
