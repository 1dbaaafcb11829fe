"""The Chebyshev graph convolution and the LSTM built on it (Kim and Ning 2021, equations 1, 2).

With the largest eigenvalue taken as 2, the scaled Laplacian is -S, where S = D^-1/2 A D^-1/2.
"""

from collections.abc import Sequence
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arrays import Floats
from foregraph.graph.product import SymmetricOperator, multiply
from foregraph.learn.layers import Array, Dense, dense, glorot


class GraphLstm(TypedDict):
    """The four gates' weights lie side by side: input, forget, candidate, output."""

    input: Dense
    hidden: Array  # (order * hidden, 4 * hidden)
    peephole: Array  # (3, hidden)


def chebyshev_basis(adjacency: SymmetricOperator, x: jax.Array, order: int) -> jax.Array:
    """T0 x, ..., T(order-1) x side by side: (nodes, features) to (nodes, order * features)."""
    return jnp.hstack(_chebyshev_terms(adjacency, x, order))


def _chebyshev_terms(adjacency: SymmetricOperator, x: jax.Array, order: int) -> list[jax.Array]:
    terms = [x]
    if order > 1:
        terms.append(-multiply(adjacency, x))
    while len(terms) < order:
        terms.append(-2 * multiply(adjacency, terms[-1]) - terms[-2])
    return terms


def init_chebyshev(rng: np.random.Generator, inputs: int, outputs: int, order: int) -> Dense:
    """A Chebyshev convolution is `dense` applied to `chebyshev_basis`; these are its weights."""
    weight = np.concatenate([glorot(rng, inputs, outputs) for _ in range(order)])
    return {"weight": weight, "bias": np.zeros(outputs, np.float32)}


def init_graph_lstm(rng: np.random.Generator, inputs: int, hidden: int, order: int) -> GraphLstm:
    def gates(width: int) -> Floats:
        return np.hstack([init_chebyshev(rng, width, hidden, order)["weight"] for _ in range(4)])

    return {
        "input": {"weight": gates(inputs), "bias": np.zeros(4 * hidden, np.float32)},
        "hidden": gates(hidden),
        "peephole": glorot(rng, 3, hidden),
    }


def graph_lstm(
    params: GraphLstm, snapshots: Sequence[tuple[SymmetricOperator, jax.Array]], nodes: jax.Array
) -> jax.Array:
    """The last hidden state of some nodes, from each snapshot's adjacency and feature basis.

    The features' Chebyshev basis has no parameters, so callers compute it once. One basis of the
    hidden state serves all four gates, the zero initial state needs no basis and no forget gate,
    and the last step's gates are computed only for the nodes asked for.
    """
    width = params["peephole"].shape[1]
    order = params["hidden"].shape[0] // width
    peep_input, peep_forget, peep_output = params["peephole"]
    last = len(snapshots) - 1

    def rows(position: int) -> jax.Array | slice:
        return nodes if position == last else slice(None)

    def without_forgetting(gates: Array) -> jax.Array:
        return jnp.concatenate([gates[..., :width], gates[..., 2 * width :]], axis=-1)

    first = dense(jax.tree.map(without_forgetting, params["input"]), snapshots[0][1][rows(0)])
    admit, candidate, output = jnp.split(first, 3, axis=1)
    cell = jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    hidden = jax.nn.sigmoid(output + peep_output * cell) * jnp.tanh(cell)
    for position, (adjacency, basis) in enumerate(snapshots[1:], 1):
        own = rows(position)
        around = jnp.hstack([term[own] for term in _chebyshev_terms(adjacency, hidden, order)])
        gates, cell = dense(params["input"], basis[own]) + around @ params["hidden"], cell[own]
        admit, forget, candidate, output = jnp.split(gates, 4, axis=1)
        kept = jax.nn.sigmoid(forget + peep_forget * cell) * cell
        cell = kept + jax.nn.sigmoid(admit + peep_input * cell) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(output + peep_output * cell) * jnp.tanh(cell)
    return hidden
