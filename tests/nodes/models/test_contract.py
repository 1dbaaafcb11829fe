"""What every registered model must do."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import foregraph
from foregraph import ForegraphError, InputError, nodes
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes import MODELS, NodeData
from foregraph.nodes.validation.estimate import skill

# Those of counts and periods take other data, and meet the same contract in test_areal.py.
NAMES = [name for name in MODELS if name not in ("bym2", "space-time")]
QUICK = {"gcn": {"layers": 2, "epochs": 8}, "gmrf": {"likelihood": "conditional"}}
VARIANTS = {name: (name, QUICK.get(name, {})) for name in NAMES} | {
    "sparse auto": ("auto", {"exact": False}),
    "spectral": ("correct-smooth", {"base": "spectral", "eigenvectors": 4, "scaling": "fixed"}),
    "mlp": ("correct-smooth", {"base": "mlp", "epochs": 4, "hidden": 16}),
}


@pytest.fixture(scope="module", autouse=True)
def few_folds_for_networks():
    """Each training run compiles, so networks get two folds here."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("gcn", "correct-smooth"):
            patch.setattr(MODELS[name], "measuring_folds", 2)
        patch.setattr(MODELS["correct-smooth"], "screening_folds", 2)
        yield


def create(variant):
    name, chosen = VARIANTS[variant]
    return MODELS.create(name, **chosen)


@pytest.fixture(scope="module", params=VARIANTS)
def fitted(request, region):
    model = create(request.param)
    return model, nodes.predict(region.nodes, region.edges, target="rate", model=model)


def test_beats_the_mean_and_keeps_known_labels(fitted, region):
    table = fitted[1].table.with_columns(given=region.nodes["rate"], truth=region.truth["rate"])
    assert table["id"].equals(region.nodes["id"])
    known, filled = table.filter(~pl.col("filled")), table.filter("filled")
    for column in ("prediction", "lower", "upper"):
        assert known[column].equals(known["given"])
    assert (filled["lower"] < filled["upper"]).all()
    assert skill(filled["truth"].to_numpy(), filled["prediction"].to_numpy(), classes=False) > 0.1


def test_use_before_fit_is_an_error_and_predict_leaves_its_argument_unfitted(fitted):
    model, result = fitted
    with pytest.raises(ForegraphError, match="not fitted"):
        model.predict(result.inputs.data)


def test_a_refit_on_shuffled_rows_gives_the_same_result(fitted, region):
    model, result = fitted
    edges = region.edges.sample(fraction=1, shuffle=True, seed=1)
    edges = edges.rename({"source": "target", "target": "source"})
    table = region.nodes.sample(fraction=1, shuffle=True, seed=2)
    again = nodes.predict(table, edges, target="rate", model=model).table
    assert again["id"].equals(table["id"])
    assert again.sort("id").equals(result.table)


def test_save_and_load(fitted, region, tmp_path):
    result = fitted[1]
    result.model.save(tmp_path / "model.safetensors")
    loaded = foregraph.load(tmp_path)
    assert loaded.settings == result.model.settings
    again = nodes.predict(region.nodes, region.edges, target="rate", model=loaded)
    assert again.table.equals(result.table)


@pytest.mark.parametrize("labels", [0, 5, 70])
def test_a_saved_model_applies_to_a_new_table_and_graph(fitted, labels):
    model, other = fitted[1].model, nodes.simulated_region(across=22, seed=3)
    known = pl.Series(np.random.default_rng(0).permutation(len(other.nodes)) < labels)
    table = other.nodes.with_columns(rate=pl.when(known).then(other.truth["rate"]))
    if model.settings.get("base") == "spectral":
        with pytest.raises(InputError, match="eigenvectors of one graph"):
            nodes.predict(table, other.edges, target="rate", model=model)
        return
    result = nodes.predict(table, other.edges, target="rate", model=model)
    predicted, truth = (c.filter(~known) for c in (result.table["prediction"], other.truth["rate"]))
    assert np.corrcoef(predicted, truth)[0, 1] > 0.2
    assert (result.scores is None) == (labels < 70)
    assert any("not checked" in note for note in result.notes) == (labels < 70)


def test_fitting_again_forgets_the_first_fit(region):
    data = nodes.read_nodes(region.nodes, region.edges, "rate").data
    other = replace(data, target=-(data.target**2))
    model = nodes.LGCRP().fit(other).fit(data)
    assert np.array_equal(model.predict(data).value, nodes.LGCRP().fit(data).predict(data).value)


@pytest.mark.parametrize("variant", VARIANTS)
def test_classes(variant, region):
    terciles = (region.truth["rate"].rank("ordinal") - 1) * 3 // len(region.truth)
    truth = pl.Series(["low", "middle", "high"]).gather(terciles)
    table = region.nodes.with_columns(rate=pl.when(pl.col("rate").is_not_null()).then(truth))
    if variant == "gmrf":
        with pytest.raises(InputError, match="model of numbers"):
            nodes.predict(table, region.edges, target="rate", classes=True, model="gmrf")
        return
    result = nodes.predict(table, region.edges, target="rate", classes=True, model=create(variant))
    right, filled = result.table["prediction"] == truth, result.table["filled"]
    assert right.filter(~filled).all()
    assert right.filter(filled).mean() > 0.42
    chances = result.table.select("p_low", "p_middle", "p_high").to_numpy()
    assert chances.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(chances.max(axis=1), result.table["probability"])


@pytest.mark.parametrize("name", [name for name in NAMES if name != "gcn"])
def test_islands_and_unlabelled_components_follow_their_features(name, lattice):
    rng, grid = np.random.default_rng(0), lattice(10).tocoo()
    adjacency = symmetric_adjacency(np.r_[grid.row, 100], np.r_[grid.col, 101], 104)
    x = np.r_[rng.normal(size=100), -1, 1, -2, 2]
    y = np.where(np.arange(104) < 100, 100 + 10 * x + rng.normal(size=104), np.nan)
    data = NodeData(adjacency=adjacency, target=y, columns={"x": x})
    estimate = MODELS.create(name).fit(data).predict(data)
    assert estimate.value[100:] == pytest.approx([90, 110, 80, 120], abs=1)
    assert estimate.from_features[100:].all()
    assert np.diff(estimate.interval(), axis=0)[0, 100:] == pytest.approx(3.3, abs=1)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "gcn"])
@settings(max_examples=15)
@given(
    size=st.integers(3, 25),
    degree=st.integers(0, 3),
    features=st.integers(0, 4),
    levels=st.sampled_from([1, 2, 1000]),
    classes=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_small_input_gets_finite_answers(name, size, degree, features, levels, classes, seed):
    rng, classes = np.random.default_rng(seed), classes and name != "gmrf"
    levels = min(levels, 4) if classes else levels
    known = rng.permutation(size) < rng.integers(2, size + 1)
    data = NodeData(
        adjacency=symmetric_adjacency(*rng.integers(0, size, (2, degree * size)), size),
        target=np.where(known, rng.integers(0, levels, size), np.nan),
        classes=list("abcd")[: levels * classes],
        columns={f"x{i}": rng.choice([0, 1, 5.5, np.nan], size) for i in range(features)},
    )
    estimate = MODELS.create(name).fit(data).predict(data)
    assert np.array_equal(estimate.value[known], data.target[known])
    assert np.isfinite(estimate.probabilities if classes else estimate.interval()).all()
