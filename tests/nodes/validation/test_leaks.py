"""Columns that give the target away, and saved models that meet other labels."""

import numpy as np
import polars as pl
import pytest

from foregraph import InputError, nodes

IS_GAP = pl.col("rate").is_null()


def columns_read(table, region, **options):
    return list(nodes.read_nodes(table, region.edges, "rate", **options).data.columns)


@pytest.mark.parametrize("placeholder", [None, 0, -999, 123.4])
def test_a_column_made_from_the_target_changes_nothing(region, placeholder):
    deaths = pl.when(IS_GAP).then(placeholder).otherwise(3 * pl.col("rate"))
    tables = region.nodes, region.nodes.with_columns(deaths=deaths)
    clean, leaking = (nodes.predict(t, region.edges, target="rate", model="lr") for t in tables)
    assert leaking.table.equals(clean.table)
    assert "not used: deaths" in leaking.notes[0]
    clean, leaking = (
        nodes.compare(t, region.edges, target="rate", models="lr", splits=1) for t in tables
    )
    assert leaking.table.equals(clean.table)


def test_values_that_gaps_truly_share_are_kept(region):
    row = pl.int_range(pl.len())
    table = region.nodes.with_columns(
        state_tax=pl.when(IS_GAP).then(7.5).otherwise(row % 15),
        hospitals=pl.when(IS_GAP | (row % 4 == 0)).then(0).otherwise(row),
    )
    assert columns_read(table, region)[-2:] == ["state_tax", "hospitals"]


def test_empty_rows_cost_a_comparison_no_features(region):
    table = region.nodes.with_columns(pl.when(~IS_GAP).then(pl.exclude("id", "name")))
    assert columns_read(table, region, for_gaps=False) == ["poverty", "median_age", "setting"]
    holed = pl.when(pl.int_range(pl.len()) > 0)
    table = region.nodes.with_columns(holed.then("poverty"), rate=holed.then(region.truth["rate"]))
    assert "poverty" in columns_read(table, region, for_gaps=False)


@pytest.mark.parametrize("name", ["rate", "poverty"])
def test_a_sparse_feature_cannot_repeat_a_column(region, name):
    long = region.nodes.select("id", feature=pl.lit(name), value=1)
    with pytest.raises(InputError, match="has a column of this name"):
        columns_read(region.nodes, region, features=long)


@pytest.mark.parametrize("name", ["lr", "lgc-rp", "auto"])
def test_a_saved_model_follows_a_later_year_with_the_same_features(region, name):
    model = nodes.predict(region.nodes, region.edges, target="rate", model=name).model
    later = region.nodes.with_columns(pl.col("rate") + 30)
    result = nodes.predict(later, region.edges, target="rate", model=model)
    table = result.table.with_columns(truth=region.truth["rate"] + 30).filter("filled")
    assert table["truth"].is_between(table["lower"], table["upper"]).mean() > 0.75
    assert result.scores is not None


@pytest.mark.parametrize("kept", [pl.col("rate") > 45, pl.col("rate") < 45, pl.col("rate") < 60])
def test_labels_of_the_fit_never_test_a_saved_model(region, kept):
    model = nodes.predict(region.nodes, region.edges, target="rate", model="lr").model
    part = region.nodes.with_columns(rate=pl.when(kept).then("rate"))
    assert part["rate"].count() >= 20
    assert nodes.predict(part, region.edges, target="rate", model=model).scores is None


def test_a_saved_model_says_when_the_target_is_absent_or_a_feature_ignored(region):
    model = nodes.predict(region.nodes, region.edges, target="rate", model="lr").model
    result = nodes.predict(region.nodes, region.edges, target="rat", model=model)
    assert "no values under 'rat'" in result.notes[0]
    with pytest.raises(InputError, match="needs poverty"):
        nodes.predict(region.nodes, region.edges, target="rate", model=model, ignore=["poverty"])


@pytest.mark.parametrize("name", ["auto", "lgc-rp"])
def test_hidden_labels_do_not_reach_a_comparisons_fit(region, name, monkeypatch):
    model, shown = nodes.MODELS[name], []
    fit = model.fit
    monkeypatch.setattr(model, "fit", lambda m, data, **k: shown.append(data) or fit(m, data, **k))
    nodes.compare(region.nodes, region.edges, target="rate", models=name, splits=1, labelled=0.5)
    assert [np.isfinite(d.target).sum() for d in shown] == [round(region.nodes["rate"].count() / 2)]
