"""What the default makes of the nodes' coordinates."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern

from foregraph import nodes
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes.data.problem import Problem
from foregraph.nodes.models.auto import gaussian_process as gp


@pytest.fixture(scope="module")
def surface():
    """A smooth surface, on a ring that says nothing of where its nodes lie; and the truth."""
    rng = np.random.default_rng(0)
    points, ring = rng.uniform(0, 5000, (70, 2)), np.arange(70)
    truth = np.sin(points[:, 0] / 900) + np.cos(points[:, 1] / 1200)
    data = nodes.NodeData(
        adjacency=symmetric_adjacency(ring, (ring + 1) % 70, 70),
        target=np.where(ring < 50, truth + rng.normal(0, 0.1, 70), np.nan),
        coordinates=points,
    )
    return data, truth


def test_the_process_matches_dense_kriging(surface):
    data, none = surface[0], np.zeros((70, 0))
    problem = Problem(nodes.Graph(data.adjacency), none, data.target, coordinates=data.coordinates)
    weights = {"distance 0.5": 2.0, "noise": 0.1, "noise by degree": 0, "noise by features": 0}
    fitted, y = {"weights": weights, "relevance": np.zeros(0)}, data.target[:50, None]
    found = gp.Posterior(gp.Kernels(problem, none, none, 0), fitted, y).mean
    radius = np.sqrt(data.coordinates.var(axis=0).sum())
    cross = 1 + 2 * Matern(0.5 * radius, nu=1.5)(data.coordinates, data.coordinates[:50])
    expected = cross @ np.linalg.solve(cross[:50] + 0.1 * np.eye(50), y)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_coordinates_inform_the_default_which_can_then_do_without(surface):
    data, truth = surface
    points = data.coordinates.copy()
    points[0] = np.nan
    data = replace(data, coordinates=points)
    model = nodes.Auto().fit(data, intervals=False)

    def error(given):
        return np.mean((model.predict(given).value - truth)[50:] ** 2) / truth.var()

    assert error(data) < 0.1
    assert 0.5 < error(replace(data, coordinates=None)) < 2


def test_a_model_fitted_without_coordinates_ignores_them(surface):
    bare = replace(surface[0], coordinates=None)
    model = nodes.Auto().fit(bare, intervals=False)
    np.testing.assert_array_equal(model.predict(surface[0]).value, model.predict(bare).value)
