"""The mean number of events so far, under censoring and terminal events."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foregraph.arrays import Bools, Floats
from foregraph.events.data.groups import Groups
from foregraph.events.data.histories import ANY_EVENT, Histories
from foregraph.events.data.timescale import Timescale
from foregraph.events.evaluation.censoring import Estimate
from foregraph.events.models.classical.estimation import by_sequence

MEAN_CUMULATIVE_FILE = "mean_cumulative.csv"
_POINTS = 100


def mean_cumulative(histories: Histories, counted: Bools, ages: Floats) -> list[Estimate]:
    """The mean count of some events by each age, where the dead have no more (Ghosh and Lin 2000).

    Without deaths it is the Nelson-Aalen estimate, with the robust variance of Lawless and Nadeau
    (1995). For a terminal type it is the Aalen-Johansen estimate.
    """
    events, spans, origin = histories.events, histories.spans, histories.origin
    rows = np.flatnonzero(histories.scored & (counted | histories.is_terminal))
    owner, is_counted, is_fatal = events.sequence[rows], counted[rows], histories.is_terminal[rows]
    times, moment = np.unique(events.time[rows] - origin[owner], return_inverse=True)
    start, stop = (edge - origin[spans.sequence] for edge in (spans.start, spans.stop))
    at_risk = np.searchsorted(np.sort(start), times) - np.searchsorted(np.sort(stop), times)
    rate, dying = (np.bincount(moment, own, len(times)) / at_risk for own in (is_counted, is_fatal))
    alive = np.append(1, np.cumprod(1 - dying))[:-1]
    means = np.cumsum(alive * rate)
    enters, leaves = (np.searchsorted(times, edge, "right") for edge in (start, stop))
    members, estimates = by_sequence(np.append(spans.sequence, owner)), []
    for last in np.searchsorted(times, ages, "right"):
        mean, is_in = float(means[last - 1]) if last else 0.0, np.arange(len(times)) < last
        # What one more event, or one more death, at each moment does to the mean.
        per_event = is_in * alive / at_risk
        per_death = is_in * (means - mean) / np.maximum(at_risk * (1 - dying), 1)
        expected = np.append(0, np.cumsum(per_event * rate + per_death * dying))
        observed = per_event[moment] * is_counted + per_death[moment] * is_fatal
        parts = np.append(expected[enters] - expected[leaves], observed)
        estimates.append(Estimate(mean, members @ parts))
    return estimates


def mean_cumulative_table(
    histories: Histories, scale: Timescale, outcomes: Sequence[str], groups: Groups
) -> pl.DataFrame:
    """Each outcome's curve for all, where `by` is null, and for each group."""
    ends, starts = histories.end - histories.origin, histories.entry - histories.origin
    ages = _round_steps(starts.min() / scale.factor, ends.max() / scale.factor) * scale.factor
    parts: list[tuple[str | None, str | None, Histories]] = [(None, None, histories)]
    for name, labels in groups.items():
        for label in labels.unique().sort():
            parts.append((name, label, histories.select((labels == label).to_numpy())))
    rows = []
    for by, label, own in parts:
        start, stop = (
            t - own.origin[own.spans.sequence] for t in (own.spans.start, own.spans.stop)
        )
        reached = ages[ages <= stop.max(initial=-np.inf)]
        at_risk = [int(((start <= age) & (age <= stop)).sum()) for age in reached]
        for outcome in outcomes if len(reached) else []:
            counted = np.array([outcome in (k, ANY_EVENT) for k in own.types])[own.events.type]
            curve = mean_cumulative(own, counted, reached)
            rows += [
                (outcome, by, label, age / scale.factor, count, found.error, *found.interval("log"))
                for age, count, found in zip(reached, at_risk, curve, strict=True)
            ]
    names = dict.fromkeys(["outcome", "by", "group"], pl.String)
    figures = dict.fromkeys(["std_error", "mean", "lower", "upper"], pl.Float64)
    table = pl.DataFrame(
        rows, {**names, "time": pl.Float64, "at_risk": pl.Int64, **figures}, orient="row"
    )
    return table.select(pl.exclude("std_error"), "std_error").fill_nan(None)


def _round_steps(low: float, high: float) -> Floats:
    """At least about `_POINTS` / 2 even steps, of 1, 2 or 5 times a power of ten."""
    wanted = (high - low) / _POINTS
    sizes = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(wanted))
    size = sizes[np.searchsorted(sizes, wanted * (1 - 1e-9))]
    steps: Floats = np.arange(np.ceil(low / size), np.floor(high / size) + 1) * size
    return steps.round(12)
