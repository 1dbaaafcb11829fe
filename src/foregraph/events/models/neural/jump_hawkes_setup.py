"""Where a fit of `jump-hawkes` starts: scales from the data, and weights with their priors."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from foregraph.arrays import Floats
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.steps import Steps, grid_step
from foregraph.events.models.neural import jump_hawkes_network as parts
from foregraph.events.models.neural.base import Constants
from foregraph.events.models.neural.weights import Block, Blocks, Weights, blocks
from foregraph.learn.layers import Mlp, init_dense, init_mlp
from foregraph.tables.durations import unit_days

_MOST_DATE_BINS, _SPARE_DATE_BINS = 1024, 64
# Days, and bins: the weekday, the hour, the hour of the week, five minutes of the day, the minute.
_CYCLES = [(7, 7), (1, 24), (7, 168), (1, 288), (1 / 24, 60)]
_RECURRENCE_BINS, _LEAST_RECURRENCES = 16, 200
_CORRECTION_KNOTS = 9
# The broad features of the simple model move first, so that its details do not stand in for them.
_BROAD_MULTIPLIER, _DETAIL_MULTIPLIER, _NETWORK_MULTIPLIER = 3.0, 1.5, 0.5
_SPARSITY = 2.5
_TERM_SPARSITY = 3.0
_ODDS_OF_NOISE = 9.0
_EFFECT_VARIANCE = 8.0  # of a z-score where there is an effect, beyond the 1 where there is none


def _zeros(*shape: int, multiplier: Any = _BROAD_MULTIPLIER, **prior: Any) -> Block:
    return Block(np.zeros(shape, np.float32), multiplier=multiplier, **prior)


def _type_inputs(slots: int, terms: int) -> int:
    return 3 * slots + terms + parts.TABLE_BINS + parts.AGE_KNOTS


def noise_chances(steps: Steps, slots: int) -> Floats:
    """[terms, 1 + slots]: the chance that a term has no effect on timing, and on each type's share.

    This is the local false discovery rate (Efron 2004) of a score test.
    """
    design, (source, slot), weight = (
        steps.inputs.covariates,
        steps.outcomes(),
        steps.outcome_weights,
    )
    exposure = steps.exposure / steps.exposure.sum()
    centre = exposure @ design
    spread = np.sqrt(np.maximum(exposure @ design**2 - centre**2, 1e-12))
    at_events = (design[source] - centre) / spread
    timing = weight @ at_events / np.sqrt(weight.sum())
    of_type = csr_array((np.ones(len(slot)), (slot, np.arange(len(slot)))), (slots, len(slot)))
    counts = of_type.sum(1)[:, None]
    types = (
        of_type @ (at_events - at_events.mean(0)) / np.sqrt(counts * (1 - counts / len(slot)) + 1)
    )
    z = np.column_stack([timing, types.T])
    log_odds = (np.log1p(_EFFECT_VARIANCE) - z**2 / (1 + 1 / _EFFECT_VARIANCE)) / 2
    return np.asarray(expit(np.log(_ODDS_OF_NOISE) + log_odds))


def simple_weights(constants: Constants, slots: int, terms: int, noise_chances: Floats) -> Blocks:
    # An effect on timing must stand out from the noise, which falls as events grow in number.
    noise = 2 / np.sqrt(constants["events"])
    dates = 1
    if "dates" in constants:
        # Spare rows let a fit to most of the data and one to all of it share their compiled code.
        days = _SPARE_DATE_BINS * np.ceil(constants["dates"][-1] / _SPARE_DATE_BINS)
        dates += int(constants["cycles"][:, 1].sum() + days)

    # Each covariate is shrunk by its own evidence, so no other's presence changes its effect.
    inputs = _type_inputs(slots, terms)
    is_term = np.arange(inputs)[:, None] < terms
    for_timing, for_types = (
        noise_chances[:, 0],
        np.pad(noise_chances[:, 1:], [(0, inputs - terms), (0, 0)]),
    )
    by_input = {
        "precision": 5 * is_term,
        "sparsity": np.where(is_term, _TERM_SPARSITY * for_types, 8),
        "scale": np.where(is_term, noise, 2),
    }

    def sparse(*shape: int) -> Block:
        return _zeros(*shape, sparsity=_SPARSITY, scale=noise, multiplier=_DETAIL_MULTIPLIER)

    def smooth(points: int, broad: int) -> Block:
        is_detail = np.arange(parts.wavelets(points).shape[1]) >= broad
        multiplier = np.where(is_detail, _DETAIL_MULTIPLIER, _BROAD_MULTIPLIER)
        prior = {"precision": 0.1, "sparsity": _SPARSITY * is_detail, "scale": 2 * noise}
        return _zeros(len(is_detail), multiplier=multiplier, **prior)

    return {
        "shape": smooth(parts.KNOTS, broad=1),
        "kernel": smooth(parts.KERNEL_BINS, broad=2),
        "fall": _zeros(1, precision=0.1),
        "summaries": sparse(parts.SUMMARIES, 3),
        "by_type": sparse(2 * slots),
        "ageing": sparse(parts.AGE_KNOTS),
        "correction": sparse(1),
        "covariates": _zeros(
            terms, precision=10, sparsity=_TERM_SPARSITY * for_timing, scale=noise
        ),
        "traits": _zeros(parts.CONTEXTS, parts.TYPE_FEATURES, precision=[[0.25], [10], [10]]),
        "bias": _zeros(slots, precision=4),
        "tables": {
            "inputs": _zeros(inputs, slots, **by_input),
            "calendar": _zeros(dates, slots, sparsity=4, scale=0.5),
            "recurrence": _zeros(slots, _RECURRENCE_BINS, sparsity=4, scale=0.5),
        },
    }


def network_weights(
    constants: Constants,
    slots: int,
    terms: int,
    latent: int,
    hidden: int,
    rng: np.random.Generator,
) -> Blocks:
    def silent(*sizes: int) -> Mlp:
        layers = init_mlp(rng, sizes)
        layers[-1]["weight"] *= 0
        return layers

    timing_inputs = latent + parts.SUMMARIES + 2 * slots + terms + 1
    weights: Weights = {
        "jump": init_dense(rng, latent + slots + 1 + terms, 2 * latent),
        "timing": silent(timing_inputs, (hidden + 1) // 2, _CORRECTION_KNOTS + 2),
        "types": silent(_type_inputs(slots, terms) + latent + 2 * slots + 2, hidden, slots),
    }
    lifetimes = np.geomspace(1, 10 * constants["fading"][-1], latent)
    return blocks(weights, precision=6, multiplier=_NETWORK_MULTIPLIER) | {
        "decay": Block(-np.log(lifetimes))
    }


def constants_for(steps: Steps, encoding: Encoding) -> Constants:
    """Scales and knots that suit the training data. The unit of time is its median gap."""
    gaps = steps.gaps()
    unit = float(np.median(gaps))
    gaps, grid = gaps / unit, grid_step(steps) / unit
    # On a grid, knots and bins stay wider than its step, or the fit would pile up on its points.
    short = max(float(np.quantile(gaps, 0.005)), 2 * grid)
    long = max(steps.risk_to.max() / unit, short * (1.5**8 if grid else 10))
    reach = max(encoding.horizon / unit, long)
    at_risk = steps.exposure > 0
    rate = len(gaps) / steps.exposure.sum() * unit
    sequence = steps.sequence[steps.event_step]
    followed = np.maximum(steps.inputs.since_entry, 0) / unit
    so_far = steps.running_total(steps.inputs.arrivals * (followed > 0))
    fading = np.geomspace(1, max(reach / 3, 4), parts.DECAY_SCALES)
    usual = np.zeros(parts.SUMMARIES)
    every = steps.running_total(steps.inputs.counts.sum(1))[at_risk]
    usual[parts.DECAY_SCALES] = np.log1p(every).mean()
    usual[: parts.DECAY_SCALES] = [np.log1p(np.minimum(every, 1 + rate * t)).mean() for t in fading]
    # A type is popular when many sequences have it, however often each does.
    having = np.unique(sequence * encoding.slots + steps.event_slot) % encoding.slots
    counts = np.bincount(steps.event_slot, minlength=encoding.slots)
    popularity = np.sqrt(counts * np.bincount(having, minlength=encoding.slots)) + 0.5
    ages = steps.inputs.age[at_risk] / unit
    shares = np.linspace(0, 1, parts.TABLE_BINS) ** 2
    return {
        "unit": unit,
        "events": float(len(gaps)),
        "rate": rate,
        "knots": np.geomspace(short, long, parts.KNOTS),
        "gap_knots": np.quantile(gaps, shares) * (1 + 1e-3 * shares),
        "fading": fading,
        "usual": usual,
        "ages": np.array([ages.min(), (ages + steps.risk_to[at_risk] / unit).max()]),
        "surplus_scale": max(float((so_far - rate * followed)[at_risk].std()), 1.0),
        "popularity": popularity / popularity.sum(),
        "recurrence_edges": _recurrence_edges(steps, encoding.slots, grid * unit) / unit,
        "trust": np.ones(2),
        **_kernel_bins(reach, grid),
        **_dates(steps, encoding),
    }


def _kernel_bins(reach: float, grid: float) -> dict[str, Floats]:
    """Bins of one width in log(1 + lag / scale). On a grid, their edges fall between its points."""
    scale = max(1.0, 48 * grid)
    width = max(np.log1p(reach / scale) / parts.KERNEL_BINS, 2 * grid / scale)
    edges = scale * np.expm1(width * np.arange(parts.KERNEL_BINS + 1))
    if grid:
        edges[1:] = (np.ceil(edges[1:] / grid) - 0.5) * grid
    return {"kernel_clock": np.array([scale, width, grid]), "kernel_edges": edges}


def _recurrence_edges(steps: Steps, slots: int, grid: float) -> Floats:
    """[slots, bins - 1]: quantiles of each type's time to recur, dense if it has a schedule."""
    edges = np.full((slots, _RECURRENCE_BINS - 1), 1e30 * steps.length.max())
    shares = np.linspace(0.01, 0.99, _RECURRENCE_BINS - 1)
    for slot in np.flatnonzero(np.bincount(steps.event_slot) > _LEAST_RECURRENCES):
        own = steps.event_step[steps.event_slot == slot]
        waits = np.diff(steps.time[own])[np.diff(steps.sequence[own]) == 0]
        if len(waits) >= _LEAST_RECURRENCES:
            edges[slot] = np.quantile(waits, shares, method="lower") + grid / 2
    return edges


def _dates(steps: Steps, encoding: Encoding) -> dict[str, Floats]:
    """The days in a unit, the first date, a bin's days and the bins; the cycles that show."""
    if not (encoding.calendar and encoding.unit):
        return {}
    day_share = unit_days(encoding.unit)
    days = steps.time[steps.event_step] * day_share
    first, span = np.floor(days.min()), np.floor(days.max()) - np.floor(days.min()) + 1
    width = np.ceil(span / _MOST_DATE_BINS)
    is_whole_days = np.allclose(days, days.round(), rtol=0, atol=1e-8)
    resolution = max(grid_step(steps) * day_share, is_whole_days)
    cycles = [(period, bins) for period, bins in _CYCLES if period / bins > 0.99 * resolution]
    return {
        "dates": np.array([day_share, first, width, np.ceil(span / width)]),
        "cycles": np.array(cycles, float).reshape(-1, 2),
    }
