import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import nodes
from foregraph.nodes.data.spelling import respellings


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["Urban", "urban", "Urban", "URBAN", None], {"urban": "Urban", "URBAN": "Urban"}),
        (["1", "1.0", "01", "10", "0", "0.0", "1"], {"1.0": "1", "01": "1", "0.0": "0"}),
        (["New  York", "New York", "New York"], {"New  York": "New York"}),
        (["Café", "Café", "Cafe\u0301", "Café."], {"Cafe\u0301": "Café", "Café.": "Café"}),
        (["1.1", "1.10", "-1", "1"], {}),
        (["AA", "Aa", "aa", "NA"], {}),
        (["AA", "Aa", "aa", "unknown", "Unknown", "--"], {"unknown": "Unknown"}),
        (["AA", "aa", "unknown"], {}),
        (["CcDEe", "ccDee", "CCDee", "CcDee"], {}),
        (["McLean", "McLean", "MCLEAN"], {"MCLEAN": "McLean"}),
        (["AaBb", "aabb", "AABB"], {}),
    ],
)
def test_variants_take_the_commonest_spelling(values, expected):
    assert respellings(pl.Series(values)) == expected


@given(st.lists(st.text("xXy01. ", min_size=1, max_size=3), min_size=1))
def test_one_pass_settles_every_spelling_in_any_order(values):
    text = pl.Series(values)
    variants = respellings(text)
    assert respellings(text.reverse()) == variants
    assert respellings(text.replace(variants)) == {}
    assert respellings(text, settled=set(values)) == {}


def test_mixed_spellings_give_the_clean_tables_result_and_suit_its_model(region):
    clean = region.nodes.with_columns((pl.col("rate") > 40).cast(pl.Int8).cast(pl.String))
    retyped = clean.with_columns(pl.col("rate") + ".0", pl.col("setting").str.to_titlecase())
    mixed = pl.concat([clean[:90], retyped[90:]])

    def predict(table, model="lr"):
        return nodes.predict(table, region.edges, target="rate", classes=True, model=model)

    expected = predict(clean)
    assert predict(mixed).table.equals(expected.table)
    assert predict(retyped, expected.model).table.equals(expected.table)
    urban = nodes.read_nodes(mixed, region.edges, "rate", where={"setting": "URBAN"})
    assert len(urban.data) == (clean["setting"] == "urban").sum()
