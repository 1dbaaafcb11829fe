"""The one training loop: any loss, any optimiser, early stopping on a validation score."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import jax
import numpy as np
import optax

from foregraph.arrays import Floats
from foregraph.errors import FitError
from foregraph.learn.checkpointing import Checkpoint
from foregraph.learn.compiling import QUICK, Options, jit
from foregraph.run import log

# Parameters and a batch: arrays, in any nesting of tuples, lists and dicts.
P = TypeVar("P")
B = TypeVar("B")
Loss = Callable[[P, B, jax.Array], jax.Array]  # the last argument is a random key
Step = Callable[[P, optax.OptState, B, jax.Array], tuple[P, optax.OptState, jax.Array, jax.Array]]


@dataclass(frozen=True)
class Trained(Generic[P]):
    """The parameters of the best epoch, as NumPy arrays, with each epoch's loss and score."""

    params: P
    best_epoch: int  # 0 when no epoch improved on the starting parameters
    losses: list[float]
    scores: list[float]  # the starting parameters' first


def make_step(
    loss: Loss[P, B], optimiser: optax.GradientTransformation, options: Options = QUICK
) -> Step[P, B]:
    """One compiled update: (parameters, state, batch, key) to (parameters, state, key, loss)."""

    def step(
        params: P, state: optax.OptState, batch: B, key: jax.Array
    ) -> tuple[P, optax.OptState, jax.Array, jax.Array]:
        key, draw = jax.random.split(key)
        value, gradient = jax.value_and_grad(loss)(params, batch, draw)
        updates, state = optimiser.update(gradient, state, params)
        return optax.apply_updates(params, updates), state, key, value

    return jit(step, options)


def train(
    loss: Loss[P, B],
    params: P,
    batches: Callable[[np.random.Generator], Iterable[B]],
    optimiser: optax.GradientTransformation,
    *,
    epochs: int,
    seed: int,
    identity: object = None,
    score: Callable[[P], float] | None = None,
    patience: int | None = None,
    label: str = "Training",
    kept: dict[str, Any] | None = None,
    step: Step[P, B] | None = None,
) -> Trained[P]:
    """Minimise a loss, going on from a checkpoint where there is one.

    Args:
        batches: yields one epoch's batches. Each new shape compiles again, so pad them alike.
        identity: a tuple of the settings and arrays that determine the loss, batches, optimiser
            and score. A checkpoint serves only a run with the same; without it, none is kept.
        score: judges parameters on validation data; higher is better. Without it, the last
            epoch's parameters are returned.
        patience: stop after this many epochs without a better score.
        kept: what `batches` and `score` remember between epochs, as a model's state would. A
            checkpoint holds it, and resuming restores it in place.
        step: `make_step(loss, optimiser)`, made earlier so that several fits compile once.
    """
    checkpoint = Checkpoint(identity and (label, epochs, seed, patience, params, identity))
    step, rng = step or make_step(loss, optimiser), np.random.default_rng(seed)
    # Placed on a device from the start, as their successors will be, or the step compiles twice.
    place = partial(jax.device_put, device=jax.devices()[0])
    params, key = place((params, jax.random.key(seed)))
    state = place(jax.jit(optimiser.init)(params))
    best, best_epoch = params, 0
    losses: list[float] = []
    if saved := checkpoint.read():
        best_epoch, losses, scores = saved["best_epoch"], saved["losses"], saved["scores"]
        params, state, best = place(
            jax.tree.unflatten(jax.tree.structure((params, state, best)), saved["arrays"])
        )
        key = place(jax.random.wrap_key_data(saved["key"]))
        log.warning(f"{label}: resuming after epoch {len(losses)} of {epochs}.")
        # Drawing the earlier batches again puts every random stream where it was.
        for _ in losses:
            deque(batches(rng), maxlen=0)
        if kept is not None:
            kept.update(saved["kept"])
    else:
        scores = [score(params)] if score else []

    def is_finished() -> bool:
        is_stale = patience is not None and len(losses) - best_epoch >= max(patience, 1)
        return is_stale or len(losses) >= epochs

    while not is_finished():
        epoch = len(losses) + 1
        log.info(f"{label}: epoch {epoch} of {epochs}")
        values = []
        for batch in batches(rng):
            params, state, key, value = step(params, state, batch, key)
            values.append(value)
        losses.append(float(np.mean(jax.device_get(values))))
        if not math.isfinite(losses[-1]):
            raise FitError(f"{label} diverged in epoch {epoch}. Try a lower learning rate.")
        if score:
            scores.append(score(params))
        if not score or scores[-1] > scores[best_epoch]:
            best, best_epoch = params, epoch
        progress = {"best_epoch": best_epoch, "losses": losses, "scores": scores, "kept": kept}
        arrays = jax.tree.leaves((params, state, best))
        progress |= {"arrays": arrays, "key": jax.random.key_data(key)}
        checkpoint.offer(progress, is_finished())
    return Trained(jax.tree.map(partial(np.array, copy=True), best), best_epoch, losses, scores)


def in_fixed_chunks(function: Callable[..., jax.Array], *arrays: Any, rows: int = 16_384) -> Floats:
    """Apply a compiled, row-wise function to arrays of any length.

    Every call has one shape, so it compiles once and gives a row the same sums in any company.
    """
    size, results = len(arrays[0]), []
    for start in range(0, max(size, 1), rows):
        chunks = [array[start : start + rows] for array in arrays]
        if short := rows - len(chunks[0]):
            chunks = [np.pad(chunk, [(0, short)] + [(0, 0)] * (chunk.ndim - 1)) for chunk in chunks]
        results.append(function(*chunks))
    return np.concatenate(results)[:size]
