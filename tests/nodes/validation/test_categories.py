"""Gaps in a category that no label has."""

import numpy as np
import pytest

import foregraph
from foregraph.nodes import LGCRP, Auto, NodeData


def clinics(lattice, seed, effect):
    """Twelve clinics serve scattered nodes. Four report nothing, and the rest have a few gaps."""
    rng = np.random.default_rng(seed)
    clinic, x = rng.integers(0, 12, 400), rng.normal(size=400)
    y = x + effect * rng.normal(size=12)[clinic] + rng.normal(0, 0.3, 400)
    columns = {"x": x, "clinic": clinic.astype(str)}
    data = NodeData(adjacency=lattice(20), target=y, columns=columns)
    return data.hiding((clinic < 4) | (rng.random(400) < 0.1)), y, clinic < 4


def test_they_are_covered_although_their_effect_is_unknown(lattice):
    covered = []
    for seed in range(10):
        data, y, silent = clinics(lattice, seed, effect=1)
        estimate = LGCRP(alpha=0.5).fit(data).predict(data)
        assert np.array_equal(estimate.widened, silent)
        lower, upper = estimate.interval()
        covered.append(((lower <= y) & (y <= upper))[silent].mean())
    assert 0.85 < np.mean(covered) < 0.99


@pytest.mark.parametrize(("effect", "least", "most"), [(0, 0.9, 1.25), (1, 2.5, 10)])
def test_intervals_widen_only_if_the_category_matters(lattice, tmp_path, effect, least, most):
    data, _, silent = clinics(lattice, 0, effect)
    Auto().fit(data).save(tmp_path / "model.safetensors")
    width = np.diff(foregraph.load(tmp_path).predict(data).interval(), axis=0)[0]
    assert least < width[silent].mean() / width[~silent & ~data.known].mean() < most


def test_their_classes_are_not_given_with_false_confidence(lattice):
    excess = []
    for seed in range(5):
        data, y, silent = clinics(lattice, seed, effect=2)
        target = np.where(data.known, y > 0, np.nan)
        data = NodeData(adjacency=data.adjacency, target=target, classes="ab", columns=data.columns)
        estimate = LGCRP(alpha=0.5).fit(data).predict(data)
        excess.append((estimate.probabilities.max(axis=1) - (estimate.value == (y > 0)))[silent])
    assert np.concatenate(excess).mean() < 0.06
