from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foregraph import InputError
from foregraph.links import Hazard, explain, forecast, review
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import read_history
from foregraph.links.evaluation.backtest import run_backtest
from foregraph.links.ranking import listing, survival
from foregraph.links.ranking.query import Query, resolve
from foregraph.links.report.network import network


def pairs_of(table):
    return [frozenset(pair) for pair in table.select("source", "target").rows()]


@pytest.fixture
def again(literature, result):
    """Another forecast by the model that is already fitted."""
    return lambda **options: forecast(
        literature, **{"as_of": 2022, "model": result.model, "backtest": False} | options
    )


@pytest.mark.parametrize(
    ("as_of", "links_from"), [("2021-07", "mentions"), ("2022-02", "relations")]
)
def test_nothing_after_the_as_of_date_changes_the_forecast(small, as_of, links_from):
    rng, every_name = np.random.default_rng(0), pl.lit(", ".join(small.concepts["name"]))
    ends = (
        pl.col("concept").first().alias("source"),
        pl.col("concept").get(1, null_on_oob=True).alias("target"),
    )
    relations = small.mentions.group_by("paper", maintain_order=True).agg(ends).drop_nulls()
    corpus = replace(small, relations=pl.concat([small.relations, relations], how="diagonal"))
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
        papers=scrambled(corpus.papers, "id", date=pl.lit(as_of[:4]), title=every_name),
        mentions=scrambled(corpus.mentions, "paper", concept=pl.col("concept").shuffle(0) + "0"),
        relations=scrambled(corpus.relations, "paper", target=pl.col("target").shuffle(0)),
        citations=scrambled(corpus.citations, "source"),
    )
    first, second = (
        forecast(c, as_of=as_of, model=Hazard(updates=40), links_from=links_from, top=50)
        for c in (corpus, changed)
    )
    assert {"named together", "cosine of classes"} <= set(first.model.state["features"])
    assert_frame_equal(first.table, second.table, check_exact=True)
    assert (first.evidence, first.left_out) == (second.evidence, second.left_out)
    assert first.backtest.to_plain() == second.backtest.to_plain()


def test_it_lists_every_unlinked_pair_of_specific_concepts_in_order(result, first_links):
    linked = {pair for pair, month in first_links.items() if month < "2023"}
    seen = set().union(*linked) - {"Humans", "Male", "Female"}
    assert [sorted(names) for names in result.generic.values()] == [["Female", "Humans", "Male"]]
    assert (
        set(pairs_of(result.table))
        == {frozenset((u, v)) for u in seen for v in seen if u < v} - linked
    )
    assert len(set(pairs_of(result.table))) == len(result.table)
    assert result.table["p_1y"].is_sorted(descending=True)
    assert result.table["expected_wait_years"].is_between(0, 3).all()


def test_the_backtest_is_the_forecast_that_would_have_been_made(small):
    model = Hazard(updates=40)
    tested = forecast(small, model=model, top=1).backtest
    then = forecast(small, model=model, as_of=2022, top=10_000, backtest=False).table
    together = small.mentions.join(small.mentions, on="paper").select("concept", "concept_right")
    linked = set(map(frozenset, together.rows()))
    hits = np.array([pair in linked for pair in pairs_of(then)])
    assert (tested.origin, tested.until) == ("2022-12-31", "2023-12-31")
    assert tested.scores["precision_at_1000"][0] == hits[:1000].mean()
    assert tested.calibration["predicted"].sum() == pytest.approx(then["p_1y"].sum(), rel=1e-4)


def test_one_fit_answers_any_horizon(again, result):
    table = again(horizons=["1y", "1m", "18m", "6y"], top=30).table
    assert table["p_1y"].equals(result.table["p_1y"].head(30))
    assert (np.diff(table.select("p_1m", "p_1y", "p_18m", "p_6y").to_numpy(), axis=1) > 0).all()


def test_the_shortlists_loss_is_estimated_and_kept_small(again, result, monkeypatch):
    narrow = Hazard(shortlisted=1)
    narrow.state = result.model.state

    def lost_and_estimate():
        short = again(model=narrow, top=600)
        both = short.table.join(result.table, on=["source", "target"])
        assert both["p_1y"].equals(both["p_1y_right"])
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
    drug = rng.integers(200, size=2000)
    disease = 10 * rng.integers(20, size=2000) + drug % 10
    edges = pl.DataFrame(
        {"source": drug, "target": 1000 + disease, "time": rng.integers(2010, 2020, 2000)}
    )
    found = forecast(edges, model=Hazard(updates=200, shortlisted=1), top=200, backtest=False)
    assert all(pair.bridges and pair.bridges[0].via for pair in found.evidence)
    table = found.table
    source, target = table["source"].cast(int), table["target"].cast(int)
    assert (((source < 1000) != (target < 1000)) & (source % 10 == target % 10)).mean() > 0.95


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_sparse_graph_gets_finite_probabilities(seed):
    source, target = np.random.default_rng(seed).integers(40, size=(2, 70))
    edges = pl.DataFrame({"source": source, "target": target, "time": 2010 + np.arange(70) // 10})
    found = forecast(edges, model=Hazard(updates=40))
    assert found.table["p_1y"].is_between(0, 1).all()


def test_a_small_random_graph_gets_no_confident_forecast():
    """Every pair has a chance of about 0.07."""
    source, target, time = np.random.default_rng(0).integers([35, 35, 6], size=(200, 3)).T
    edges = pl.DataFrame({"source": source, "target": target, "time": 2014 + time})
    found = forecast(edges, model=Hazard(updates=200), backtest=False)
    assert found.table["p_1y"].max() < 0.25
    del found.model.state["shrinkage"]
    assert forecast(edges, model=found.model, backtest=False).table["p_1y"].max() > 0.5


def test_a_complete_graph_has_nothing_to_forecast():
    source, target = np.tril_indices(12, -1)
    edges = pl.DataFrame({"source": source, "target": target, "time": 2010 + np.arange(66) % 5})
    with pytest.raises(InputError, match="already linked"):
        forecast(edges, model="jaccard")


def test_a_saved_model_backtests_a_new_query_without_a_fit(
    again, result, small, first_links, monkeypatch
):
    monkeypatch.setattr(Hazard, "fit", None)
    query = {"types": ["Drug", "Gene"], "top": 50, "horizons": "1y"}
    then, tested = again(**query, backtest=True), again(**query, as_of=None, backtest=True).backtest
    assert then.backtest.origin == "2021-12-31"
    assert_frame_equal(tested.table[:, :5], then.table[:, :5])
    assert tested.table["linked"].to_list() == [p in first_links for p in pairs_of(then.table)]
    assert 0 < tested.query_links < result.backtest.query_links / 4
    assert "decayed-walk" in tested.scores["method"]
    assert result.backtest.scores["average_precision"].arg_max() == 0
    other = forecast(small, model=result.model, top=5)
    assert "not tested on these data" in other.summary()


def test_a_cap_passes_over_a_concepts_later_rows(again, result, monkeypatch):
    monkeypatch.setattr(listing, "_LEAST_ROUND", 300)
    rows, expected = Counter(), []
    for pair in pairs_of(result.table):
        if all(rows[concept] < 2 for concept in pair):
            rows.update(pair)
            expected.append(pair)
    assert pairs_of(again(per_concept=2, top=180).table) == expected[:180]
    assert len(again(about=result.table["source"][0], per_concept=1, top=9).table) == 9


def test_lift_reorders_the_likeliest_and_marks_the_better_bets(again, result, first_links):
    table = again(sort="lift", top=40).table
    assert set(pairs_of(table)) == set(pairs_of(result.table.head(40)))
    assert table["lift"].is_sorted(descending=True)
    every = result.table.with_columns(
        hit=pl.Series([pair in first_links for pair in pairs_of(result.table)]),
        by_activity=pl.col("p_1y") / pl.col("lift"),
    )
    assert every["by_activity"].sum() == pytest.approx(every["p_1y"].sum(), rel=0.15)
    raised = every.filter(pl.col("lift") > 2)
    assert raised["hit"].sum() > 2 * raised["by_activity"].sum()


def test_a_model_keeps_the_number_of_papers_that_it_was_fitted_for(literature, again, tmp_path):
    taken_up = forecast(literature, as_of=2022, model="jaccard", min_papers=2, top=300)
    assert "once 2 papers" in taken_up.summary()
    assert taken_up.backtest.new_links < 100
    assert again(model=taken_up.model, top=300).table.equals(taken_up.table)
    with pytest.raises(InputError, match="fitted for --min-papers 1, not 2"):
        again(min_papers=2)
    later = review(taken_up.save(tmp_path), literature)
    twice = later.table["papers"] >= 2
    assert later.table["taken_up_on"].is_not_null().to_list() == twice.to_list()
    assert 0 < later.calibration["observed"].sum() == twice.sum() < later.table["linked_on"].count()


def test_the_network_holds_the_pairs_and_their_bridges(result, tmp_path):
    network(result.evidence, result.table).write(tmp_path)
    graph, pair = nx.read_graphml(tmp_path / "network.graphml"), result.evidence[0]
    assert nx.utils.graphs_equal(
        nx.Graph(graph.edges(data=True)), nx.Graph(result.to_networkx().edges(data=True))
    )
    assert graph.edges[pair.source, pair.target]["p_1y"] == result.table["p_1y"][0]
    assert Counter(kind for *_, kind in graph.edges(data="kind"))["forecast"] == 1000
    bridge = pair.bridges[0]
    assert graph.edges[bridge.id, pair.target]["records"] == bridge.to_target.records
    assert graph.nodes[bridge.id]["name"] == bridge.name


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
    assert again(as_of=None, top=1).origin == "2023-12-31"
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
    history = read_history(public_data / "links" / "long-covid", as_of=2024)
    model = Hazard().fit(history.until(history.day(1)))
    scope = resolve(Query(), Concepts(history.present), None)
    tested = run_backtest(model, history, scope, "1y", 1)
    precision = tested.scores["average_precision"]
    assert precision[0] > 1.4 * precision[1:].max()
    assert 0.8 < tested.calibration["predicted"].sum() / tested.calibration["observed"].sum() < 1.25


def test_papers_without_words_still_give_sound_probabilities(literature, first_links):
    bare = replace(
        literature,
        papers=literature.papers.with_columns(title=pl.lit(None, str), abstract=pl.lit(None, str)),
    )
    table = forecast(bare, as_of=2022, model=Hazard(updates=200), top=10_000, backtest=False).table
    assert 0.7 < table["p_1y"].sum() / sum(pair in first_links for pair in pairs_of(table)) < 1.4
