"""The functions of `jump-hawkes`; see that model for the formulas."""

from functools import cache
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np

from foregraph.arrays import Floats
from foregraph.events.data.steps import Step
from foregraph.events.models.neural import network
from foregraph.events.models.neural.network import Network, Outcome, Pair, State
from foregraph.learn.layers import Dense, Mlp, dense, dropout, mlp

RECENT = 32  # events that the excitation kernel reaches
KERNEL_BINS = 128
KNOTS = 25  # of the background's shape within a gap
AGE_KNOTS = 6
TABLE_BINS = 24
DECAY_SCALES = 3  # time scales of the decayed counts
SUMMARIES, TYPE_FEATURES, CONTEXTS = DECAY_SCALES + 5, DECAY_SCALES + 11, 3
_DROPOUT = 0.1
_NEVER = 100.0  # taken from the log of what cannot happen


class Simple(TypedDict):
    """The simple model's weights."""

    shape: jax.Array  # of the background within a gap, as wavelets
    kernel: jax.Array  # likewise, of the excitation
    fall: jax.Array  # the log of the kernel's decay
    summaries: jax.Array
    by_type: jax.Array
    ageing: jax.Array
    correction: jax.Array  # as in a self-correcting process
    covariates: jax.Array
    traits: jax.Array  # of the features that all types share
    bias: jax.Array
    tables: dict[str, jax.Array]


class Corrections(TypedDict):
    """The jump ODE's weights."""

    decay: jax.Array
    jump: Dense
    timing: Mlp
    types: Mlp


class Net(network.Net):
    simple: Simple
    network: Corrections
    trust: jax.Array  # the shrinkage of the corrections to timing and to type
    rate: jax.Array  # the mean one
    popularity: jax.Array  # each type's share
    usual: jax.Array  # the means of the summaries
    ages: jax.Array  # their range
    fading: jax.Array  # the time scales of the decayed counts
    surplus_scale: jax.Array  # the deviation of the martingale residual
    knots: jax.Array
    gap_knots: jax.Array
    recurrence_edges: jax.Array
    kernel_edges: jax.Array
    kernel_clock: jax.Array


@cache
def wavelets(points: int) -> Floats:
    """[points, any]: triangles of halving widths. A smooth curve needs only the few wide ones."""
    place = np.arange(points) / (points - 1)
    columns = [np.ones(points), place]
    for level in range(1, int(np.ceil(np.log2(points - 1))) + 1):
        centres = np.arange(1, 2**level, 2)
        columns.extend(np.maximum(1 - abs(place * 2**level - centres[:, None]), 0))
    return np.column_stack(columns).astype(np.float32)


def begin(net: Net) -> State:
    slots = len(net["popularity"])
    return {
        "state": jnp.zeros_like(net["network"]["decay"]),
        "decayed": jnp.zeros((DECAY_SCALES, slots)),
        **{name: jnp.zeros(slots) for name in ("count", "recency", "last", "since_type")},
        **{name: jnp.zeros(RECENT) for name in ("lags", "sizes")},
        **{name: jnp.zeros(()) for name in ("gap", "since_event", "age", "followed", "martingale")},
        "covariates": jnp.zeros_like(net["simple"]["covariates"]),
    }


def latent(net: Net, memory: State, elapsed: jax.Array) -> jax.Array:
    """The exact solution of dh/dt = -r ⊙ h."""
    return jnp.asarray(
        memory["state"] * jnp.exp(-jnp.exp(net["network"]["decay"]) * elapsed[:, None])
    )


def _log_gap(net: Net, gap: jax.Array) -> jax.Array:
    """0 at the median gap, and within about ±1."""
    short = net["knots"][0]
    return jnp.log((gap + short) / (1 + short)) / jnp.log(net["knots"][-1] / short) * 3


def jump(net: Net, memory: State, step: Step) -> State:
    size, elapsed = step.arrivals, step.elapsed[:, None]
    happened, here = (size > 0)[:, None], jnp.minimum(step.counts, 1)
    since_event = memory["since_event"] + step.elapsed
    state = latent(net, memory, step.elapsed)
    inputs = [state, here, _log_gap(net, since_event)[:, None], step.covariates]
    gate, target = jnp.split(dense(net["network"]["jump"], jnp.hstack(inputs)), 2, axis=1)
    lags, sizes = memory["lags"] + elapsed, memory["sizes"]
    followed = jnp.maximum(step.since_entry, 0)
    expected = net["rate"] * (followed - memory["followed"])
    return {
        "state": state + jax.nn.sigmoid(gate - 1) * (jnp.tanh(target) - state),
        "decayed": _decayed(net, memory, step.elapsed) + step.counts[:, None],
        "count": memory["count"] + step.counts,
        "recency": jnp.where(happened, 0.7 * memory["recency"] + here, memory["recency"]),
        "last": jnp.where(happened, here, memory["last"]),
        "since_type": jnp.where(here > 0, 0, memory["since_type"] + elapsed),
        "lags": jnp.where(happened, jnp.hstack([0 * elapsed, lags[:, :-1]]), lags),
        "sizes": jnp.where(happened, jnp.hstack([size[:, None], sizes[:, :-1]]), sizes),
        "gap": jnp.where(size > 0, since_event, memory["gap"]),
        "since_event": jnp.where(size > 0, 0, since_event),
        "age": step.age,
        "followed": followed,
        "martingale": memory["martingale"] + size * (followed > 0) - expected,
        "covariates": step.covariates,
    }


def _decayed(net: Net, memory: State, elapsed: jax.Array) -> jax.Array:
    return jnp.asarray(memory["decayed"] * jnp.exp(-elapsed[:, None] / net["fading"])[:, :, None])


def _summaries(net: Net, memory: State) -> jax.Array:
    """[rows, SUMMARIES]: how busy each history has been."""
    count = memory["count"].sum(1)
    rate_ratio = (memory["martingale"] + net["rate"] * memory["followed"] + 1) / (
        net["rate"] * memory["followed"] + 1
    )
    columns = [
        *jnp.log1p(memory["decayed"].sum(2)).T,
        jnp.log1p(count),
        jnp.log(jnp.maximum(rate_ratio, 1e-3)),
        count == 0,
        _log_gap(net, memory["gap"]) * (count > 1),
        jnp.log1p(memory["since_event"]),
    ]
    return jnp.subtract(jnp.stack(columns, 1), net["usual"])


def _linear_basis(position: jax.Array, count: int) -> jax.Array:
    return jnp.maximum(1 - jnp.abs(position[..., None] - jnp.arange(count)), 0)


def _age_position(net: Net, age: jax.Array) -> jax.Array:
    """From 0 to 1 over the ages met in training, and no further."""
    return jnp.clip((age - net["ages"][0]) / (net["ages"][1] - net["ages"][0]), 0, 1)


def _timing(net: Net, memory: State, key: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """The simple model and the network's correction: the log background at each knot, then the
    log of the kernel's multiplier."""
    simple, knots = net["simple"], net["knots"]
    summaries, covariates = _summaries(net, memory), memory["covariates"]
    by_type = jnp.hstack([jnp.log1p(memory["count"]), memory["last"]])
    level, tilt, gain = (summaries @ simple["summaries"]).T
    position = _age_position(net, memory["age"][:, None] + knots)
    martingale = (memory["martingale"][:, None] - net["rate"] * knots) / net["surplus_scale"]
    bends = jnp.arange(AGE_KNOTS) / AGE_KNOTS
    background = (
        jnp.log(net["rate"])
        + wavelets(KNOTS) @ simple["shape"]
        + level[:, None]
        + tilt[:, None] * jnp.linspace(-1, 1, KNOTS)
        + jnp.maximum(position[..., None] - bends, 0) @ simple["ageing"]
        - jnp.abs(simple["correction"]) * jnp.clip(martingale, -8, 8)
    )
    both = covariates @ simple["covariates"] + by_type @ simple["by_type"]
    both -= _NEVER * ~memory["eligible"][:, :-1].any(1)
    inputs = [memory["state"], summaries, by_type, covariates, 2 * position[:, :1] - 1]
    first, last = net["network"]["timing"]
    hidden = dropout(jnp.tanh(dense(first, jnp.hstack(inputs))), _DROPOUT, key)
    coarse = dense(last, hidden)
    count = coarse.shape[1] - 2
    spread = _linear_basis(jnp.linspace(0, count - 1, KNOTS), count).T
    correction = jnp.hstack([coarse[:, 2:] @ spread, coarse[:, 1:2]]) + coarse[:, :1]
    return jnp.hstack([background, gain[:, None]]) + both[:, None], correction


def curve(net: Net, memory: State) -> State:
    simple, correction = _timing(net, memory, None)
    logs = simple + net["trust"][0] * correction
    return {"logs": logs, "lags": memory["lags"], "sizes": memory["sizes"]}


def _exprel(x: jax.Array) -> jax.Array:
    small = jnp.abs(x) < 1e-2
    safe = jnp.where(small, 1, x)
    return jnp.where(small, 1 + x / 2 + x**2 / 6, jnp.expm1(safe) / safe)


def _background(net: Net, logs: jax.Array, start: jax.Array, stop: jax.Array) -> Pair:
    """The integral and last value of a rate whose log is linear between knots, and flat outside."""
    knots, logs = net["knots"], jnp.clip(logs, -40, 20)
    left, right = knots[:-1], knots[1:]
    low, high = (jnp.clip(t[:, None], left, right) - left for t in (start, stop))
    slope = jnp.diff(logs) / (right - left)
    inside = jnp.exp(logs[:, :-1] + slope * low) * (high - low) * _exprel(slope * (high - low))
    early = jnp.minimum(stop, knots[0]) - jnp.minimum(start, knots[0])
    late = jnp.maximum(stop, knots[-1]) - jnp.maximum(start, knots[-1])
    integral = inside.sum(1) + jnp.exp(logs[:, 0]) * early + jnp.exp(logs[:, -1]) * late
    return integral, jnp.exp(logs[:, 0] + (slope * high).sum(1))


def _excitation(net: Net, memory: State, start: jax.Array, stop: jax.Array) -> Pair:
    """The integral and last value of Σ φ(lag), for a kernel φ that is constant within each bin."""
    (scale, width, grid), edges = net["kernel_clock"], net["kernel_edges"]
    # Weights of zero give an exponential kernel, and the wavelets bend it as far as the data asks.
    fall = 0.3 * jnp.exp(net["simple"]["fall"])
    bend = 2 * wavelets(KERNEL_BINS) @ net["simple"]["kernel"]
    height = 0.3 * fall * jnp.exp(bend - fall * edges[:-1])
    mass = height * jnp.diff(edges)
    table = jnp.stack([jnp.cumsum(mass) - height * edges[1:], height], 1)

    def at(elapsed: jax.Array) -> tuple[jax.Array, jax.Array]:
        lag = jnp.minimum(memory["lags"] + elapsed[:, None], edges[-1])
        nearest = jnp.where(grid > 0, jnp.round(lag / grid) * grid, lag)
        index = jnp.minimum(jnp.log1p(nearest / scale) / width, KERNEL_BINS - 1).astype(int)
        offset, value = jnp.moveaxis(table[index], -1, 0)
        return offset + value * lag, value * (lag < edges[-1])

    (before, _), (after, value) = at(start), at(stop)
    return (memory["sizes"] * (after - before)).sum(1), (memory["sizes"] * value).sum(1)


def _combine(
    net: Net, logs: jax.Array, excitation: Pair, start: jax.Array, stop: jax.Array
) -> Pair:
    gain = jnp.exp(jnp.clip(logs[:, -1], -20, 3))
    background = _background(net, logs[:, :-1], start, stop)
    return background[0] + gain * excitation[0], background[1] + gain * excitation[1]


def total(net: Net, curve: State, start: jax.Array, stop: jax.Array) -> Pair:
    return _combine(net, curve["logs"], _excitation(net, curve, start, stop), start, stop)


def _logits(
    net: Net, memory: State, elapsed: jax.Array, calendar: jax.Array, key: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """The simple model's score for each type, and the network's correction."""
    tables, popularity = net["simple"]["tables"], net["popularity"]
    count, last, covariates = memory["count"], memory["last"], memory["covariates"]
    seen, events = jnp.minimum(count, 1), count.sum(1, keepdims=True)
    since_event, since_type = (
        memory["since_event"] + elapsed,
        memory["since_type"] + elapsed[:, None],
    )
    decayed, logged = jnp.log1p(_decayed(net, memory, elapsed)), jnp.log1p(count)
    rarity = -jnp.log(popularity) / 4 - 1
    gap, age = _log_gap(net, since_event), _age_position(net, memory["age"] + elapsed)
    log_lift = jnp.log((count + 2 * popularity) / (events + 2) / popularity) / 2
    # Weights shared by all types, so that "the same again" is learnt from little data.
    features = [
        *jnp.moveaxis(decayed, 1, 0),
        logged,
        seen,
        last,
        log_lift,
        count / jnp.maximum(events, 1),
        memory["recency"] / 2,
        seen * _log_gap(net, since_type),
        jnp.broadcast_to(rarity, count.shape),
        seen * rarity,
        last * rarity,
        count == 1,
    ]
    context = jnp.stack(
        [jnp.ones_like(gap), gap, jnp.log1p(events[:, 0]) - net["usual"][DECAY_SCALES]], 1
    )
    weights = context @ net["simple"]["traits"]
    shared = (jnp.stack(features, 1) * weights[..., None]).sum(1)
    clocks = jnp.hstack(
        [
            _linear_basis(
                jnp.interp(since_event, net["gap_knots"], jnp.arange(TABLE_BINS * 1.0)), TABLE_BINS
            ),
            _linear_basis(jnp.sqrt(age) * (AGE_KNOTS - 1), AGE_KNOTS),
        ]
    )
    dated = tables["calendar"][calendar].sum(1)
    overdue = (since_type[..., None] > net["recurrence_edges"]).sum(-1)
    recurrence = seen * tables["recurrence"][jnp.arange(len(popularity)), overdue]
    inputs = jnp.hstack([covariates, last, log_lift, decayed[:, 1], clocks])
    logits = jnp.log(popularity) + net["simple"]["bias"] + shared + inputs @ tables["inputs"]
    logits += dated + recurrence - _NEVER * ~memory["eligible"]
    extra = [
        latent(net, memory, elapsed),
        decayed[:, 0],
        seen * _log_gap(net, since_type),
        context[:, 1:],
    ]
    first, *rest = net["network"]["types"]
    hidden = jax.nn.silu(dense(first, jnp.hstack([inputs, *extra])))
    return logits, mlp(rest, dropout(hidden, _DROPOUT, key), jax.nn.silu)


def log_shares(net: Net, memory: State, elapsed: jax.Array, calendar: jax.Array) -> jax.Array:
    simple, correction = _logits(net, memory, elapsed, calendar, None)
    return jax.nn.log_softmax(simple + net["trust"][1] * correction)


def loss(net: Net, memory: State, outcome: Outcome, key: jax.Array) -> jax.Array:
    """The simple model's loss, plus that of the corrected model with the simple one held fixed.

    The simple model thus never leans on the network, which can be turned off afterwards. Its
    priors restrain it, so it may learn from the validation data too.
    """
    span, events = (outcome.risk_from, outcome.risk_to), outcome.counts.sum(1)
    keys = jax.random.split(key)
    logs, timing = _timing(net, memory, keys[0])
    logits, types = _logits(net, memory, outcome.risk_to, outcome.calendar, keys[1])

    def negative_log_likelihood(logs: jax.Array, excitation: Pair, logits: jax.Array) -> jax.Array:
        integral, rate = _combine(net, logs, excitation, *span)
        chosen = (outcome.counts * jax.nn.log_softmax(logits)).sum(1)
        return jnp.asarray(integral - events * jnp.log(rate) - chosen)

    simple = logs, _excitation(net, memory, *span), logits
    logs, excitation, logits = jax.lax.stop_gradient(simple)
    corrected = negative_log_likelihood(logs + timing, excitation, logits + types)
    return jnp.mean(negative_log_likelihood(*simple) + outcome.is_training * corrected)


NETWORK = Network(begin, jump, total, log_shares, latent, loss)
