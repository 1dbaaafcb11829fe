"""What every registered model promises."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import foregraph
from foregraph import ForegraphError, events
from foregraph.events.evaluation.diagnostics import Rescaling
from foregraph.events.models.registry import MODELS
from foregraph.events.process.likelihood import score_histories, trace

pytestmark = pytest.mark.parametrize("name", list(MODELS))
FIGURES = ["log_intensity", "compensator"]


def scores(model, table, subjects, **options):
    return events.score(model, table, subjects, **options).table


def test_use_before_fit_is_refused(name, clinic):
    with pytest.raises(ForegraphError, match="not fitted"):
        events.score(MODELS.create(name), *clinic)


def test_a_saved_model_scores_alike(name, fitted, clinic, tmp_path):
    fitted(name).save(tmp_path / "model.safetensors")
    loaded = foregraph.load(tmp_path)
    assert loaded.settings == fitted(name).settings
    assert_frame_equal(scores(loaded, *clinic), scores(fitted(name), *clinic), check_exact=True)


def test_a_refit_ignores_the_last_fit_row_order_and_the_unit_of_time(
    name, fitted, unfitted, clinic, read_clinic
):
    table, subjects = clinic
    in_hours = read_clinic(
        table.with_columns(pl.col("time") * 24).sample(fraction=1, shuffle=True, seed=1),
        subjects.with_columns(pl.col("end") * 24).reverse(),
        time_unit="h",
    )
    model = unfitted(name)
    model.state = fitted(name).state
    again = scores(model.fit(in_hours), *clinic, time_unit="d")
    np.testing.assert_allclose(again[FIGURES], scores(fitted(name), *clinic)[FIGURES], 2e-3, 2e-3)


def test_later_data_and_other_sequences_change_nothing(name, fitted, clinic):
    table, subjects = clinic
    kept = pl.col("sequence") < "P0090"
    early = scores(
        fitted(name),
        table.filter(kept, pl.col("time") <= 300),
        subjects.filter(kept).with_columns(pl.col("end").clip(upper_bound=300)),
    )
    whole = scores(fitted(name), *clinic).filter(kept, pl.col("time").cast(int) <= 300)
    assert_frame_equal(early, whole, rel_tol=1e-4, abs_tol=1e-5)


def test_how_follow_up_is_cut_into_rows_changes_no_answer(name, fitted, clinic):
    table, subjects = (part.filter(pl.col("sequence") < "P0012") for part in clinic)
    table = table.unique(["sequence", "time"], keep="last", maintain_order=True)

    def answers(every):
        cuts = subjects.select("sequence", time=pl.int_ranges(every, "end", every)).explode("time")
        stops = pl.concat([part.select("sequence", "time") for part in (table, cuts.drop_nulls())])
        rows = (
            pl.concat([stops, subjects.select("sequence", time="end")])
            .unique()
            .join(table, ["sequence", "time"], "left")
            .join(subjects, "sequence")
            .sort("sequence", "time")
            .select(
                "sequence",
                "treatment",
                start=pl.col("time").shift(fill_value=0).over("sequence"),
                stop="time",
                event=pl.col("type").fill_null("0"),
                # A new value in every row, so that none can be merged with its neighbour.
                age=pl.col("age") + 1e-9 * pl.int_range(pl.len()),
            )
        )
        ahead = events.forecast(fitted(name), rows, within=90, as_of=170, paths=8).table
        return scores(fitted(name), rows, None)[FIGURES].drop_nulls(), ahead.sort("sequence")

    for whole, cut in zip(answers(10_000), answers(25), strict=True):
        assert_frame_equal(whole, cut, rel_tol=1e-3, abs_tol=1e-5)


def test_an_event_does_not_see_its_own_type_or_its_ties(name, fitted, table):
    subjects = table("sequence,end,age,treatment", ("a", 99, 70, "drug"))
    first = ("a", 10, "infection")
    alone = scores(
        fitted(name), table("sequence,time,type", first, ("a", 20, "admission")), subjects
    )
    tied = [("a", 20, "infection"), ("a", 20, "admission"), ("a", 20, "heart failure")]
    together = scores(fitted(name), table("sequence,time,type", first, *tied), subjects)
    assert together["predicted_type"][1:].to_list() == [alone["predicted_type"][1]] * 3
    assert together["log_intensity"][2] == pytest.approx(alone["log_intensity"][1])
    assert together["compensator"][1:].sum() == pytest.approx(alone["compensator"][1])


def test_the_likelihood_integrates_the_intensity_to_the_end_of_follow_up(
    name, fitted, clinic, read_clinic
):
    histories = read_clinic(*clinic)
    one = histories.select(
        np.arange(len(histories)) == np.bincount(histories.events.sequence).argmax()
    )
    times = (np.arange(one.end[0] * 8) + 0.5) / 8
    summed = trace(fitted(name), one, np.zeros(len(times), int), times).sum() / 8
    assert score_histories(fitted(name), one).integral == pytest.approx(summed, rel=5e-3)


def test_a_type_never_seen_is_scored_without_harm(name, fitted, table, caplog):
    rows = table("sequence,time,type", ("a", 5, "gout"), ("a", 9, "infection"))
    found = scores(
        fitted(name), rows, table("sequence,end,age,treatment", ("a", 20, None, "other"))
    )
    assert found["log_intensity"].is_null().to_list() == [True, False]
    assert found["predicted_type"][0] != "gout"
    assert "'gout'" in caplog.text
    assert "'other'" in caplog.text


def test_the_simulator_draws_from_the_likelihood(name, fitted, clinic):
    drawn = events.simulate(fitted(name), clinic[1].with_columns(end=1000), seed=3)
    histories = drawn.source.histories
    found = score_histories(fitted(name), histories)
    assert Rescaling.of(found).p_value > 0.002
    assert len(drawn.table) == pytest.approx(found.integral, abs=4 * np.sqrt(found.integral))
    last = drawn.table.select(pl.col("time") == pl.col("time").max().over("sequence")).to_series()
    assert "death" in drawn.table["type"]
    assert "death" not in drawn.table.filter(~last)["type"]


VISITS = st.tuples(st.integers(-20, 400), st.sampled_from(["infection", "admission", "gout"]))


@settings(max_examples=4)
@given(st.lists(VISITS, min_size=1, max_size=12), st.integers(0, 400), st.randoms())
def test_any_history_is_scored_alike_in_any_order_and_without_its_future(
    name, fitted, visits, cut, random
):
    def scored(rows, end):
        frame = pl.DataFrame(rows, {"time": pl.Int64, "type": pl.String}, orient="row")
        subjects = pl.DataFrame({"sequence": "a", "end": end, "age": 70, "treatment": "drug"})
        found = scores(fitted(name), frame.with_columns(sequence=pl.lit("a")), subjects)
        return found.filter(pl.col("time").cast(int) <= cut).sort(pl.all())

    past = [visit for visit in visits if visit[0] <= cut]
    random.shuffle(past)
    assert_frame_equal(scored(past, cut), scored(visits, 400), rel_tol=1e-4, abs_tol=1e-5)
