"""What changes past `Limits`, with the limits lowered so that small graphs meet them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from foregraph.links import Hazard, forecast
from foregraph.links.data.history import Limits, read_history
from foregraph.links.data.memo import Memo
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.baselines import baseline_rankers, baselines
from foregraph.links.models.hazard.features.columns import Svd
from foregraph.links.models.hazard.features.text import TextFeatures
from foregraph.links.models.hazard.features.vocabulary import Naming
from foregraph.links.ranking import sampling, survival
from foregraph.links.ranking.candidates import Candidates
from foregraph.links.ranking.sampling import Screen, Tilt, neighbours, screened


@pytest.fixture(scope="module")
def history(literature):
    return read_history(literature)


def limited(history, **limits):
    return replace(history, limits=Limits(**limits), memo=Memo())


def unlinked(snapshot):
    return Pairs(*np.nonzero(np.tril(snapshot.adjacency.toarray() == 0, -1)))


def test_cut_rows_fill_the_limit_and_keep_their_whole_totals(history):
    whole, cut = neighbours(history.present), neighbours(limited(history, entries=3000).present)
    lengths, degree = np.diff(cut.starts), history.present.degree
    np.testing.assert_array_equal(lengths, np.minimum(degree, lengths.max()))
    assert lengths.sum() <= 3000 < np.minimum(degree, lengths.max() + 1).sum()
    np.testing.assert_array_equal(cut.totals, whole.totals)


@pytest.mark.parametrize("is_query", [False, True])
def test_pairs_drawn_from_walks_stand_for_all_the_candidates(history, is_query):
    snapshot = limited(history, entries=3000, visits=0).present
    rng, every = np.random.default_rng(0), unlinked(snapshot)
    first, second = rng.random((2, snapshot.size)) < (0.5 if is_query else 1)
    candidates, every = (
        Candidates(snapshot.adjacency, first, second),
        every[every.join(first, second)],
    )
    tilt = Tilt(rng.uniform(0.8, 1.25, snapshot.size).astype(np.float32), 3)
    # Pairs of hardly active concepts are drawn too seldom for a few samples to count them.
    screen, values = Screen.of(snapshot), snapshot.degree
    totals = []
    for seed in range(20):
        for sample in (
            screen.sample(candidates, 2000, seed),
            screened(snapshot, candidates, 1500, seed, tilt),
        ):
            assert sample.pairs.isin(every).all()
            totals.append((values[sample.pairs.u] * values[sample.pairs.v] / sample.chance).sum())
    expected = (values[every.u] * values[every.v]).sum()
    np.testing.assert_allclose(np.reshape(totals, (-1, 2)).mean(axis=0), expected, rtol=0.05)


def test_a_tilt_recovers_the_factors_of_a_model_that_has_such(history):
    snapshot, rng = history.present, np.random.default_rng(0)
    screen, pairs = Screen.of(snapshot), unlinked(snapshot)
    feature, irrelevant = rng.normal(size=(2, snapshot.size))
    logs = 0.4 * np.arcsinh(feature / (0.3 * np.abs(feature).mean()))
    scores = screen(np.arange(snapshot.size), snapshot.size)[pairs.u, pairs.v]
    odds = 2 * (np.log(scores) + logs[pairs.u] + logs[pairs.v])
    tilt = screen.tilt(pairs, odds, [feature, irrelevant])
    found = np.log(tilt.factors)
    assert tilt.power == pytest.approx(3 * 2, rel=0.02)
    np.testing.assert_allclose(found - found.mean(), logs - logs.mean(), atol=0.02)


def test_baselines_rank_a_shortlist_by_their_scores_on_the_whole_graph(history):
    whole, large = history.present, limited(history, entries=3000).present
    every, candidates = unlinked(whole), Candidates.among(whole.adjacency)
    rankers = baseline_rankers(large, candidates, 0)
    for name, block in baselines(whole).items():
        scores, best = block(np.arange(whole.size), whole.size), rankers[name](candidates, 50)
        expected = np.sort(scores[every.u, every.v])[::-1][:50]
        np.testing.assert_allclose(scores[best.u, best.v], expected, rtol=1e-4, err_msg=name)


def test_text_features_read_the_latest_papers_and_none_later(literature, history):
    past = limited(read_history(literature, as_of=2020), papers=200).present
    pairs = past.by_degree(unlinked(past))
    then, now = (
        {name: np.asarray(x) for name, x in TextFeatures(snapshot, Svd()).columns(*pairs)}
        for snapshot in (past, limited(history, papers=200).at(past.day))
    )
    np.testing.assert_equal(now, then)
    unread = past.corpus.mentions[-200:].sum(axis=0)[pairs[1]] == 0
    np.testing.assert_array_equal(then["recent papers, smaller end"] == 0, unread)
    assert unread.any()


def test_namings_are_counted_in_the_latest_papers_but_ever_means_all(history):
    snapshot = limited(history, papers=200).present
    u, v = np.tril_indices(snapshot.size, -1)
    found, named = dict(Naming(snapshot).columns(u, v)), snapshot.corpus.named.toarray()
    np.testing.assert_array_equal(found["named together"], (named[-200:].T @ named[-200:])[u, v])
    np.testing.assert_array_equal(found["ever named together"], (named.T @ named)[u, v] > 0)


def test_a_list_that_visits_few_pairs_states_what_it_loses(history, folder, tmp_path, monkeypatch):
    def refuse(*_):
        pytest.fail("Whole rows were screened.")

    large = limited(history, entries=3000, papers=500, visits=0)
    monkeypatch.setattr(sampling.Screen, "__call__", refuse)
    monkeypatch.setattr(survival, "_WIDEN_UP_TO", 0)
    model = Hazard(updates=100, shortlisted=1).fit(large)
    result = forecast(folder, model=model, top=800, unfiltered=True, backtest=False)
    every = unlinked(large.present)
    best = every[np.argsort(-model.log_odds(large.present, every)[:, 0])[:800]]
    lost = 800 - result.ranking.pairs.isin(best).sum()
    result.save(tmp_path / "out")
    stated = json.loads((tmp_path / "out" / "run.json").read_text())["summary"]["shortlist"]
    assert stated["scored"] < len(every) / 3
    assert lost > 20
    assert stated["estimated_missed"] == pytest.approx(lost, rel=0.4)
    sentence = f"missed about {result.ranking.share_missed:.0%} of the true top 800"
    assert sentence in result.summary()
    assert sentence in (tmp_path / "out" / "report.html").read_text()
    assert_frame_equal(forecast(tmp_path / "out", top=800, unfiltered=True).table, result.table)
