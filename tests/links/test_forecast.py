from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foregraph import InputError
from foregraph.corpus import read_corpus
from foregraph.links import Hazard, explain, forecast, simulate_literature
from foregraph.links.ranking import survival


def pairs_of(table):
    return [frozenset(pair) for pair in table.select("source", "target").rows()]


@pytest.fixture
def again(literature, result):
    """Another forecast by the model that is already fitted."""
    return lambda **options: forecast(
        literature, **{"as_of": 2022, "model": result.model} | options
    )


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from(["mentions", "relations"]))
def test_nothing_after_the_as_of_date_changes_the_forecast(literature, seed, links_from):
    rng = np.random.default_rng(seed)
    as_of = f"{rng.integers(2020, 2023)}-{rng.integers(1, 12):02}"
    ends = (
        pl.col("concept").first().alias("source"),
        pl.col("concept").get(1, null_on_oob=True).alias("target"),
    )
    relations = literature.mentions.group_by("paper", maintain_order=True).agg(ends).drop_nulls()
    corpus = replace(
        literature, relations=pl.concat([literature.relations, relations], how="diagonal")
    )
    later = corpus.papers.filter(pl.col("date") > as_of)["id"].implode()

    def scrambled(table, key, **values):
        rewritten = table.with_columns(
            pl.when(pl.col(key).is_in(later)).then(v).otherwise(c).alias(c)
            for c, v in values.items()
        )
        return rewritten.filter(~pl.col(key).is_in(later) | (rng.random(len(table)) < 0.7))

    changed = replace(
        corpus,
        # A year alone is known only at its end, so the as-of date's own year is later too.
        papers=scrambled(corpus.papers, "id", date=pl.lit(as_of[:4]), title=pl.lit("Aardvark")),
        mentions=scrambled(corpus.mentions, "paper", concept=pl.col("concept").shuffle(seed) + "0"),
        relations=scrambled(corpus.relations, "paper", target=pl.col("target").shuffle(seed)),
        citations=scrambled(corpus.citations, "source"),
    )
    first, second = (
        forecast(c, as_of=as_of, model=Hazard(updates=40), links_from=links_from)
        for c in (corpus, changed)
    )
    assert_frame_equal(first.table, second.table, check_exact=True)
    assert first.evidence == second.evidence
    assert first.backtest.to_plain() == second.backtest.to_plain()


def test_it_lists_every_unlinked_pair_of_specific_concepts_in_order(result, first_links):
    linked = {pair for pair, month in first_links.items() if month < "2023"}
    seen = set().union(*linked) - {"Humans", "Male", "Female"}
    assert sorted(result.generic) == ["Female", "Humans", "Male"]
    assert (
        set(pairs_of(result.table))
        == {frozenset((u, v)) for u in seen for v in seen if u < v} - linked
    )
    assert len(set(pairs_of(result.table))) == len(result.table)
    assert result.table["p_1y"].is_sorted(descending=True)
    assert result.table["expected_wait_years"].is_between(0, 3).all()


def test_the_backtest_is_the_forecast_that_would_have_been_made(literature, result, first_links):
    tested = forecast(literature).backtest
    hits = np.array([pair in first_links for pair in pairs_of(result.table)])
    assert (tested.origin, tested.until) == ("2022-12-31", "2023-12-31")
    assert tested.scores["precision_at_1000"][0] == hits[:1000].mean()
    assert tested.calibration["predicted"].sum() == pytest.approx(
        result.table["p_1y"][:10_000].sum(), rel=1e-4
    )
    assert tested.scores["average_precision"].arg_max() == 0


def test_one_fit_answers_any_horizon(again, result):
    table = again(horizons=["1y", "1m", "18m", "6y"], top=30).table
    assert table["p_1y"].equals(result.table["p_1y"].head(30))
    assert (np.diff(table.select("p_1m", "p_1y", "p_18m", "p_6y").to_numpy(), axis=1) > 0).all()


def test_the_shortlists_loss_is_estimated_and_kept_small(literature, result, monkeypatch):
    narrow = Hazard(shortlisted=1)
    narrow.state = result.model.state

    def lost_and_estimate():
        short = forecast(literature, as_of=2022, model=narrow, top=600)
        return len(
            set(pairs_of(result.table.head(600))) - set(pairs_of(short.table))
        ), short.ranking.missed

    assert lost_and_estimate()[0] < 70
    monkeypatch.setattr(survival, "_WIDEN_UP_TO", 0)
    lost, estimate = lost_and_estimate()
    assert lost > 70
    assert estimate == pytest.approx(lost, rel=0.5)


def test_a_bipartite_graph_gets_pairs_across_its_sides(monkeypatch):
    """Two steps from a drug lead only to drugs, so the screen must look three steps ahead."""
    monkeypatch.setattr(survival, "_WIDEN_UP_TO", 0)
    rng = np.random.default_rng(0)
    drug = rng.integers(400, size=6000)
    disease = 20 * rng.integers(20, size=6000) + drug % 20
    edges = pl.DataFrame(
        {"source": drug, "target": 1000 + disease, "time": rng.integers(2010, 2020, 6000)}
    )
    table = forecast(edges, model=Hazard(updates=200, shortlisted=1), top=500, backtest=False).table
    source, target = table["source"].cast(int), table["target"].cast(int)
    assert (((source < 1000) != (target < 1000)) & (source % 20 == target % 20)).mean() > 0.95


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_sparse_graph_gets_finite_probabilities(seed):
    source, target = np.random.default_rng(seed).integers(40, size=(2, 70))
    edges = pl.DataFrame({"source": source, "target": target, "time": 2010 + np.arange(70) // 10})
    assert forecast(edges, model=Hazard(updates=40)).table["p_1y"].is_between(0, 1).all()


def test_a_complete_graph_has_nothing_to_forecast():
    source, target = np.tril_indices(12, -1)
    edges = pl.DataFrame({"source": source, "target": target, "time": 2010 + np.arange(66) % 5})
    with pytest.raises(InputError, match="already linked"):
        forecast(edges, model="jaccard")


def test_a_saved_model_shows_its_backtest_only_on_its_own_data(again, result):
    assert again(as_of=None).backtest.to_plain() == result.backtest.to_plain()
    other = forecast(simulate_literature(papers=500, seed=1), model=result.model)
    assert "not tested on these data" in other.summary()


def test_about_and_types_choose_from_the_same_list(again, result, literature):
    kind = dict(literature.concepts.select("id", "type").rows())
    everything, (concept, name) = (
        pairs_of(result.table),
        result.table.select("source", "source_name").row(0),
    )

    def agrees(wanted, **options):
        table = again(top=100_000, **options).table
        assert set(pairs_of(table)) == set(filter(wanted, everything))
        return table

    assert set(agrees(lambda pair: concept in pair, about=name.upper())["source"]) == {concept}
    agrees(
        lambda pair: concept in pair and kind[min(pair - {concept})] == "Gene",
        about=concept,
        types="gene",
    )
    agrees(lambda pair: "Drug" in map(kind.get, pair), types="Drug")
    agrees(lambda pair: set(map(kind.get, pair)) == {"Drug", "Disease"}, types=["Drug", "Disease"])


def test_given_pairs_are_all_there_and_a_linked_one_has_no_probability(again, result, first_links):
    (u, v), month = next(iter(first_links.items()))
    best = result.table.row(0, named=True)
    asked = pl.DataFrame({"source": [u, best["source_name"]], "target": [v, best["target"]]})
    table = again(pairs=asked).table
    assert table.select("source", "p_1y").rows() == [(best["source"], best["p_1y"]), (u, None)]
    assert str(table["linked_since"][1]).startswith(month)


def test_a_saved_model_moves_forward_in_time_but_not_back(again):
    assert again(as_of=None).origin == "2023-12-31"
    with pytest.raises(InputError, match="seen the future"):
        again(as_of=2021)


def test_evidence_names_papers_that_hold_both_concepts(result, literature):
    mentions, papers = (
        set(literature.mentions.rows()),
        set(literature.papers.select("id", "date", "title").rows()),
    )
    assert result.evidence_table["source"].n_unique() > 20
    for row in result.evidence_table.iter_rows(named=True):
        assert {(row["paper"], row["bridge"]), (row["paper"], row[row["side"]])} <= mentions
        assert (row["paper"], row["date"], row["title"]) in papers
        assert row["date"] < "2023"
    best = result.evidence[0]
    assert (
        explain(literature, best.source_name, best.target, as_of=2022).evidence.bridges
        == best.bridges
    )
    assert best.shared == result.table["shared_neighbours"][0]


def test_plots_are_valid_charts(result, literature):
    widths = [bar.get_width() for bar in result.plot().axes[0].patches]
    assert widths == pytest.approx(result.table["p_1y"][:20].to_list())
    assert len(explain(literature, "Humans", "Male").plot().axes[0].patches) == 5


def test_it_beats_the_heuristics_on_real_literature(public_data):
    tested = forecast(read_corpus(public_data / "links" / "long-covid"), as_of=2024).backtest
    precision = tested.scores["average_precision"]
    assert precision[0] > 1.4 * precision[1:].max()
    assert 0.8 < tested.predicted_over_observed < 1.25


def test_papers_without_words_still_give_sound_probabilities(literature):
    bare = replace(
        literature,
        papers=literature.papers.with_columns(title=pl.lit(None, str), abstract=pl.lit(None, str)),
    )
    assert 0.7 < forecast(bare, model=Hazard(updates=200)).backtest.predicted_over_observed < 1.4
