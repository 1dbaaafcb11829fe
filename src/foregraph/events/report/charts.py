"""The charts of the event reports."""

import altair as alt
import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.events.data.histories import Histories
from foregraph.events.data.source import Source
from foregraph.events.data.timescale import Timescale
from foregraph.events.evaluation.diagnostics import Rescaling, mean_cumulative
from foregraph.events.models.base import EventModel
from foregraph.events.process.likelihood import trace
from foregraph.report.charts import ACCENT, MUTED, Chart, diagonal, series_colour

_COLOURED, _OTHER = 7, "(other types)"
_SEQUENCES_SHOWN, _EVENTS_SHOWN, _EVENTS_TRACED = 30, 1500, 40
_LATENT_SHOWN = 5


def commonest_types(histories: Histories, most: int) -> Ints:
    counts = np.bincount(histories.events.type[histories.scored], minlength=len(histories.types))
    return np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]


def _coloured(histories: Histories) -> tuple[pl.Series, alt.Color]:
    """A label for each type, the rarer ones sharing one, and their colours."""
    shown = [histories.types[code] for code in commonest_types(histories, _COLOURED)]
    labels = pl.Series([name if name in shown else _OTHER for name in histories.types])
    return labels, series_colour("type", shown + [_OTHER] * (len(shown) < len(labels)))


def _clock(histories: Histories, scale: Timescale) -> tuple[float, str]:
    """The size of the unit in which charts count time, and its name."""
    span = (histories.end - histories.entry).max() / scale.factor * (scale.unit_days or 0)
    if scale.unit_days and scale.unit_days < 1 < span / 20:
        return scale.factor / scale.unit_days, "d"
    return scale.factor, scale.unit or "unit of time"


def _time_axis(histories: Histories, scale: Timescale) -> alt.X:
    title = "Time since entry" if histories.calendar else "Time"
    unit = f" ({_clock(histories, scale)[1]})" if scale.unit else ""
    return alt.X(
        "time:Q",
        title=title + unit,
        axis=alt.Axis(tickCount=7),
        scale=alt.Scale(zero=False, nice=False),
    )


def event_chart(source: Source) -> Chart:
    """Some sequences, evenly chosen by length of follow-up, with their events."""
    histories, unit = source.histories, _clock(source.histories, source.timescale)[0]
    events, spans, origin = histories.events, histories.spans, histories.origin
    by_length = np.argsort(origin - histories.end, kind="stable")
    chosen = by_length[np.unique(np.linspace(0, len(histories) - 1, _SEQUENCES_SHOWN).astype(int))]
    rows = np.flatnonzero(
        np.isin(events.sequence, chosen) & (events.time >= histories.entry[events.sequence])
    )
    rows = rows[:: len(rows) // _EVENTS_SHOWN + 1]
    labels, colour = _coloured(histories)
    dots = pl.DataFrame(
        {
            "sequence": histories.ids[events.sequence[rows]].tolist(),
            "time": (events.time - origin[events.sequence])[rows] / unit,
            "type": labels.gather(events.type[rows]),
            "shape": np.where(histories.is_terminal[rows], "square", "circle"),
        }
    )
    mine = np.isin(spans.sequence, chosen)
    lines = pl.DataFrame(
        {
            "sequence": histories.ids[spans.sequence[mine]].tolist(),
            "time": (spans.start - origin[spans.sequence])[mine] / unit,
            "stop": (spans.stop - origin[spans.sequence])[mine] / unit,
        }
    )
    x = _time_axis(histories, source.timescale)
    order = alt.Scale(domain=histories.ids[chosen].tolist())
    y = alt.Y("sequence:N", title=None, scale=order, axis=alt.Axis(labelFontSize=9, ticks=False))
    watched = alt.Chart(lines).mark_rule(color="#c5ccd4").encode(x=x, x2="stop:Q", y=y)
    happened = alt.Chart(dots).mark_point(filled=True, size=32, opacity=0.9)
    happened = happened.encode(x=x, y=y, color=colour, shape=alt.Shape("shape:N", scale=None))
    chart: Chart = (watched + happened).properties(width=380, height=max(11 * len(chosen), 60))
    return chart


def mean_cumulative_chart(source: Source) -> Chart:
    histories = source.histories
    # The last tenth of follow-up rests on too few sequences to draw.
    last = np.quantile(histories.end - histories.origin, 0.9)
    ages = np.linspace((histories.entry - histories.origin).min(), last, 150)
    labels, colour = _coloured(histories)
    frame = (
        pl.DataFrame(
            {
                "time": ages.repeat(len(labels)) / _clock(histories, source.timescale)[0],
                "type": labels.gather(np.tile(np.arange(len(labels)), len(ages))),
                "mean": mean_cumulative(histories, ages).ravel(),
            }
        )
        .group_by("time", "type", maintain_order=True)
        .sum()
    )
    y = alt.Y("mean:Q", title="Mean events so far, per sequence")
    chart: Chart = (
        alt.Chart(frame).mark_line().encode(_time_axis(histories, source.timescale), y, colour)
    )
    return chart.properties(width=340, height=330)


def sequence_chart(model: EventModel, histories: Histories, scale: Timescale) -> tuple[str, Chart]:
    """One fairly busy sequence's id, and its fitted intensity and latent state."""
    labels, colour = _coloured(histories)
    unit, unit_name = _clock(histories, scale)
    sizes = np.bincount(histories.events.sequence[histories.scored], minlength=len(histories))
    one = histories.select(
        np.arange(len(sizes)) == np.argmin(abs(sizes - 12.1) + 99 * (sizes == 0))
    )
    times, kinds = one.events.time[one.scored], one.events.type[one.scored]
    start, stop = (
        one.scored_from[0],
        times[_EVENTS_TRACED] if len(times) > _EVENTS_TRACED else one.end[0],
    )
    times, kinds = times[:_EVENTS_TRACED], kinds[:_EVENTS_TRACED]
    grid = np.r_[np.linspace(start, stop, 400)[1:], times, times + (stop - start) * 1e-4]
    grid = np.unique(grid[grid <= stop])
    values = trace(model, one, np.zeros(len(grid), int), grid, latent=True)
    ages, x = (grid - one.origin[0]) / unit, _time_axis(histories, scale)
    marked = pl.DataFrame({"time": (times - one.origin[0]) / unit, "type": labels.gather(kinds)})
    rules = alt.Chart(marked).mark_rule(strokeWidth=2, opacity=0.6).encode(x, colour)
    rate = pl.DataFrame({"time": ages, "rate": values[:, 0] * unit})
    y = alt.Y("rate:Q", title=f"Events per {unit_name}", scale=alt.Scale(type="log"))
    panels = [rules + alt.Chart(rate).mark_line(color="#222222", strokeWidth=1.5).encode(x, y)]
    if values.shape[1] > 1:
        liveliest = 1 + np.argsort(-values[:, 1:].std(0))[:_LATENT_SHOWN]
        states = pl.DataFrame({"time": ages, **{str(k): values[:, k] for k in liveliest}})
        lines = alt.Chart(states.unpivot(index="time")).mark_line(color="#5b6673", strokeWidth=1)
        panels.append(
            rules + lines.encode(x, alt.Y("value:Q", title="Latent state"), detail="variable:N")
        )
    return one.ids[0], alt.vconcat(*(panel.properties(width=820, height=150) for panel in panels))


def rescaling_chart(rescaling: Rescaling) -> Chart:
    """Quantiles of the rescaled gaps, with the band that holds a true model 95% of the time."""
    expected, margin = np.linspace(0, 1, 201), 1.358 / np.sqrt(len(rescaling.uniforms))
    frame = pl.DataFrame(
        {
            "expected": expected,
            "observed": np.quantile(rescaling.uniforms, expected),
            "low": np.maximum(expected - margin, 0),
            "high": np.minimum(expected + margin, 1),
        }
    )
    x, title = alt.X("expected:Q", title="Uniform quantile"), "Quantile of 1 − exp(−rescaled gap)"
    band = (
        alt.Chart(frame)
        .mark_area(color=MUTED, opacity=0.2)
        .encode(x, alt.Y("low:Q", title=title), y2="high:Q")
    )
    line = alt.Chart(frame).mark_line().encode(x, alt.Y("observed:Q", title=title))
    chart: Chart = (band + diagonal(0, 1) + line).properties(width=300, height=300)
    return chart


def calibration_chart(groups: pl.DataFrame) -> Chart:
    margin = 1.96 * pl.col("error")
    groups = groups.with_columns(
        low=(pl.col("observed") - margin).clip(0), high=(pl.col("observed") + margin).clip(0, 1)
    )
    x, title = alt.X("predicted:Q", title="Predicted risk"), "Observed risk"
    base = alt.Chart(groups).encode(
        x, series_colour("outcome", groups["outcome"].unique(maintain_order=True).to_list())
    )
    bars = base.mark_rule(opacity=0.5).encode(alt.Y("low:Q", title=title), y2="high:Q")
    points = base.mark_point(filled=True, size=50, opacity=1).encode(
        alt.Y("observed:Q", title=title)
    )
    top = groups.select("high", "predicted").to_numpy().max()
    chart: Chart = (bars + points + diagonal(0, top)).properties(width=300, height=300)
    return chart


def matrix_chart(values: Floats, affected: list[str], causing: list[str], ratios: bool) -> Chart:
    """What one type does to another: counts of events set off, or ratios of rates."""
    frame = pl.DataFrame(
        {
            "affected": np.repeat(affected, len(causing)),
            "causing": np.tile(causing, len(affected)),
            "value": values.ravel(),
            "shade": np.clip(np.log(values) / np.log(10), -1, 1).ravel()
            if ratios
            else (values / max(values.max(), 1e-9)).ravel(),
        }
    )
    base = alt.Chart(frame).encode(
        alt.X(
            "causing:N",
            sort=causing,
            title="After an event of this type",
            axis=alt.Axis(labelAngle=-35),
        ),
        alt.Y("affected:N", sort=affected, title="Effect on this type"),
    )
    shades = alt.Scale(
        domain=[-1, 0, 1], range=["#e69f00", "#ffffff", "#6fa8dc"], interpolate="rgb"
    )
    cells = base.mark_rect(stroke="#e8ebef").encode(alt.Color("shade:Q", scale=shades, legend=None))
    text = base.mark_text(color="#1b222b").encode(alt.Text("value:Q", format=".2f"))
    chart: Chart = (cells + text).properties(width=56 * len(causing), height=32 * len(affected))
    return chart


def score_chart(pooled: pl.DataFrame, folds: pl.DataFrame, measure: str) -> Chart:
    """One measure for each model: pooled, and on each fold."""
    pooled, folds = pooled.drop_nulls(measure), folds.drop_nulls(measure)
    x = alt.X(
        f"{measure}:Q",
        title=measure.replace("_", " ").capitalize(),
        axis=alt.Axis(tickCount=5),
        scale=alt.Scale(zero=False),
    )
    y = alt.Y("model:N", title=None, scale=alt.Scale(domain=pooled["model"].to_list()))
    each = alt.Chart(folds).mark_tick(color=MUTED, size=10).encode(x, y)
    overall = (
        alt.Chart(pooled).mark_point(filled=True, size=80, color=ACCENT, opacity=1).encode(x, y)
    )
    chart: Chart = (each + overall).properties(width=380, height=26 * len(pooled))
    return chart


def histogram(values: pl.Series, title: str) -> Chart:
    counts, edges = np.histogram(values.to_numpy(), 30, (0, max(values.to_numpy().max(), 1e-6)))
    frame = pl.DataFrame({"low": edges[:-1], "high": edges[1:], "count": counts})
    chart: Chart = (
        alt.Chart(frame)
        .mark_bar()
        .encode(
            alt.X("low:Q", title=title, bin="binned", axis=alt.Axis(format=".2~r", tickCount=8)),
            alt.Y("count:Q", title="Sequences"),
            x2="high:Q",
        )
    )
    return chart.properties(width=520, height=220)
