"""The contract that every registered model keeps, and what is particular to each family."""

from dataclasses import replace

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foregraph
from foregraph import ForegraphError, InputError, links
from foregraph.learn import checkpointing
from foregraph.learn.metrics import roc_auc
from foregraph.learn.training import Trained
from foregraph.links.data.history import read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.data.whole_graph import WholeGraph
from foregraph.links.models.neural import joint_loss
from foregraph.links.ranking.candidates import Candidates
from foregraph.run import log

QUICK = {
    "updates": 100,
    "total_updates": 1,
    "epochs": 5,
    "samples": 12_000,
    "walks": 2,
    "spacing": "3m",
}


def quick(name):
    defaults = links.MODELS[name]().settings
    return links.MODELS.create(name, **{key: QUICK[key] for key in QUICK if key in defaults})


def listed(corpus, model, **options):
    options = {"top": 100_000, "keep_generic": True, "backtest": False} | options
    return links.forecast(corpus, model=model, as_of=2022, **options).table


@pytest.mark.parametrize("name", list(links.MODELS))
def test_contract(name, literature, first_links, tmp_path):
    with pytest.raises(ForegraphError, match="not fitted"):
        quick(name).save(tmp_path / "model")
    model = quick(name).fit(literature, as_of=2022)
    table = listed(literature, model)

    # It learns, and its probabilities are those of all unlinked pairs, not of a balanced sample.
    linked = np.array(
        [frozenset(pair) in first_links for pair in table.select("source", "target").rows()]
    )
    p = table.select("p_1y", "p_2y", "p_3y").to_numpy()
    assert roc_auc(linked, p[:, 0]) > 0.55
    assert p[:, 0].sum() == pytest.approx(linked.sum(), rel=0.25)
    assert (np.diff(p, axis=1, prepend=0, append=1) >= 0).all()

    model.save(tmp_path / "model")
    assert_frame_equal(
        listed(literature, foregraph.load(tmp_path / "model")), table, check_exact=True
    )

    # A shorter list is the head of a longer one, and a pair scores alike either way round.
    assert listed(literature, model, top=50)["p_1y"].equals(table["p_1y"].head(50))
    pairs = table.head(50).select(source="target", target="source")
    turned = links.forecast(literature, model=model, as_of=2022, pairs=pairs, backtest=False)
    assert turned.table["p_1y"].equals(table["p_1y"].head(50))

    # Its forecast can be saved, and asked again.
    assert links.explain(turned.save(tmp_path / "out"), *pairs.row(0)).evidence in turned.evidence

    # Neither the order of the rows nor the absence of the future changes a refit.
    past = replace(literature, papers=literature.papers.filter(pl.col("date") < "2023"))
    shuffled = {
        key: rows.sample(fraction=1, shuffle=True, seed=0) for key, rows in past.tables.items()
    }
    assert_frame_equal(listed(replace(past, **shuffled), quick(name)), table, check_exact=True)


def test_a_network_without_text_leaves_nothing_for_the_cache(literature):
    history = read_history(literature)
    WholeGraph.of(history, None, True, 2, False, history.origin)
    assert not history.memo.of_days({None, history.origin})


def test_an_interrupted_fit_resumes_to_the_same_model(literature, tmp_path, monkeypatch, caplog):
    def interrupt(message):
        if "epoch 3" in message:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpointing, "SECONDS_BETWEEN", 0)
    with monkeypatch.context() as patch:
        patch.setattr(log, "info", interrupt)
        with pytest.raises(KeyboardInterrupt), foregraph.checkpoints(tmp_path):
            quick("gcn").fit(literature, as_of=2022)
    with foregraph.checkpoints(tmp_path):
        resumed = quick("gcn").fit(literature, as_of=2022)
    assert "resuming after epoch 2" in caplog.text
    np.testing.assert_equal(resumed.state, quick("gcn").fit(literature, as_of=2022).state)


@pytest.mark.parametrize(
    ("settings", "used"),
    [({}, 1024), ({"total_updates": 10**6}, 128), ({"batch": 7}, 7)],
)
def test_a_network_trains_once_in_batches_that_spend_its_budget(
    settings, used, literature, monkeypatch
):
    runs = []

    def train(self, study, beta, batch):
        runs.append((batch, len(study.training)))
        return Trained({}, 1, [], [0.55])

    monkeypatch.setattr(links.Gcn, "_train", train)
    history = read_history(literature)
    for model in links.Gcn(**settings), links.Gcn(total_updates=400):
        model.features = "structure"
        model._learn_scores(history)
    (first, _), (batch, examples) = runs
    assert first == used
    assert 10 * examples / batch == pytest.approx(400, rel=0.01)


def test_settings_are_checked_by_name_and_kind():
    assert links.MODELS.create("mtl-rgcn", beta=0.3, leads=["1y"]).settings["leads"] == ("1y",)
    for name, settings in [("gcn", {"beta": 0.5}), ("hazard", {"updates": "many"}), ("best", {})]:
        with pytest.raises(InputError, match="must be"):
            links.MODELS.create(name, **settings)


@pytest.mark.parametrize(
    ("model", "reference"),
    [
        (
            links.CommonNeighbours,
            lambda g, ps: [(u, v, len(nx.common_neighbors(g, u, v))) for u, v in ps],
        ),
        (links.Jaccard, nx.jaccard_coefficient),
        (links.PreferentialAttachment, nx.preferential_attachment),
        (links.AdamicAdar, nx.adamic_adar_index),
        (links.ResourceAllocation, nx.resource_allocation_index),
    ],
)
def test_heuristics_agree_with_networkx(model, reference, literature):
    snapshot = read_history(literature, as_of=2017).present
    graph = nx.from_scipy_sparse_array(snapshot.adjacency)
    ends = list(nx.non_edges(graph))
    expected = np.array([value for *_, value in reference(graph, ends)])
    np.testing.assert_allclose(
        model().values(snapshot, Pairs.of(*np.array(ends).T)), expected, rtol=1e-4
    )
    best = model().shortlist(snapshot, Candidates.among(snapshot.adjacency), 20).pairs
    np.testing.assert_allclose(model().values(snapshot, best), -np.sort(-expected)[:20], rtol=1e-4)


def test_the_joint_loss_is_equation_4():
    outputs, link, lead = (
        np.array([[0.4, 9, 0.1, 0.7, -1.0]]),
        1 / (1 + np.exp(-0.4)),
        np.exp([0.1, 0.7, -1.0]),
    )
    labels = np.array([1.0]), np.array([1]), np.array([2.0]), np.array([True])
    expected = -(0.6 * np.log(link) + 0.4 * np.log(lead[1] / lead.sum()))
    assert joint_loss(outputs.astype("f"), labels, 0.6, "classes") == pytest.approx(
        expected, rel=1e-5
    )


def trending_edges(concepts=600, years=10):
    """Each concept is active in a few successive years, in which it links to other active ones.

    Its degree so far cannot tell a concept that is still active from one that has stopped.
    """
    rng = np.random.default_rng(0)
    fame, active, rows = rng.lognormal(0, 0.5, concepts), rng.random(concepts) < 0.3, []
    for year in range(2010, 2010 + years):
        weights = fame * (active + 0.02) if year > 2010 else fame
        rows += [
            (u, v, year) for u, v in rng.choice(concepts, (1500, 2), p=weights / weights.sum())
        ]
        active ^= rng.random(concepts) < np.where(active, 0.23, 0.1)
    return pl.DataFrame(rows, ["source", "target", "time"], orient="row")


def test_recurrence_sees_a_trend_that_one_snapshot_cannot():
    settings = {"leads": "1y", "samples": 8000, "epochs": 6}
    table = links.compare(trending_edges(), models=["mtl-rgcn", "mtl-gcn"], settings=settings).table
    assert table["auc_low"][0] > table["auc_high"][1]


def test_hazard_learns_known_probabilities():
    """Pairs link at a constant rate in proportion to the product of two hidden weights."""
    rng = np.random.default_rng(0)
    weight, (u, v) = rng.lognormal(0, 0.8, 400), np.tril_indices(400, -1)
    rate = 0.01 * weight[u] * weight[v]
    year = 2010 + np.floor(rng.exponential(1 / rate))
    edges = pl.DataFrame({"source": u, "target": v, "time": year}).filter(pl.col("time") < 2020)
    table = links.forecast(
        edges, horizons=["1y", "3y", "5y"], top=3000, backtest=False, keep_generic=True
    ).table
    true_rate = 0.01 * weight[table["source"].cast(int)] * weight[table["target"].cast(int)]
    for years in (1, 3, 5):
        truth = 1 - np.exp(-years * true_rate)
        assert table[f"p_{years}y"].sum() == pytest.approx(truth.sum(), rel=0.15)
        assert np.corrcoef(table[f"p_{years}y"], truth)[0, 1] > 0.8
