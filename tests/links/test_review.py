from dataclasses import replace

import polars as pl
import pytest

from foregraph.links import forecast, review
from foregraph.tables.options import TableOptions


def edges(*more):
    """A ring of 30 concepts whose links reach further each year, up to 2020."""
    ring = [(f"=é{n}", f"=é{(n + k) % 30}", 2016 + k) for n in range(30) for k in range(1, 5)]
    return pl.DataFrame([*ring, *more], ["source", "target", "time"], orient="row")


def in_2021(pairs):
    return [(*pair, 2021) for pair in pairs]


@pytest.fixture
def saved(tmp_path):
    def save(**query):
        return forecast(edges(), model="jaccard", horizons="1y", backtest=False, **query).save(
            tmp_path
        )

    return save


NEXT = [(f"=é{n}", f"=é{(n + 5) % 30}") for n in range(30)]


def test_a_pair_that_an_older_record_turns_out_to_link_is_no_hit_and_no_miss(saved):
    folder = saved(top=30)
    found = review(folder, edges((*NEXT[0], 2019), *in_2021(NEXT[1:])))
    assert found.headline.startswith("29 of the 30 pairs")
    assert sorted(found.table["linked_on"]) == ["2019", *["2021"] * 29]
    at_risk = found.table.filter(linked_on="2021")["p_1y"].sum()
    assert found.calibration.row(0)[1:] == (29, pytest.approx(at_risk), 29)


def test_known_pairs_stay_off_the_list_when_their_concepts_appear(saved):
    known = pl.DataFrame({"source": ["=é0", "=é3"], "target": ["=é9", "later"]})
    folder = saved(about="=é3", known=known)
    grown = edges(*in_2021([*NEXT, ("later", "=é2"), ("other", "=é2")]))
    found = review(folder, grown, options=TableOptions(encoding="cp1252"))
    assert found.new["target"].to_list() == ["other"]


def test_a_query_that_no_longer_holds_does_not_cost_the_review(literature, tmp_path):
    then = forecast(literature, model="jaccard", as_of=2022, types="Drug", top=50, backtest=False)
    untyped = replace(literature, concepts=literature.concepts.with_columns(type=pl.lit(None, str)))
    found = review(then.save(tmp_path), untyped)
    assert found.table["linked_on"].count() > 0
    assert "could not be asked again. No concept has the type 'Drug'" in found.summary()
