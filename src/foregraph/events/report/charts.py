"""The charts of the event reports."""

import numpy as np
import polars as pl
from matplotlib.lines import Line2D

from foregraph.arrays import Floats, Ints
from foregraph.events.data.histories import Histories
from foregraph.events.data.source import Source
from foregraph.events.data.timescale import Timescale
from foregraph.events.evaluation.diagnostics import Rescaling
from foregraph.events.models.base import EventModel
from foregraph.events.process.likelihood import trace
from foregraph.report.charts import (
    ACCENT,
    MUTED,
    PALETTE,
    Chart,
    drawing,
    heatmap,
    identity_line,
    intervals,
    log_scale,
    panels,
    short,
)
from foregraph.tables.durations import DAYS_PER_YEAR

_COLOURED, _OTHER = 6, "(other types)"
_SEQUENCES_SHOWN, _EVENTS_SHOWN, _EVENTS_TRACED = 30, 1500, 40
_LATENT_SHOWN = 5


def commonest_types(histories: Histories, most: int) -> Ints:
    counts = histories.scored_by_type
    return np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]


def legend(chart: Chart, labels: list[str]) -> None:
    """Of series coloured in the palette's order."""
    handles = [Line2D([], [], color=colour, marker="o") for colour in PALETTE[: len(labels)]]
    chart.legend(handles, short(labels), loc="outside lower center", ncols=min(len(labels), 3))


def _series(histories: Histories) -> tuple[Ints, list[str]]:
    """Each type's series, the rarer ones sharing the last, and the series' labels."""
    shown = commonest_types(histories, _COLOURED)
    series = np.full(len(histories.types), len(shown))
    series[shown] = range(len(shown))
    return series, [histories.types[code] for code in shown] + [_OTHER] * (len(shown) < len(series))


def clock(histories: Histories, scale: Timescale) -> tuple[float, str]:
    """The size of the unit in which charts count time, and its name."""
    span = (histories.end - histories.entry).max() / scale.factor * (scale.unit_days or 0)
    if scale.unit_days and scale.unit_days <= 1 and span > 4 * DAYS_PER_YEAR:
        return scale.factor / scale.unit_days * DAYS_PER_YEAR, "y"
    if scale.unit_days and scale.unit_days < 1 < span / 20:
        return scale.factor / scale.unit_days, "d"
    return scale.factor, scale.unit or "unit of time"


def time_title(histories: Histories, scale: Timescale) -> str:
    title = "Time since entry" if histories.calendar else "Time"
    return title + (f" ({clock(histories, scale)[1]})" if scale.unit else "")


def event_chart(source: Source) -> Chart:
    """Some sequences, evenly chosen by length of follow-up, with their events."""
    histories, unit = source.histories, clock(source.histories, source.timescale)[0]
    series, labels = _series(histories)
    by_length = np.argsort(histories.origin - histories.end, kind="stable")
    chosen = by_length[np.unique(np.linspace(0, len(histories) - 1, _SEQUENCES_SHOWN).astype(int))]
    some = histories.select(np.isin(np.arange(len(histories)), chosen))
    events, spans, origin, place = some.events, some.spans, some.origin, np.argsort(chosen)
    rows = np.flatnonzero(events.time >= some.entry[events.sequence])
    rows = rows[:: len(rows) // _EVENTS_SHOWN + 1]
    title, height = time_title(histories, source.timescale), 110 + 10 * len(chosen)
    with drawing(title, height=height) as (chart, axes):
        low, high = ((edge - origin[spans.sequence]) / unit for edge in (spans.start, spans.stop))
        axes.hlines(place[spans.sequence], low, high, color="#c5ccd4", linewidth=1, zorder=1)
        for marker, own in ("o", ~some.is_terminal[rows]), ("s", some.is_terminal[rows]):
            sequence, time = events.sequence[rows[own]], events.time[rows[own]]
            colours = np.take(PALETTE, series[events.type[rows[own]]]).tolist()
            age = (time - origin[sequence]) / unit
            axes.scatter(age, place[sequence], s=14, c=colours, marker=marker)
        axes.set_yticks(place, short(some.ids.tolist()), fontsize=6.5)
        axes.invert_yaxis()
        axes.grid(False, axis="y")
        legend(chart, labels)
    return chart


def sequence_chart(model: EventModel, histories: Histories, scale: Timescale) -> tuple[str, Chart]:
    """One fairly busy sequence's id, and its fitted intensity and latent state."""
    series, labels = _series(histories)
    unit, unit_name = clock(histories, scale)
    sizes = histories.scored_by_sequence
    one = histories.select(
        np.arange(len(sizes)) == np.argmin(abs(sizes - 12.1) + 99 * (sizes == 0))
    )
    times, kinds = one.events.time[one.scored], one.events.type[one.scored]
    start, stop = one.scored_from[0], np.append(times[_EVENTS_TRACED:], one.end)[0]
    times, kinds = times[:_EVENTS_TRACED], kinds[:_EVENTS_TRACED]
    grid = np.r_[np.linspace(start, stop, 400)[1:], times, times + (stop - start) * 1e-4]
    grid = np.unique(grid[grid <= stop])
    values = trace(model, one, np.zeros(len(grid), int), grid, latent=True)
    ages, rows = (grid - one.origin[0]) / unit, min(values.shape[1], 2)
    with panels(rows, 1, 880, 80 + 150 * rows, sharex=True) as (chart, each):
        for axes in each:
            for time, kind in zip(times, kinds, strict=True):
                axes.axvline((time - one.origin[0]) / unit, color=PALETTE[series[kind]], alpha=0.6)
        each[0].plot(ages, np.where(values[:, 0] > 0, values[:, 0] * unit, np.nan), color="#222222")
        each[0].set(ylabel=f"Events per {unit_name}")
        log_scale(each[0], "y")
        if rows > 1:
            most_varied = 1 + np.argsort(-values[:, 1:].std(0))[:_LATENT_SHOWN]
            each[1].plot(ages, values[:, most_varied], color="#5b6673", linewidth=1)
            each[1].set(ylabel="Latent state")
        each[-1].set(xlabel=time_title(histories, scale))
        legend(chart, labels)
    return one.ids[0], chart


def rescaling_chart(rescaling: Rescaling) -> Chart:
    """Quantiles of the rescaled gaps, with the band that holds a true model 95% of the time."""
    expected, margin = np.linspace(0, 1, 201), 1.358 / np.sqrt(len(rescaling.uniforms))
    with drawing("Uniform quantile", "Quantile of the rescaled gaps", 360, 350) as (chart, axes):
        band = np.clip([expected - margin, expected + margin], 0, 1)
        axes.fill_between(expected, *band, color=MUTED, alpha=0.2, linewidth=0)
        axes.plot(expected, np.quantile(rescaling.uniforms, expected), color=ACCENT)
        identity_line(axes)
    return chart


def calibration_chart(groups: pl.DataFrame) -> Chart:
    outcomes = groups.partition_by("outcome")
    with drawing("Predicted risk", "Observed risk", 400, 390) as (chart, axes):
        for own, colour in zip(outcomes, PALETTE, strict=False):
            predicted, observed, error = own["predicted", "observed", "error"].to_numpy().T
            low, high = np.clip([observed - 1.96 * error, observed + 1.96 * error], 0, 1)
            axes.vlines(predicted, low, high, color=colour, alpha=0.5)
            axes.plot(predicted, observed, "o", color=colour)
        identity_line(axes)
        legend(chart, [own["outcome"][0] for own in outcomes])
    return chart


def matrix_chart(values: Floats, affected: list[str], causing: list[str]) -> Chart:
    """How many events of each type one event sets off."""
    texts = np.where(np.isnan(values), "–", np.char.mod("%.2f", values))
    size = 200 + 56 * len(causing), 120 + 30 * len(affected)
    with drawing("After an event of this type", "Effect on this type", *size) as (chart, axes):
        heatmap(axes, values / max(values.max(), 1e-9), texts, affected, causing)
    return chart


def score_chart(pooled: pl.DataFrame, folds: pl.DataFrame, measure: str) -> Chart:
    """One measure for each model: pooled, and on each fold."""
    pooled, folds = pooled.drop_nulls(measure), folds.drop_nulls(measure)
    names, title = pooled["model"].to_list(), measure.replace("_", " ").capitalize()
    with drawing(title, width=440, height=60 + 26 * len(names)) as (chart, axes):
        axes.plot(folds[measure], [names.index(name) for name in folds["model"]], "|", color=MUTED)
        intervals(axes, names, pooled[measure])
    return chart
