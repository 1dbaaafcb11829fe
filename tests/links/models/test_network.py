import jax
import numpy as np
import optax
import pytest

from foregraph.errors import FitError
from foregraph.links.models.hazard import network
from foregraph.links.models.hazard.features.columns import OfEnd
from foregraph.links.models.hazard.scaling import Scaling


def start_and_batch(hidden):
    rng = np.random.default_rng(0)
    params = network.initial(rng, [5, *hidden], 2, np.zeros(network.OUTCOMES, np.float32))
    params = jax.tree.map(lambda a: a + rng.normal(0, 0.3, a.shape), params)
    labels = rng.integers([2, 4, 3, network.OUTCOMES], size=(40, 4)).astype(float)
    return params, (rng.standard_normal((40, 5)), labels)


def odds_by_the_formula(params, member, x):
    own, h = jax.tree.map(lambda array: array[member], params), x
    for layer in own["network"][:-1]:
        h = np.maximum(h @ layer["weight"] + layer["bias"], 0)
    outputs = h @ own["network"][-1]["weight"] + own["network"][-1]["bias"]
    first = outputs[:, :1] + x @ own["linear"]
    return np.c_[first, first * own["fading"] + outputs[:, 1:]]


@pytest.mark.parametrize("hidden", [(), (4,), (4, 6)])
def test_odds_match_the_formula_and_the_gradient_matches_finite_differences(hidden):
    params, (x, labels) = start_and_batch(hidden)
    odds = [odds_by_the_formula(params, member, x) for member in (0, 1)]
    np.testing.assert_allclose(network.log_odds(params, x), np.mean(odds, axis=0))
    linked, offset, period, outcome = labels.astype(int).T

    def loss(of):
        odds = [odds_by_the_formula(of, member, x)[np.arange(40), period] for member in (0, 1)]
        logits = odds + of["levels"][:, outcome] + offset
        return np.mean(np.logaddexp(0, logits) - linked * logits)

    found = network.gradient(params, (x, labels))
    for array, slope in zip(jax.tree.leaves(params), jax.tree.leaves(found), strict=True):
        nudge, before = 1e-7 * np.random.default_rng(1).standard_normal(array.shape), loss(params)
        array += nudge
        assert loss(params) - before == pytest.approx((slope * nudge).sum(), rel=1e-3)


def test_the_fit_is_adamw_with_a_cosine_schedule():
    params, batch = start_and_batch((4,))
    found = network.fit(params, [batch] * 16, 16, 0.05, 0.6)
    optimiser = optax.adamw(
        optax.warmup_cosine_decay_schedule(0, 0.05, 2, 16),
        weight_decay=0.6,
        mask={name: name == "network" for name in params},
    )
    state, update = jax.jit(optimiser.init)(params), jax.jit(optimiser.update)
    for _ in range(16):
        steps, state = update(network.gradient(params, batch), state, params)
        params = jax.tree.map(np.add, params, steps)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(params), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    with pytest.raises(FitError, match="diverged"):
        network.fit(found, [batch] * 16, 16, 1e200, 0.6)


def test_scaling_is_a_standardised_inverse_hyperbolic_sine():
    values = np.array([-1e6, -3, -1e-3, 0, 1e-3, 0.5, 40, 1e30], np.float32)
    scaling = Scaling(["x"], np.array([2, 1, 4], np.float32).reshape(3, 1, 1))
    expected = np.clip((np.arcsinh(values / 2) - 1) / 4, -8, 8)
    np.testing.assert_allclose(scaling({"x": values})[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("pairs", [3, 4100])
def test_a_feature_of_one_end_is_scaled_as_if_it_were_written_out(pairs):
    rng = np.random.default_rng(0)
    (u, v), (a, b) = rng.integers(9, size=(2, pairs)), rng.random((2, 9), np.float32)
    screen = rng.random(pairs, np.float32)
    compact = {"a": OfEnd(a, u), "screen": screen, "b": OfEnd(b, v), "c": OfEnd(b, u)}
    scaling = Scaling.of(compact, np.ones(pairs))
    unit, mean, spread = scaling.scales[:, :, 0]
    expected = (np.arcsinh(np.c_[a[u], screen, b[v], b[u]] / unit) - mean) / spread
    np.testing.assert_allclose(scaling(compact), expected.clip(-8, 8), atol=1e-4)
