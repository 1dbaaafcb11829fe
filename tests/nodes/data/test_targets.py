"""Counts, suppression marks, bounds, periods and the columns that give a target away."""

import re

import numpy as np
import polars as pl
import pytest

from foregraph import InputError, TableOptions, nodes

RING = pl.DataFrame({"source": list("abcd"), "target": list("bcda")})
INF = np.inf


def read(counts, people=(100, 200, 300, 400), **asked):
    table = pl.DataFrame({"id": list("abcd"), "y": counts, "people": people}, strict=False)
    return nodes.read_nodes(table, RING, "y", **{"exposure": "people"} | asked)


@pytest.mark.parametrize(
    ("cell", "other", "asked", "expected"),
    [
        ("<10", "12", {}, [0, 9]),
        ("< 5", "0", {}, [1, 4]),
        ("≤5", "12", {}, [0, 5]),
        ("1-9", "12", {}, [1, 9]),
        ("1–4", "12", {"missing": ["1–4"]}, [1, 4]),
        (">20", "12", {}, [21, INF]),
        ("Suppressed", "12", {"suppressed": "0-9", "missing": ["Suppressed"]}, [0, 9]),
        ("*", "12", {"suppressed": "<=4"}, [0, 4]),
        ("DSU", "12", {"suppressed": "dsu=1-15"}, [1, 15]),
        ("-1", "12", {"suppressed": "-1=1-4"}, [1, 4]),
        (None, "12", {"suppressed": "=1-9"}, [1, 9]),
    ],
)
def test_a_hidden_count_is_a_range(cell, other, asked, expected):
    data = read([cell, other, "30", "1200"], **asked).data
    assert data.censored[0].tolist() == expected
    assert data.suppressed.tolist() == [True, False, False, False]
    assert data.target[1:].tolist() == [float(other), 30, 1200]


@pytest.mark.parametrize(
    ("cell", "people", "asked", "message"),
    [
        ("-2", 100, {}, "row 1, column y ('-2'): a count cannot be negative"),
        ("2.5", 100, {}, "a whole number, and not a rate"),
        ("3", None, {}, "has a count but no exposure"),
        ("3", 0, {}, "the exposure is zero"),
        ("3", -5, {}, "exposure cannot be negative"),
        ("Suppressed", 100, {"missing": ["Suppressed"]}, "--suppressed 0-9"),
        ("x", 100, {"suppressed": "0-9"}, "--suppressed 'x=1-9'"),
        (None, 100, {"suppressed": "0-9"}, "--suppressed '=0-9'"),
        ("*", 100, {"suppressed": "9-0"}, "takes a range"),
        ("3", 100, {"exposure": None, "suppressed": "0-9"}, "--exposure COLUMN"),
        ("<10", 100, {"exposure": None, "missing": ["<10"]}, "--target y --exposure POPULATION"),
        ("3", 100, {"exposure": None, "bounds": [0, 20]}, "outside --bounds 0,20"),
    ],
)
def test_a_bad_count_names_its_cause(cell, people, asked, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read([cell, "12", "30", "14"], [people, 200, 300, 400], **asked)


@pytest.fixture(scope="module")
def wonder(region):
    """The simulated deaths, with the columns and words of a CDC WONDER export."""
    deaths = pl.col("deaths").cast(int, strict=False)
    rate = (1e5 * deaths / pl.col("population")).round(1).cast(str)
    return region.years.select(
        Notes=pl.lit(None, pl.String),
        County="name",
        **{"County Code": "id", "Year": "year", "Year Code": "year"},
        Deaths="deaths",
        Population="population",
        **{
            "Crude Rate": pl.when(deaths < 20)
            .then(pl.lit("Unreliable"))
            .otherwise(rate)
            .fill_null("Suppressed")
        },
    )


def exported(table, folder, shown=True):
    total = '"Total"\t"District 0001"\t"0001"\t\t\t999\t9999\t9.9\n'
    notes = f'"---"\n"Show Zero Values: True"\n"Show Suppressed: {shown}"\n'
    (folder / "wonder.txt").write_text(table.write_csv(separator="\t") + total + notes)
    return folder / "wonder.txt"


BY_CODE = {"options": TableOptions(columns={"id": "County Code"})}
DEATHS = {"exposure": "Population", "suppressed": "0-9"}


def test_a_wonder_export_is_refused_with_the_options_that_then_read_it(wonder, region, tmp_path):
    file, gaps = exported(wonder, tmp_path), ["Suppressed", "Unreliable"]
    with pytest.raises(InputError, match="--time 'Year'"):
        nodes.read_nodes(file, region.edges, "Deaths", **BY_CODE, **DEATHS)
    with pytest.raises(InputError, match="--target Deaths --exposure Population --suppressed 0-9"):
        nodes.read_nodes(file, region.edges, "Crude Rate", **BY_CODE, time="Year", missing=gaps)
    inputs = nodes.read_nodes(file, region.edges, "Deaths", **BY_CODE, **DEATHS, time="Year")
    assert (inputs.data.columns, inputs.names[0]) == ({}, "District 0001")
    assert inputs.data.suppressed.sum() == (wonder["Deaths"] == "Suppressed").sum()


def test_an_export_that_leaves_out_its_small_counts_is_refused(wonder, region, tmp_path):
    file = exported(wonder.filter(pl.col("Deaths") != "Suppressed"), tmp_path, shown=False)
    with pytest.raises(InputError, match="Show Suppressed Values"):
        nodes.read_nodes(file, region.edges, "Deaths", **BY_CODE, **DEATHS, time="Year")


def test_blanks_that_were_suppressed_counts_are_told_from_random_gaps(region):
    rng = np.random.default_rng(0)
    people = np.exp(rng.normal(9, 1.2, len(region.counts))).round()
    deaths = pl.Series(rng.poisson(people / 1000))

    def read_hiding(rows, target, **asked):
        table = region.counts.select("id", n=deaths.set(rows, None), people=people)
        table = table.with_columns(rate=pl.col("n") / pl.col("people"))
        return nodes.read_nodes(table, region.edges, target, **asked).data

    small, advice = deaths.is_between(1, 9), "--target n --exposure people --suppressed '=1-9'"
    for target, asked in [("rate", {}), ("n", {"exposure": "people"})]:
        with pytest.raises(InputError, match=advice):
            read_hiding(small, target, **asked)
        assert (~read_hiding(small, target, **asked, missing=[""]).known).sum() == small.sum()
        for share in (0.05, 0.3, 0.9):
            gaps = pl.Series(rng.random(len(deaths)) < share)
            assert (~read_hiding(gaps, target, **asked).known).sum() == gaps.sum()
    censored = read_hiding(small, "n", exposure="people", suppressed="=1-9")
    assert censored.suppressed.sum() == small.sum()
    shown = region.counts.select(
        "id", n=deaths, people=people, rate=deaths.set(small, None) / people
    )
    with pytest.raises(InputError, match="withheld because its count is small"):
        nodes.read_nodes(shown, region.edges, "rate")


def test_a_rate_and_its_count_never_predict_each_other(region):
    deaths = pl.col("deaths").cast(int, strict=False)
    table = region.counts.with_columns(ratio=(1e5 * deaths / pl.col("population")).round(1))
    with pytest.raises(InputError, match="--target deaths --exposure population"):
        nodes.read_nodes(table, region.edges, "ratio", missing=["Suppressed"])
    with pytest.raises(InputError, match="--target deaths --exposure population"):
        nodes.read_nodes(table.with_columns(deaths.fill_null(4)), region.edges, "ratio")
    table = table.with_columns(deaths).drop_nulls()
    over = table.with_columns(deaths=pl.when(pl.row_index() == 2).then(10**7).otherwise("deaths"))
    notes = nodes.read_nodes(over, region.edges, "deaths", exposure="population").notes
    assert "deaths exceeds population in row 3" in notes[0]
    as_rate = nodes.read_nodes(table, region.edges, "ratio").data
    assert list(as_rate.columns) == ["poverty", "population"]
    as_count = nodes.read_nodes(table, region.edges, "deaths", exposure="population").data
    assert list(as_count.columns) == ["poverty"]
    with pytest.raises(InputError, match="deaths is the numerator of ratio"):
        nodes.read_nodes(table, region.edges, "ratio", covariates=["deaths", "population"])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Crude Rate", [31, 40, 52], (0, INF)),
        ("deathrate", [31, 40, 52], (0, INF)),
        ("RATE2020", [31, 40, 52], (0, INF)),
        ("growthrate", [1, 2, 30], (-INF, INF)),
        ("log10_rate", [1, 2, 3], (-INF, INF)),
        ("vaccination_rate", [71, 80, 92], (0, 100)),
        ("literacyRate", [0.7, 0.8, 0.9], (0, 1)),
        ("vaccination rate per 1,000", [71, 80, 92], (0, INF)),
        ("vaccine_reaction_rate", [0.2, 0.4, 0.9], (0, INF)),
        ("pctVaccinated", [91, 97, 99.5], (0, 100)),
        ("y", ["91%", "97%", "99%"], (0, 100)),
        ("proportion", [0.2, 0.4, 0.9], (0, 1)),
        ("Percent of adults vaccinated", [91, 97, 99.5], (0, 100)),
        ("per cent in poverty", [11, 27, 9.5], (0, 100)),
        ("% of Total Deaths", [0.1, 0.2, 0.3], (0, 100)),
        ("FEV1 % predicted", [80, 90, 95], (0, INF)),
        ("percent_of_target", [80, 90, 95], (0, INF)),
        ("growth rate", [1, 2, 30], (-INF, INF)),
        ("rate", [-1, 2, 30], (-INF, INF)),
        ("temperature", [0.1, 0.2, 30], (-INF, INF)),
    ],
)
def test_bounds_follow_from_the_kind_of_target_unless_they_are_stated(name, values, expected):
    table = pl.DataFrame({"id": list("abcd"), name: [*values, None]}, strict=False)
    assert nodes.read_nodes(table, RING, name).data.bounds == expected
    assert nodes.read_nodes(table, RING, name, bounds=[-5, None]).data.bounds == (-5, INF)


def ring(size):
    return pl.DataFrame({"source": range(size), "target": np.roll(np.arange(size), 1)})


def test_values_that_crowd_up_to_the_end_of_a_scale_are_bounded_by_it_whatever_their_name():
    rng = np.random.default_rng(0)
    shares, free = rng.beta(8, 1.2, 300), rng.normal(size=300)

    def read(values):
        return nodes.read_nodes(pl.DataFrame({"id": range(300), "rate": values}), ring(300), "rate")

    assert read(shares).data.bounds == (0, 1)
    assert "taken for a percentage" in read(100 * shares).notes[0]
    for tail in (free + 10, np.exp(free)):  # whose largest value is just under 100 by chance
        assert read(99 * tail / tail.max()).data.bounds == (0, INF)


@pytest.mark.parametrize(
    ("labels", "times", "following"),
    [
        (["2015", "2019", "2017"], [0, 1, 2], "2021"),
        (["2020", "2021", "2023 (provisional)"], [0, 1, 3], "2024"),
        (["202011", "202012", "202101"], [0, 1, 2], "2021-02"),
        (["2020-11-30", "2020-12-31", "2021-01-31"], [0, 1, 2], "2021-02-28"),
        (["2020-12-21", "2020-12-28", "2021-01-04"], [0, 1, 2], "2021-01-11"),
        (["2009/10", "2010/11", "2011/12"], [0, 1, 2], "2012/13"),
        (["2020Q2", "2020Q3", "2020Q4"], [0, 1, 2], "2021Q1"),
        (["2020-W51", "2020-W52", "2020-W53"], [0, 1, 2], "2021-W01"),
    ],
)
def test_periods_are_spaced_as_in_time_and_keep_their_spelling(labels, times, following):
    table = pl.DataFrame({"id": list("abcd") * 3, "when": np.repeat(labels, 4), "y": range(12)})
    inputs = nodes.read_nodes(table[1:], RING, "y", time="when")
    assert inputs.data.times[:3].tolist() == times
    assert inputs.panel.labels.to_list() == [*sorted(labels), following]
    # The row that the table lacks comes last, as a gap.
    assert inputs.keys[inputs.file_order].equals(pl.concat([table[1:], table[:1]]).drop("y"))
    assert np.nan_to_num(inputs.data.target[inputs.file_order]).tolist() == [*range(1, 12), 0]


def test_blank_features_and_future_exposures_come_from_the_areas_other_periods():
    table = pl.DataFrame(
        {"id": list("aaabbb"), "t": [1, 2, 3] * 2, "y": [4, 5, None] * 2}
        | {"x": [None, 2.5, None, 7, None, 9], "people": [10, 20, None, 30, 40, 50]}
    )
    data = nodes.read_nodes(
        table, RING[:1], "y", exposure="people", time="t", covariates=["x"]
    ).data
    assert data.columns["x"].tolist() == [2.5, 2.5, 2.5, 7, 7, 9]
    assert data.exposure.tolist() == [10, 20, 20, 30, 40, 50]


def test_a_part_of_the_count_is_no_covariate_unless_it_is_named():
    rng = np.random.default_rng(0)
    people, decile = rng.integers(20_000, 200_000, 80), rng.integers(1, 11, 80)
    deaths = rng.poisson(people / 500 * np.exp(decile / 20))
    others = {"hospitals": rng.poisson(people / 10_000), "men": rng.binomial(deaths, 0.3)}
    table = pl.DataFrame({"id": range(80), "y": deaths, "n": people, "decile": decile, **others})
    edges = pl.DataFrame({"source": range(79), "target": range(1, 80)})
    read = nodes.read_nodes(table, edges, "y", exposure="n")
    assert list(read.data.columns) == ["decile", "hospitals"]
    assert "not used as covariates: men" in " ".join(read.notes)
    assert "men" in nodes.read_nodes(table, edges, "y", exposure="n", covariates="men").data.columns


def test_limits_past_every_label_and_a_baseline_that_wins_are_both_pointed_out():
    rng = np.random.default_rng(0)
    x = rng.random(40)
    y = np.where(x < 0.8, 0.3 + 0.8 * x + rng.normal(0, 0.02, 40), np.nan)
    table = pl.DataFrame({"id": range(40), "x": x, "y": y}, nan_to_null=True)
    linear, by_graph = (
        " ".join(nodes.predict(table, ring(40), target="y", model=model).notes)
        for model in ("lr", "lp")
    )
    assert "If it is a proportion, give --bounds 0,1." in linear
    assert "baseline" not in linear
    assert "A baseline beat lp on held-out labels" in by_graph
