"""The two neural models of node values: a perceptron on each node's features, and a GCN."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import softmax

from foregraph.arrays import Bools, Floats, Ints
from foregraph.graph.product import SymmetricOperator, as_operator
from foregraph.learn.graph_layers import chebyshev_basis, init_chebyshev
from foregraph.learn.layers import Mlp, dense, dropout, init_mlp, mlp
from foregraph.learn.training import make_step, train
from foregraph.nodes.data.problem import Problem

_ORDER = 2  # each graph layer sees a node and its neighbours
_STEPS_AN_EPOCH = 10
_BATCH = 512
_ROWS_AT_ONCE = 200_000

_GraphInputs = tuple[SymmetricOperator, jax.Array]


def _row_losses(outputs: jax.Array, labels: jax.Array, classes: bool) -> jax.Array:
    if classes:
        return -(jax.nn.log_softmax(outputs) * labels).sum(axis=1)
    return ((outputs - labels) ** 2).sum(axis=1)


def _as_prediction(problem: Problem, outputs: Floats) -> Floats:
    outputs = outputs.astype(problem.features.dtype)
    return softmax(outputs, axis=1) if problem.classes else outputs


def _split(problem: Problem, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Labelled nodes to train on, and others that say when to stop."""
    rows = rng.permutation(np.flatnonzero(problem.known))
    validation = max(1, min(len(rows) // 7, 10_000))
    return rows[validation:] if len(rows) > 1 else rows, rows[:validation]


def _scorer(
    problem: Problem, rows: Ints, outputs: Callable[[Mlp], Floats]
) -> Callable[[Mlp], float]:
    labels = problem.as_labels(problem.values[rows])
    return lambda params: -float(np.mean((_as_prediction(problem, outputs(params)) - labels) ** 2))


def _identity(problem: Problem) -> tuple[Floats, Bools, Floats]:
    """What tells one fold's checkpoint from another's."""
    return problem.features, problem.known, problem.labels


@lru_cache(maxsize=8)
def _training(
    loss: Callable[..., jax.Array], learning_rate: float, **settings: float
) -> dict[str, Any]:
    """The arguments of `train` that all folds and splits share, so that they compile once."""
    bound = partial(loss, **settings)
    optimiser = optax.chain(optax.add_decayed_weights(5e-4), optax.adam(learning_rate))
    return {"loss": bound, "optimiser": optimiser, "step": make_step(bound, optimiser)}


def _perceptron_loss(
    params: Mlp, batch: tuple[jax.Array, jax.Array], key: jax.Array, classes: bool
) -> jax.Array:
    return _row_losses(mlp(params, batch[0]), batch[1], classes).mean()


_perceptron = jax.jit(mlp)


def fit_perceptron(problem: Problem, hidden: int, epochs: int, seed: int) -> Mlp:
    """Two hidden layers, trained on batches of labelled nodes."""
    rng, features = np.random.default_rng(seed), problem.features
    rows, validation = _split(problem, rng)
    steps = int(np.clip(len(rows) // _BATCH, _STEPS_AN_EPOCH, 100))

    def batches(rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        for batch in rng.choice(rows, (steps, _BATCH)):
            yield features[batch], problem.as_labels(problem.values[batch])

    sizes = [features.shape[1], hidden, hidden, max(problem.classes, 1)]
    score = _scorer(problem, validation, lambda p: np.asarray(_perceptron(p, features[validation])))
    trained: Mlp = train(
        **_training(_perceptron_loss, 3e-3, classes=bool(problem.classes)),
        params=init_mlp(rng, sizes),
        batches=batches,
        epochs=epochs,
        seed=seed,
        identity=_identity(problem),
        score=score,
        patience=5,
        label="MLP",
    ).params
    return trained


def predict_perceptron(problem: Problem, params: Mlp) -> Floats:
    parts = np.split(problem.features, range(_ROWS_AT_ONCE, problem.graph.size, _ROWS_AT_ONCE))
    return np.vstack([_as_prediction(problem, np.asarray(_perceptron(params, x))) for x in parts])


@partial(jax.jit, static_argnames="rate")
def _gcn(
    params: Mlp, inputs: _GraphInputs, rate: float = 0.0, key: jax.Array | None = None
) -> jax.Array:
    """Graph layers, then a linear one. The first layer's basis has no parameters, so is given."""
    adjacency, x = inputs
    for depth, layer in enumerate(params[:-1]):
        basis = chebyshev_basis(adjacency, x, _ORDER) if depth else x
        draw = None if key is None else jax.random.fold_in(key, depth)
        x = dropout(jax.nn.relu(dense(layer, basis)), rate, draw)
    return dense(params[-1], x)


def _gcn_loss(
    params: Mlp,
    batch: tuple[_GraphInputs, jax.Array, jax.Array],
    key: jax.Array,
    rate: float,
    classes: bool,
) -> jax.Array:
    inputs, labels, weights = batch
    return jnp.dot(weights, _row_losses(_gcn(params, inputs, rate, key), labels, classes))


def _gcn_inputs(problem: Problem) -> _GraphInputs:
    def compute() -> _GraphInputs:
        adjacency = as_operator(problem.graph.normalised)
        features = jnp.asarray(problem.features, jnp.float32)
        return adjacency, chebyshev_basis(adjacency, features, _ORDER)

    return problem.derived("gcn inputs", None, compute)


def fit_gcn(
    problem: Problem,
    *,
    layers: int,
    hidden: int,
    rate: float,
    learning_rate: float,
    epochs: int,
    seed: int,
) -> Mlp:
    """Trained on the whole graph at each step, with dropout at `rate`."""
    rng, inputs = np.random.default_rng(seed), _gcn_inputs(problem)
    rows, validation = _split(problem, rng)
    # Weights on all nodes, not a list of rows, let every fold share one compilation.
    weights = np.bincount(rows, minlength=problem.graph.size) / len(rows)
    labels = problem.on_known(problem.labels)
    batch = inputs, jnp.asarray(labels, jnp.float32), jnp.asarray(weights, jnp.float32)

    widths = [problem.features.shape[1], *[hidden] * layers]
    start = [init_chebyshev(rng, *pair, _ORDER) for pair in pairwise(widths)]
    start += init_mlp(rng, [hidden, labels.shape[1]])
    trained: Mlp = train(
        **_training(_gcn_loss, learning_rate, rate=rate, classes=bool(problem.classes)),
        params=start,
        batches=lambda _: [batch] * _STEPS_AN_EPOCH,
        epochs=epochs,
        seed=seed,
        identity=(*_identity(problem), problem.graph.adjacency, rate, learning_rate),
        score=_scorer(
            problem, validation, lambda params: np.asarray(_gcn(params, inputs))[validation]
        ),
        patience=5,
        label="GCN",
    ).params
    return trained


def predict_gcn(problem: Problem, params: Mlp) -> Floats:
    return _as_prediction(problem, np.asarray(_gcn(params, _gcn_inputs(problem))))
