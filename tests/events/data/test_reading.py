"""Tables as users keep them, and the faults that they hold."""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions, events
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.steps import Steps, grid_step
from foregraph.events.data.timescale import Timescale
from foregraph.tables.read import read_table

read = events.read_histories


def steps_of(histories):
    return Steps.of(histories, Encoding.learn(histories))


def test_follow_up_history_and_patients_without_events(table):
    rows = table(
        "Sequence,TIME,type", ("01", 7, "b"), ("01", -3, "a"), ("01", 2, "a"), ("NA", 4, "a")
    )
    histories = read(rows, table("sequence,start,end", ("NA", 1, 5), ("01", 2, 10), ("z", 0, 6)))
    assert histories.ids.tolist() == ["01", "NA", "z"]
    assert histories.events.time.tolist() == [-3, 2, 7, 4]
    assert histories.scored.tolist() == [False, False, True, True]
    assert histories.exposure == steps_of(histories).exposure.sum() == 8 + 4 + 6


def test_without_follow_up_a_sequence_runs_from_first_event_to_last(table):
    histories = read(table("sequence,time", ("a", 3), ("a", 10), ("b", 5)))
    assert (histories.followed, histories.exposure, histories.scored.sum()) == (False, 7, 1)


def test_a_start_stop_table_with_a_gap_changing_covariates_and_a_death(table):
    rows = table(
        "sequence,start,stop,event,dose,died",
        ("a", 12, 20, 1, 3, 1),
        ("a", 0, 4, 1, 1, 0),
        ("a", 4, 6, 0, None, 0),
        ("a", 6, 9, 0, 2, 0),
        ("b", 0, 5, 0, None, 0),
    )
    histories = read(rows, covariates="dose", terminal="died")
    assert (histories.types, histories.ended.tolist()) == (("died", "event"), [True, False])
    steps, (dose, missing) = steps_of(histories), Encoding.learn(histories).terms
    assert steps.start.tolist() == [0, 4, 6, 12, 20, 0]
    assert steps.exposure.tolist() == [4, 2, 3, 8, 0, 5]
    values = steps.inputs.covariates * [dose.scale, missing.scale] + [dose.centre, missing.centre]
    np.testing.assert_allclose(values.T, [[1, 1, 2, 3, 3, 2], [0, 0, 0, 0, 0, 1]], atol=1e-12)


def test_a_covariate_beside_an_event_cannot_predict_that_event(table):
    rows = table("sequence,time,severity", ("a", 1, 5), ("a", 2, 9), ("a", 3, 1))
    histories = read(rows, end=4, covariates="severity")
    steps, term = steps_of(histories), Encoding.learn(histories).terms[0]
    known = steps.inputs.covariates[steps.outcomes()[0], 0] * term.scale + term.centre
    np.testing.assert_allclose(known, [term.centre, 5, 9])


def test_only_named_columns_are_covariates_and_none_is_a_category(table):
    subjects = table("sequence,end,smoking,outcome", ("a", 5, "None", 1), ("b", 5, "Heavy", 0))
    histories = read(table("sequence,time", ("a", 1)), subjects, covariates="smoking")
    assert [term.label for term in Encoding.learn(histories).terms] == ["smoking=None"]


def test_death_in_a_column_of_the_subjects_ends_follow_up(table):
    subjects = table("sequence,end,dead", ("a", 5, "yes"), ("b", 8, "no"))
    histories = read(table("sequence,time", ("a", 1)), subjects, terminal="dead")
    assert histories.events.time[histories.is_terminal].tolist() == [5]


def test_a_type_that_always_ends_follow_up_is_terminal_unasked(clinic, caplog):
    assert read(
        clinic[0].with_columns(pl.col("type").replace("death", "x")), clinic[1]
    ).terminal == ("x",)
    assert "taken as terminal" in caplog.text


@pytest.mark.parametrize("word", ["Alive", "lost_to_follow-up"])
def test_a_word_for_censoring_competes_only_if_it_is_named(table, word):
    rows = table("sequence,start,stop,event", *[(i, 0, i + 1, word) for i in range(5)])
    with pytest.raises(InputError, match=f"If that is censoring.*--terminal '{word}'"):
        read(rows)
    assert read(rows, terminal=word).terminal == (word,)


def test_a_type_called_death_ends_follow_up_unless_events_follow_it(table):
    assert read(table(EVENTS, ("a", 2, "Death")), end=10).exposure == 2
    assert read(table(EVENTS, ("town", 2, "Death"), ("town", 3, "Death")), end=10).exposure == 10


def test_without_follow_up_a_later_event_does_not_lengthen_the_past(table):
    rows = table("sequence,time", ("a", 0), ("a", 2), ("a", 9), ("b", 6), ("b", 8))
    assert read(rows).until(5).end.tolist() == [2]


def test_a_fixed_covariate_beside_events_is_sent_to_the_subjects_table(clinic):
    with pytest.raises(InputError, match="Move the column to the --subjects table"):
        read(clinic[0].join(clinic[1], "sequence"), end=2000, covariates="age")


@pytest.mark.parametrize(
    "dates",
    [
        ("2020-01-13", "2020-02-01", "2020-03-01"),
        ("13/01/2020", "01/02/2020", "01/03/2020"),
        ("13.01.2020", "01.02.2020", "01.03.2020"),
        ("13 Jan 2020", "1 Feb 2020", "1 Mar 2020"),
        ("20200113", "20200201", "20200301"),
        ("2020-01-13T00:00:00Z", "2020-02-01 00:00", "2020-03-01"),
    ],
)
def test_dates_count_in_days(dates, table):
    subjects = table("sequence,start,end", ("a", dates[0], dates[2]))
    options = TableOptions(date_order="dmy")
    histories = read(table("sequence,time", ("a", dates[1])), subjects, options=options)
    assert (histories.unit, histories.exposure) == ("d", 48)
    assert histories.events.time - histories.entry == 19


def test_gaps_of_milliseconds_survive_beside_years(table):
    times = [1.6e9, 1.6e9 + 0.001, 1.7e9]
    histories = read(table("sequence,time", *[("a", t) for t in times]), time_unit="s")
    assert histories.calendar
    np.testing.assert_allclose(steps_of(histories).gaps(), [0.001, 1e8], rtol=1e-3)


def test_a_grid_is_recognised_in_any_unit(clinic):
    table, subjects = clinic
    years = (
        table.with_columns(pl.col("time") / 365.25),
        subjects.with_columns(pl.col("end") / 365.25),
    )
    assert grid_step(steps_of(read(*years))) == pytest.approx(1 / 365.25)
    assert grid_step(steps_of(events.simulate("poisson", end=20).source.histories)) == 0


@pytest.mark.parametrize("as_lines", [False, True])
def test_easytpp_json(as_lines, tmp_path):
    records = [
        {"seq_idx": 4, "time_since_start": [0, 1.5, 2], "type_event": [0, 1, 0], "dim_process": 2},
        {"seq_idx": 7, "time_since_start": [0, 3], "type_event": [1, 1], "dim_process": 2},
    ]
    path = tmp_path / "train.json"
    path.write_text("\n".join(map(json.dumps, records)) if as_lines else json.dumps(records))
    histories = read(path)
    assert (histories.ids.tolist(), histories.types) == (["4", "7"], ("0", "1"))
    assert histories.events.time.tolist() == [0, 1.5, 2, 0, 3]
    path.write_text('[{"time_since_start": [1]}]')
    with pytest.raises(InputError, match="record 1"):
        read(path)


EVENTS, SPELLS, PEOPLE = "sequence,time,type", "sequence,start,stop,event", "sequence,end"


@pytest.mark.parametrize(
    ("rows", "subjects", "settings", "message"),
    [
        ([EVENTS, ("p7", 9, "a")], [PEOPLE, ("p7", 5)], {}, "row 1.*p7.*follow-up ends, at 5"),
        ([EVENTS, ("p7", 2, "death"), ("p7", 3, "a")], None, {"terminal": "death"},
         "row 2.*p7.*after its terminal event, at 2"),
        ([EVENTS, ("p7", 2, "a")], [PEOPLE, ("p8", 5)], {}, "p7.*missing from subjects"),
        ([EVENTS, ("p7", 2, "a")], [PEOPLE, ("p7", 5), ("p7", 6)], {}, "p7.*twice"),
        ([EVENTS, ("p7", -9, "a")], [PEOPLE, ("p7", -5)], {}, "p7 ends at -5, before it starts"),
        ([SPELLS, ("p7", 0, 5, 1), ("p7", 4, 9, 0)], None, {}, "row 2.*p7 has rows that overlap"),
        ([SPELLS, ("p7", 5, 5, 1)], None, {}, "p7 has a row that stops no later"),
        ([SPELLS, ("p7", 0, 5, 1), ("p8", 0, 5, 2)], None, {}, "only 1 and 2"),
        ([EVENTS, ("p7", "2020-01-05", "a")], None, {"end": "2021"}, "column named start"),
        ([EVENTS, ("p7", 1.6e9, "a")], None, {"end": 1.7e9}, "column named start"),
        ([EVENTS, *[("p7", 43843 + k, "a") for k in range(10)]], None, {"end": 44000}, "far from"),
        ([EVENTS, ("p7", 2, "death"), ("p7", 2, "died")], None, {}, "p7 has more than one term"),
        ([EVENTS, ("p7", 2, "death"), ("p7", 3, "a")], None, {}, "p7 has an event after its"),
        ([SPELLS, ("p7", 0, 5, 1), ("Total", 0, 5, 1)], None, {}, "row 2.*totals"),
        ([EVENTS, ("p7", 2, "Censored")], None, {}, "censoring is no event"),
        ([SPELLS, ("p7", 0, 5, 0), ("p7", 5, 9, None)], None, {}, "row 2.*say whether"),
        ([SPELLS, ("p7", 0, 5, 1)], [PEOPLE, ("p7", 9)], {}, "p7 in events end at another"),
        ([EVENTS, ("p7", "2020-01-05", "a")], None, {"time_unit": "y"}, "Leave out --time-unit"),
        ([EVENTS, ("p7", "1O", "a")], None, {}, "row 1, column time.*a number is needed"),
        ([EVENTS, ("p7", 1, "a")], None, {"terminal": "deth"}, "terminal type 'deth'"),
        ([EVENTS, ("p7", 1, "a")], None, {"covariates": "age"}, "no column for the covariate age"),
        (["sequence,day", ("p7", 1)], None, {}, "--column time=NAME"),
    ],
)  # fmt: skip
def test_faults_are_named(rows, subjects, settings, message, table):
    with pytest.raises(InputError, match=message):
        read(table(*rows), subjects and table(*subjects), **settings)


def test_a_mistyped_number_does_not_make_a_covariate_categorical(clinic, tmp_path):
    table, subjects = clinic
    typed = subjects.with_columns(subjects["age"].cast(str).scatter(3, "7O"))
    typed.write_csv(path := tmp_path / "subjects.csv")
    with pytest.raises(InputError, match="row 5, column age"):
        read(table, path, covariates="age")


@given(st.sets(st.integers(1, 29)), st.sets(st.integers(1, 29)), st.randoms())
def test_splitting_start_stop_rows_changes_nothing(times, cuts, random):
    edges = sorted({0, 30} | times | cuts)
    rows = [("a", a, b, int(b in times)) for a, b in pairwise(edges)]
    random.shuffle(rows)
    split = steps_of(read(pl.DataFrame(rows, SPELLS.split(","), orient="row")))
    assert split.time.tolist() == [0, *sorted(times)]
    assert split.exposure.sum() == 30


@given(st.floats(0, 1500))
def test_a_split_in_time_loses_and_repeats_nothing(clinic, moment):
    histories = read(*clinic, terminal="death")
    parts = histories.until(moment), histories.after(moment)
    assert sum(part.exposure for part in parts) == pytest.approx(histories.exposure)
    assert sum(part.scored.sum() for part in parts) == histories.scored.sum()


def test_start_stop_types_may_look_like_answers(table):
    rows = table(SPELLS, ("a", 0, 1, "F"), ("a", 1, 2, "N"), ("a", 2, 3, 0))
    assert read(rows).types == ("F", "N")
    assert read(table(SPELLS, ("a", 0, 1, "T"), ("a", 1, 2, "F"))).events.time.tolist() == [1]


def test_types_are_never_merged_by_their_spelling(table, caplog):
    codes = ["042", "250", "250.0", "250.00", "42", "Flu", "flu"]
    rows = table(SPELLS, *[("a", day, day + 1, code) for day, code in enumerate([*codes, "0"])])
    assert read(rows).types == tuple(codes)
    assert "'250' and '250.0' and '250.00'" in caplog.text


def test_a_few_rows_keep_the_type_names_of_the_fit(table):
    rows = table(SPELLS, ("a", 0, 1, 1), ("a", 1, 3, 0), ("b", 0, 1, 2))
    scored = events.score(events.Poisson().fit(read(rows)), rows[:2])
    assert scored.table["log_intensity"][0] == pytest.approx(np.log(1 / 4))


def test_a_change_of_case_since_the_fit_is_refused(fitted, clinic):
    subjects = clinic[1].with_columns(pl.col("treatment").str.to_titlecase())
    with pytest.raises(InputError, match="'Control' was spelt 'control'"):
        events.score(fitted("poisson"), clinic[0], subjects)


def test_a_terminal_column_is_needed_to_forecast_and_ignored_to_simulate(clinic):
    table, subjects = clinic
    dead = table.filter(type="death")["sequence"].implode()
    visits = table.filter(pl.col("type") != "death")
    marked = subjects.with_columns(death=pl.col("sequence").is_in(dead))
    model = events.Poisson().fit(read(visits, marked, terminal="death"))
    with pytest.raises(InputError, match="terminal column death"):
        events.forecast(model, visits, subjects, within=90)
    assert events.simulate(model, marked).table.equals(events.simulate(model, subjects).table)


def test_a_row_of_totals_is_not_a_patient(table):
    subjects = table(PEOPLE, ("a", 5), ("b", 6), ("Total", 11))
    with pytest.raises(InputError, match=r"row 3.*totals"):
        read(table(EVENTS, ("a", 1, "flu")), subjects)


def test_the_censored_rows_of_a_survival_table_are_not_taken_for_events(table):
    rows = [("a", 2, 1), ("a", 5, 0), ("b", 3, 1)]
    with pytest.raises(InputError, match=r"row 2.*seems to mark censoring"):
        read(table("sequence,time,Status", *rows))
    # Here 0 is followed by more, so it describes a visit.
    assert len(read(table("sequence,time,status", *rows, ("a", 6, 1))).events.time) == 4


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["seq_idx", "time_since_start", "type_event"]), inner)
    ),
)
PAIRS = st.lists(st.tuples(st.floats(0, 1e6), st.integers(0, 3)), min_size=1, max_size=5)


def as_json(folder, records):
    (path := folder.getbasetemp() / "records.json").write_text(json.dumps(records))
    return path


@given(st.lists(PAIRS, min_size=1, max_size=4), st.sampled_from([int, float]))
def test_easytpp_records_come_back_as_written(tmp_path_factory, sequences, number):
    records = [
        {"time_since_start": [t for t, _ in pairs], "type_event": [number(k) for _, k in pairs]}
        for pairs in sequences
    ]
    histories = read(as_json(tmp_path_factory, records))
    found = histories.events
    kinds = [int(histories.types[code]) for code in found.type]
    expected = sorted({(i, t, k) for i, pairs in enumerate(sequences) for t, k in pairs})
    assert list(zip(found.sequence, found.time, kinds, strict=True)) == expected


@given(JSON, JSON, JSON)
def test_any_json_is_read_or_refused_in_words(tmp_path_factory, whole, times, kinds):
    for records in whole, [{"time_since_start": [times], "type_event": [kinds]}]:
        with suppress(InputError):
            assert np.isfinite(read(as_json(tmp_path_factory, records)).events.time).all()


SPELL = st.tuples(st.sampled_from("ab"), st.integers(0, 12), st.integers(0, 3), st.integers(0, 1))


@given(st.lists(SPELL, min_size=1, max_size=5))
def test_start_stop_rows_are_refused_just_where_they_overlap_or_are_empty(spells):
    rows = [(who, start, start + length, event) for who, start, length, event in spells]
    days = [(who, day) for who, start, stop, _ in rows for day in range(start, stop)]
    frame = pl.DataFrame(rows, SPELLS.split(","), orient="row")
    if len(set(days)) < len(days) or any(start == stop for _, start, stop, _ in rows):
        with pytest.raises(InputError, match=r"overlap|no later"):
            read(frame)
    else:
        histories = read(frame)
        assert (histories.exposure, histories.scored.sum()) == (len(days), frame["event"].sum())


@given(st.lists(st.dates(date(1900, 1, 1), date(2099, 1, 1)), min_size=1, max_size=4))
def test_dates_are_written_as_they_were_read(dates):
    column = read_table(pl.DataFrame({"time": dates}), ["time"], name="events")
    scale = replace(Timescale.of(column, "time", None), model_unit="w")
    times = scale.read(column, "time")
    assert scale.write(times).to_list() == dates
    assert scale.moment(str(dates[0]), "--as-of") == pytest.approx(times[0])


@given(st.text("0123456789-./e dyT:", max_size=12) | st.floats().map(str), st.booleans())
def test_any_time_is_a_finite_number_or_refused_in_words(text, dates):
    scale = Timescale(dates, "d")
    for parse in scale.moment, scale.duration:
        with suppress(InputError):
            assert np.isfinite(parse(text, "--option"))


def test_a_status_is_no_censoring_where_follow_up_goes_on(table):
    rows = table("sequence,time,status", ("a", 2, 1), ("b", 3, 0))
    assert len(read(rows, table("sequence,end", ("a", 9), ("b", 9))).events.time) == 2
    with pytest.raises(InputError, match="seems to mark censoring"):
        read(rows, table("sequence,end", ("a", 2), ("b", 3)))


def test_a_fitted_model_refuses_a_survival_table_too(table):
    rows = table("sequence,time,status", *[(number, 3, number % 2) for number in range(10)])
    with pytest.raises(InputError, match="seems to mark censoring"):
        events.score(events.Poisson().with_parameters(rate=1), rows, end=9)


def test_a_misspelt_keyword_is_named_beside_the_right_ones(table):
    rows = table("sequence,time", ("a", 2))
    with pytest.raises(InputError, match=r"covariates.*got 'covariate'"):
        events.fit(rows, covariate=["age"])
    with pytest.raises(InputError, match="got 'covariates'"):
        events.score(events.Poisson().with_parameters(rate=1), rows, covariates=["age"])


def test_a_status_coded_1_and_2_is_not_guessed_at():
    table = pl.DataFrame({"sequence": range(6), "time": range(1, 7), "status": [1, 2, 2, 1, 2, 2]})
    with pytest.raises(InputError, match="status holds only 1 and 2"):
        read(table)
    with pytest.raises(InputError, match="seems to mark censoring"):
        read(table, end=6)


def test_a_last_subject_that_the_events_name_is_no_footnote(table, tmp_path):
    (path := tmp_path / "subjects.csv").write_text("sequence,age\nOhio,3\nUtah,4\nNew York,\n")
    assert "New York" in read(table("sequence,time", ("New York", 1)), path, end=5).ids
