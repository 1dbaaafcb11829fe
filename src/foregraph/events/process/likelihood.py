"""The one likelihood: Σ log [Λ(t⁻) P(its types)] over visits, less ∫ Λ dt over the time at risk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import FitError
from foregraph.events.data.histories import Histories, sort_keys
from foregraph.events.data.steps import Steps
from foregraph.events.process.protocol import Memory, PointProcess, take
from foregraph.events.process.visits import log_chance_of_sets

_POINTS_AT_ONCE = 16384


@dataclass(frozen=True)
class Scores:
    """A model's account of some histories. Arrays follow the events; history has NaN or -1.

    Attributes:
        predicted: the likeliest type at the event's time, as an index into the model's types
            followed by the histories' types.
        log_intensity: of the observed type; NaN for a type not seen in training.
        log_time: the log density of a visit's time, at its first event; 0 at its others.
        log_types: likewise, of its set of types. One not seen in training is passed over.
        censored: for each sequence, the compensator from its last event to the end of follow-up.
    """

    predicted: Ints
    log_intensity: Floats
    log_time: Floats
    log_types: Floats
    log_mark_density: Floats
    compensator: Floats
    censored: Floats

    @property
    def integral(self) -> float:
        """Of the total intensity, over all the time at risk."""
        return float(np.nansum(self.compensator) + self.censored.sum())

    @property
    def log_density(self) -> Floats:
        """Each event's part in the likelihood."""
        parts = self.log_time, self.log_types, self.log_mark_density
        return np.asarray(np.nansum(parts, 0))

    @property
    def log_likelihood(self) -> float:
        return float(self.log_density.sum() - self.censored.sum())


def mixture_log_density(log_weight: Any, mean: Any, deviation: Any, value: Any) -> Any:
    """Of a mixture of Gaussians with diagonal covariance, on NumPy's or JAX's arrays."""
    xp = mean.__array_namespace__()
    distance = (value[..., None, :] - mean) / deviation
    parts = log_weight - (distance**2 / 2 + xp.log(deviation * np.sqrt(2 * np.pi))).sum(-1)
    top = parts.max(-1)
    return top + xp.log(xp.exp(parts - top[..., None]).sum(-1))


def _pairs(rows: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """All (i, j) with rows[i] == wanted[j], for a sorted `wanted`."""
    low, high = np.searchsorted(wanted, rows), np.searchsorted(wanted, rows, side="right")
    sizes = high - low
    mine = np.repeat(np.arange(len(rows)), sizes)
    return mine, np.arange(len(mine)) + (high - np.cumsum(sizes))[mine]


def track_at_risk(model: PointProcess, steps: Steps) -> Iterator[tuple[Ints, Memory]]:
    """As `model.track`, without the steps that are only history."""
    at_risk = steps.exposure > 0
    at_risk[steps.outcomes()[0]] = True
    for rows, memory in model.track(steps):
        if (keep := at_risk[rows]).any():
            yield (rows, memory) if keep.all() else (rows[keep], take(memory, keep))


def score_histories(model: PointProcess, histories: Histories) -> Scores:
    """Predict each event from those before it."""
    steps = model.steps(histories)
    return score_tracked(model, histories, steps, track_at_risk(model, steps))


def score_tracked(
    model: PointProcess, histories: Histories, steps: Steps, tracked: Iterable[tuple[Ints, Memory]]
) -> Scores:
    """The same, from memories that may serve several ways of reading them."""
    encoding = model.encoding
    scored = np.flatnonzero(steps.event_scored)
    source, slot = steps.outcomes()
    known = len(encoding.types)
    novel = _latest_novel_type(histories, steps, known)[scored]
    integral, rate = np.zeros(len(steps)), np.zeros(len(steps))
    predicted = np.full(len(steps.event_step), -1)
    log_share, log_time, log_types, log_marks, compensator = np.full((5, len(predicted)), np.nan)
    leads_tie = np.diff(source, prepend=-1) > 0
    for rows, memory in tracked:
        risk = steps.risk_from[rows], steps.risk_to[rows]
        integral[rows], rate[rows] = model.total(model.curve(memory), *risk)
        mine, theirs = _pairs(rows, source)
        if not len(mine):
            continue
        event, is_lead = scored[theirs], leads_tie[theirs]
        before, visit = take(memory, mine[is_lead]), np.cumsum(is_lead) - 1
        elapsed = steps.length[rows[mine[is_lead]]]
        shares = model.shares(before, elapsed, histories.events.time[event[is_lead]])
        if encoding.visit_sizes:
            present = np.zeros(shares.shape, bool)
            present[visit, slot[theirs]] = True
            parts = shares[:, :known], encoding.sizes[:known], present[:, :known]
            log_types[event] = log_chance_of_sets(*parts)[visit] * is_lead
        shares = shares[visit] * encoding.sizes
        log_share[event] = np.log(np.maximum(shares[np.arange(len(event)), slot[theirs]], 1e-300))
        shares[novel[theirs] < 0, known] = 0
        best = shares.argmax(1)
        predicted[event] = np.where(best < known, best, known + novel[theirs])
        if encoding.marks:
            weight, mean, deviation = (part[visit] for part in model.mark_mixture(before, elapsed))
            log_marks[event] = mixture_log_density(
                weight, mean, deviation, steps.event_marks[event]
            )
    if not (np.isfinite(integral).all() and np.isfinite(rate).all()):
        sequence = steps.sequence[np.argmin(np.isfinite(integral + rate))]
        raise FitError(
            f"The intensity of {model.name} overflows for sequence {histories.ids[sequence]}. "
            "Check that its times and covariates are in the units of the training data."
        )
    log_total = np.log(np.maximum(rate[source], 1e-300))
    log_share[steps.event_slot == known] = np.nan
    log_marks -= sum(np.log(term.scale) for term in encoding.marks)
    # Sum the steps since the last event or the sequence's beginning. Later ties get nothing.
    restarts = steps.inputs.first.copy()
    restarts[steps.event_step] = True
    run = np.cumsum(restarts) - 1
    gaps = np.bincount(run, integral)
    compensator[scored] = gaps[run[source]] * leads_tie
    censored = gaps[run[steps.bounds[1:] - 1]]
    if encoding.visit_sizes:
        log_time[scored] = log_total * leads_tie - compensator[scored]
    else:  # a model that never met a tie has only the rates of its types to offer
        log_time[scored] = log_total - compensator[scored]
        log_types[scored] = np.nan_to_num(log_share[scored])
    log_share[scored] += log_total
    return Scores(predicted, log_share, log_time, log_types, log_marks, compensator, censored)


def _latest_novel_type(histories: Histories, steps: Steps, known: int) -> Ints:
    """For each event, its sequence's last earlier type that the model does not know, or -1."""
    events = histories.events
    novel = np.flatnonzero(steps.event_slot == known)
    latest = np.append(novel, -1)[np.searchsorted(steps.event_step[novel], steps.event_step) - 1]
    is_own = (latest >= 0) & (events.sequence[latest] == events.sequence)
    return np.where(is_own, events.type[latest], -1)


def predicted_types(model: PointProcess, histories: Histories, scores: Scores) -> Any:
    """Each event's predicted type by name; None for history."""
    return np.array([*model.encoding.types, *histories.types, None], object)[scores.predicted]


def trace(
    model: PointProcess, histories: Histories, sequence: Ints, time: Floats, latent: bool = False
) -> Floats:
    """The total intensity just before some times after entry, which are sorted as events are.

    With `latent`, the result is [times, 1 + size], the latent state following the intensity.
    """
    steps = model.steps(histories)
    source = np.searchsorted(sort_keys(steps.sequence, steps.start), sort_keys(sequence, time)) - 1
    elapsed = time - steps.time[source]
    states = model.latent(model.begin(1), np.zeros(1)) if latent else None
    found = np.empty((len(time), 1 + (0 if states is None else states.shape[1])))
    for rows, memory in model.track(steps):
        mine, theirs = _pairs(rows, source)
        curve = model.curve(memory) if len(mine) else memory
        for low in range(0, len(mine), _POINTS_AT_ONCE):
            step, point = mine[low : low + _POINTS_AT_ONCE], theirs[low : low + _POINTS_AT_ONCE]
            found[point, 0] = model.total(take(curve, step), elapsed[point], elapsed[point])[1]
            if states is not None:
                found[point, 1:] = model.latent(take(memory, step), elapsed[point])
    return found if latent else found[:, 0]
