"""A network's weights as one vector, with a prior and a learning rate for each element.

One vector compiles several times faster than many arrays with their own penalties and updates.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from foregraph.arrays import Floats
from foregraph.learn.layers import Array, Dense, Mlp

_WARM_UP = 20  # updates


@dataclass(frozen=True)
class Block:
    """Starting weights, and their prior: exp(-precision · w² / 2) · (1 + |w| / scale)^-sparsity.

    The second factor holds at zero what is within noise of it, and barely shrinks the rest. Each
    setting is a number, or an array that broadcasts to the weights.
    """

    start: Floats
    precision: Any = 0.0
    sparsity: Any = 0.0
    scale: Any = 1.0
    multiplier: Any = 1.0  # of the learning rate


Blocks = Mapping[str, "Block | Blocks | Sequence[Blocks]"]
Weights = Mapping[str, "Array | Dense | Mlp | Weights"]


def blocks(weights: Weights, **settings: float) -> dict[str, Block | Blocks]:
    """A tree of arrays as blocks with the same settings."""
    return dict(jax.tree.map(lambda start: Block(start, **settings), weights))


@dataclass(frozen=True)
class Layout:
    """Where each block of a tree lies when they are laid end to end."""

    structure: Any
    shapes: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, tree: Blocks) -> Self:
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple(block.start.shape for block in leaves))

    def unpack(self, vector: Array) -> Weights:
        split: Any = np.split if isinstance(vector, np.ndarray) else jnp.split
        parts = split(vector, np.cumsum([math.prod(shape) for shape in self.shapes])[:-1])
        shaped = (part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True))
        return dict(self.structure.unflatten(shaped))


def pack(tree: Blocks, setting: str) -> Floats:
    """One setting of a tree of blocks, for every weight."""
    parts = [np.broadcast_to(getattr(b, setting), b.start.shape) for b in jax.tree.leaves(tree)]
    return np.concatenate([part.ravel() for part in parts], dtype=np.float32)


def pack_prior(tree: Blocks) -> dict[str, Floats]:
    return {name: pack(tree, name) for name in ("precision", "sparsity", "scale")}


def penalty(vector: Array, prior: Mapping[str, jax.Array]) -> jax.Array:
    """Minus the log of the prior."""
    sparse = prior["sparsity"] * jnp.log1p(jnp.abs(vector) / prior["scale"])
    return jnp.sum(prior["precision"] * vector**2 / 2 + sparse)


@optax.inject_hyperparams  # type: ignore[untyped-decorator]
def optimiser(rates: jax.Array, updates: jax.Array) -> optax.GradientTransformation:
    """Adam with a cosine decay. Its numbers are arguments, so compiled code serves other data."""

    def schedule(update: jax.Array) -> jax.Array:
        warmth = jnp.minimum((update + 1) / _WARM_UP, 1)
        return rates * warmth * (1 + jnp.cos(jnp.pi * update / updates)) / 2

    return optax.chain(optax.clip_by_global_norm(5.0), optax.adam(schedule, b2=0.99))
