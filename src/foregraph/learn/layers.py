"""Dense layers, as plain functions of plain parameters."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arrays import Floats

# Parameters start, and are stored, as NumPy arrays. In training they are JAX's.
Array = Floats | jax.Array


class Dense(TypedDict):
    weight: Array  # (inputs, outputs)
    bias: Array


Mlp = list[Dense]


def glorot(rng: np.random.Generator, inputs: int, outputs: int) -> Floats:
    """Uniform weights that keep a signal's variance level (Glorot and Bengio 2010)."""
    bound = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-bound, bound, (inputs, outputs)).astype(np.float32)


def init_dense(rng: np.random.Generator, inputs: int, outputs: int) -> Dense:
    return {"weight": glorot(rng, inputs, outputs), "bias": np.zeros(outputs, np.float32)}


def dense(params: Dense, x: jax.Array) -> jax.Array:
    return jnp.dot(x, params["weight"]) + jnp.asarray(params["bias"])


def init_mlp(rng: np.random.Generator, sizes: Sequence[int]) -> Mlp:
    """Dense layers from sizes[0] inputs to sizes[-1] outputs."""
    return [init_dense(rng, inputs, outputs) for inputs, outputs in pairwise(sizes)]


def mlp(
    params: Mlp, x: jax.Array, activation: Callable[[jax.Array], jax.Array] = jax.nn.relu
) -> jax.Array:
    """Dense layers with the activation between them and none after the last."""
    for layer in params[:-1]:
        x = activation(dense(layer, x))
    return dense(params[-1], x)


def dropout(x: jax.Array, rate: float, key: jax.Array | None) -> jax.Array:
    """Inverted dropout; with no key, as at prediction time, the identity."""
    if key is None or rate == 0:
        return x
    return jnp.where(jax.random.bernoulli(key, 1 - rate, x.shape), x / (1 - rate), 0)
