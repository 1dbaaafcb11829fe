"""An ensemble of small networks, each with a linear term, and its loss."""

from functools import lru_cache
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np
import optax

from foregraph.arrays import Floats
from foregraph.learn.layers import Array, Mlp, init_mlp, mlp
from foregraph.learn.training import Step, make_step
from foregraph.links.data.history import TRAINING_STEPS

OUTCOMES = TRAINING_STEPS * (TRAINING_STEPS + 1) // 2
# The features, and the labels that `loss` unpacks.
Batch = tuple[Floats, Floats]


class Params(TypedDict):
    """In an ensemble, every array has a first axis over the members."""

    network: Mlp
    linear: Array  # (features, 1)
    fading: Array  # how much of the first step's odds each later step keeps
    levels: Array  # an intercept for each outcome


def initial(rng: np.random.Generator, sizes: list[int], members: int, levels: Floats) -> Params:
    """`sizes` are the number of features and the hidden layers' widths."""

    def member() -> Params:
        network = init_mlp(rng, [*sizes, TRAINING_STEPS])
        network[-1]["weight"] *= 0.1
        return {
            "network": network,
            "linear": np.zeros((sizes[0], 1), np.float32),
            "fading": np.ones(TRAINING_STEPS - 1, np.float32),
            "levels": levels,
        }

    stacked: Params = jax.tree.map(
        lambda *each: np.stack(each), *(member() for _ in range(members))
    )
    return stacked


def _member_odds(params: Params, x: jax.Array) -> jax.Array:
    """Later steps are the first step's odds plus a correction, which weight decay keeps small."""
    outputs = mlp(params["network"], x)
    first = outputs[:, :1] + x @ params["linear"]
    return jnp.concatenate([first, first * params["fading"] + outputs[:, 1:]], axis=1)


@jax.jit
def log_odds(params: Params, x: jax.Array) -> jax.Array:
    """(pairs, steps): the mean over the members. A file of version 0.2.0 holds one network."""
    if params["fading"].ndim == 1:
        return _member_odds(params, x)
    return jax.vmap(_member_odds, (0, None))(params, x).mean(axis=0)


def loss(params: Params, batch: Batch, key: jax.Array) -> jax.Array:
    x, (linked, offset, period, outcome) = jnp.asarray(batch[0]), batch[1].T

    def of_member(own: Params) -> jax.Array:
        odds = (_member_odds(own, x) * (period[:, None] == np.arange(TRAINING_STEPS))).sum(axis=1)
        level = (outcome[:, None] == np.arange(OUTCOMES)) @ own["levels"]
        return jnp.mean(optax.sigmoid_binary_cross_entropy(odds + level + offset, linked))

    return jax.vmap(of_member)(params).mean()


@lru_cache(4)
def updater(
    rate: float, updates: int, decay: float
) -> tuple[optax.GradientTransformation, Step[Params, Batch]]:
    """Kept, so that the fit and its backtest compile once."""
    optimiser = optax.adamw(
        optax.warmup_cosine_decay_schedule(0, rate, updates // 8, updates),
        weight_decay=decay,
        mask=lambda params: {name: name == "network" for name in params},
    )
    return optimiser, make_step(loss, optimiser)
