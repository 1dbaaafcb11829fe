"""Truncated backpropagation through time (Williams and Peng 1990).

All sequences are laid end to end, and a batch reads on from several evenly spaced places, its
lanes. Each lane's memory passes from batch to batch, outside the gradient.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from foregraph.arrays import Bools, Floats, Ints
from foregraph.events.data.histories import ranks
from foregraph.events.data.steps import Step, Steps
from foregraph.events.models.neural.network import Net, Network, Outcome, State, in_units, scan
from foregraph.events.models.neural.weights import Layout, optimiser, penalty
from foregraph.learn.compiling import QUICK, QUICKEST
from foregraph.learn.layers import Array
from foregraph.learn.training import Loss, make_step

WINDOW = 32  # steps through which gradients flow
# The constants, the prior and its weight; each lane's memory; the steps and what follows them.
Batch = tuple[tuple[State, State, jax.Array], dict[str, jax.Ref], Step, Outcome]


class Batches:
    """The batches of one training set, all of one shape."""

    def __init__(
        self,
        steps: Steps,
        count: int,
        is_training: Bools,
        calendar: Callable[[Floats], Ints],
        unit: float,
    ) -> None:
        self.steps, self.unit = steps, unit
        self.starts = np.arange(count) * len(steps) // count
        source, slot = steps.outcomes()
        ties, width = np.bincount(source, minlength=len(steps)), steps.event_marks.shape[1]
        marks = np.zeros((len(steps), ties.max() if width else 0, width), np.float32)
        if width:
            marks[source, ranks(ties)] = steps.event_marks[steps.event_scored]
        weights, shape = steps.outcome_weights.astype(np.float32), steps.inputs.counts.shape
        self.outcomes = Outcome(
            (steps.risk_from / unit).astype(np.float32),
            (steps.risk_to / unit).astype(np.float32),
            sparse.csr_array((weights, (source, slot)), shape),
            ties,
            marks,
            calendar(steps.time + steps.length),
            is_training,
        )

    def __getitem__(self, batch: int) -> tuple[Step, Outcome]:
        rows = (self.starts + batch * WINDOW + np.arange(WINDOW)[:, None]) % len(self.steps)
        outcome = Outcome(*(part[rows.ravel()] for part in self.outcomes))
        outcome = outcome._replace(counts=outcome.counts.toarray())
        return in_units(self.steps[rows], self.unit), outcome


@lru_cache(maxsize=8)
def trainer(network: Network, layout: Layout) -> tuple[Loss[Array, Batch], Any]:
    """The loss and its update. All data enters with the batch, so every fit shares their code."""

    def loss(vector: Array, batch: Batch, key: jax.Array) -> jax.Array:
        (constants, prior, prior_share), carried, inputs, outcome = batch
        net = cast(Net, {**constants, **layout.unpack(vector)})
        last, memory = scan(network, net, {k: ref[...] for k, ref in carried.items()}, inputs)
        for name, ref in carried.items():
            ref[...] = jax.lax.stop_gradient(last[name])
        fit = network.loss(net, memory, outcome, key)
        return fit + jnp.multiply(prior_share, penalty(vector, prior))

    # A solver's steps run a quarter slower with the code that is quickest to compile.
    options = QUICK if network.solves_ode else QUICKEST
    # An update reads the rates and their schedule from the optimiser's state, and not from here.
    return loss, make_step(loss, optimiser(np.ones(1), np.ones(1)), options)
