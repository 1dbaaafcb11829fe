"""A network as plain JAX functions, and the compiled calls that run it on NumPy's arrays.

Each function takes `net`, one dict of the learnt weights and the constants drawn from the training
data, and sees time in units of net["unit"].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, TypedDict, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arrays import Ints
from foregraph.events.data.steps import Step, Steps
from foregraph.learn.compiling import QUICKEST, jit

_TRACK_LANES, _TRACK_STEPS = 64, 2048
_ROWS = 256

State = dict[str, jax.Array]  # a `Memory` on the device
Pair = tuple[jax.Array, jax.Array]
T = TypeVar("T")


class Net(TypedDict):
    """What every network's weights and constants hold. Each adds its own."""

    unit: jax.Array
    all_eligible: jax.Array  # [slots]


class Outcome(NamedTuple):
    """What follows some steps, which the loss may see and the network may not."""

    risk_from: Any
    risk_to: Any
    counts: Any  # [slots] each scored event's share of the visit at risk_to
    ties: Any  # their number
    marks: Any  # [ties, marks] theirs, padded
    calendar: Any  # what `NeuralModel.calendar` makes of their time
    is_training: Any  # false where it is kept for validation


@dataclass(frozen=True)
class Network:
    """Memories are dicts of arrays with one leading axis."""

    begin: Callable[..., State]  # (net) to one empty memory, without that axis
    jump: Callable[..., State]  # (net, memory, step) to memory
    total: Callable[..., Pair]  # (net, curve, start, stop) to the integral and the last value
    log_shares: Callable[..., jax.Array]  # (net, memory, elapsed, calendar)
    latent: Callable[..., jax.Array]  # (net, memory, elapsed)
    loss: Callable[..., jax.Array]  # (net, memory, outcome, key) to the mean loss of a step
    solves_ode: bool = False

    def empty(self, net: Net) -> State:
        return self.begin(net) | {"eligible": net["all_eligible"]}

    def advance(self, net: Net, memory: State, step: Step) -> State:
        """Where a step is no jump, the memory only takes the new covariates."""
        after = _where(step.jumps, self.jump(net, memory, step), memory)
        return after | {"covariates": step.covariates, "eligible": step.eligible}


def _where(rows: jax.Array, chosen: State, other: State) -> State:
    return {
        name: jnp.where(rows.reshape(-1, *[1] * (other[name].ndim - 1)), part, other[name])
        for name, part in chosen.items()
    }


def scan(network: Network, net: Net, memory: State, steps: Step) -> tuple[State, State]:
    """Run lanes of steps, [steps, lanes, ...]; return the last memory and all of them, flat."""
    empty = network.empty(net)

    def advance(memory: State, step: Step) -> tuple[State, State]:
        memory = network.advance(net, _where(step.first, empty, memory), step)
        return memory, memory

    last, every = jax.lax.scan(jax.checkpoint(advance, prevent_cse=False), memory, steps)
    return last, jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2), every)


compiled_scan = jit(scan, QUICKEST, static_argnums=0)
compiled = cache(partial(jit, options=QUICKEST))


def single(tree: T) -> T:
    """In single precision."""
    return cast(T, jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == float else x, tree))


def in_units(step: Step, unit: float) -> Step:
    times = {name: getattr(step, name) / unit for name in ("elapsed", "age", "since_entry")}
    return single(step._replace(**times))


def packed_sequences(steps: Steps) -> Ints:
    """[calls, depth, lanes]: step numbers, whole sequences end to end in each lane, then -1."""
    bounds = steps.bounds
    few = _TRACK_STEPS < len(steps) < 8 * np.diff(bounds).max()
    count = 2 if few else _TRACK_LANES
    cuts = bounds[np.searchsorted(bounds, np.linspace(0, len(steps), count + 1))]
    depth = _TRACK_STEPS // count
    rows = cuts[:-1] + np.arange(depth * math.ceil(np.diff(cuts).max() / depth))[:, None]
    return np.where(rows < cuts[1:], rows, -1).reshape(-1, depth, count)


def by_rows(function: Callable[..., object], net: Net, *arguments: object) -> Any:
    """Apply a function of rows in blocks of one size, so that it compiles once."""
    leaves, structure = jax.tree.flatten(single(arguments))
    count, blocks = len(leaves[0]), []
    for low in range(0, count, _ROWS):
        whole = low + _ROWS <= count
        rows = slice(low, low + _ROWS) if whole else np.arange(low, low + _ROWS) % count
        blocks.append(
            compiled(function)(net, *jax.tree.unflatten(structure, [x[rows] for x in leaves]))
        )
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *blocks)
