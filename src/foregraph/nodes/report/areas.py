"""The page of counts or periods, which is written to be published as it is."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from foregraph.nodes.data.graph import Graph
from foregraph.nodes.report import maps
from foregraph.nodes.report.wording import AreaWording
from foregraph.report.charts import ACCENT, MUTED, Chart, drawing, log_scale
from foregraph.report.page import number, render

_MAX_POINTS = 1500
_MAX_ROWS = 4000


def main_chart(wording: AreaWording) -> Chart:
    return _trend(wording) if wording.inputs.panel else _funnel(wording)


def _funnel(wording: AreaWording) -> Chart:
    sizes = np.asarray(wording.inputs.data.exposure)
    rows = np.flatnonzero(sizes > 0)
    rows = rows[:: 1 + len(rows) // _MAX_POINTS]
    cells, name = wording.cells[rows], wording.settings["exposure"]
    with drawing(f"Size of the area ({name})", wording.unit, 640, 340) as (chart, axes):
        dots: dict[str, Any] = {
            "marker": "o",
            "linestyle": "",
            "markeredgewidth": 0,
            "markersize": 3.5,
        }
        axes.plot(sizes[rows], cells["crude_rate"], color=MUTED, alpha=0.6, label="raw", **dots)
        axes.plot(sizes[rows], cells["rate"], color=ACCENT, alpha=0.6, label="estimated", **dots)
        axes.axhline(wording.overall[0], color="#1b222b", linewidth=1, label="all areas")
        log_scale(axes, "x")
        axes.legend()
    return chart


def _trend(wording: AreaWording) -> Chart:
    now, times = wording.latest, wording.inputs.data.times
    values = wording.cells[wording.columns[0]].to_numpy().reshape(-1, len(times))[:, : now + 1]
    with drawing("", wording.unit, 640, 320) as (chart, axes):
        band = np.quantile(values, [0.1, 0.9], axis=0)
        axes.fill_between(
            times[: now + 1], *band, color=MUTED, alpha=0.2, label="middle 80% of areas"
        )
        axes.plot(
            times[: now + 1], wording.overall[: now + 1], "o-", color=ACCENT, label="all areas"
        )
        ahead = slice(now, now + 2)
        axes.plot(
            times[ahead],
            wording.overall[ahead],
            "o--",
            color=ACCENT,
            mfc="white",
            markevery=[1],
            label="forecast",
        )
        every = int(np.diff(MaxNLocator(8, integer=True).tick_values(0, now + 1))[0])
        shown = range(now + 1, -1, -every)
        axes.set_xticks(times[list(shown)], [wording.label(index) for index in shown])
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return chart


def _words(values: pl.Series) -> pl.Series:
    return pl.Series([number(value) for value in values], dtype=pl.String)


def _chances(chances: pl.Series) -> pl.Series:
    """No model is sure enough to say 0% or 100%."""
    words = ["<1%" if p < 0.01 else ">99%" if p > 0.99 else f"{p:.0%}" for p in chances]
    return pl.Series(words, dtype=pl.String)


def _table(wording: AreaWording) -> pl.DataFrame:
    """A row for each area, as text. A suppressed count is shown as it was published."""
    data, now, (value, lower, upper) = wording.inputs.data, wording.latest, wording.columns
    cells, rows = wording.period(now), slice(now, None, len(data.times))
    columns = {"Area": maps.names(wording.inputs)}
    if data.exposure is not None:
        ranges = np.full((len(cells), 2), np.nan) if data.censored is None else data.censored[rows]
        columns["Count"] = pl.Series(
            [_count(*row) for row in np.column_stack([data.target[rows], ranges]).tolist()]
        )
        columns["Size"] = _words(pl.Series(data.exposure[rows]))
        columns["Raw rate"] = _words(cells["crude_rate"])
    spans = _words(cells[lower]) + " to " + _words(cells[upper])
    columns["Estimated rate" if wording.has_counts else "Value"] = _words(cells[value])
    columns["Range"] = spans if wording.has_counts else spans.set(~cells["filled"], "known")
    for column, threshold in wording.thresholds.items():
        columns[f"Chance above {threshold}"] = _chances(cells[column])
    if wording.inputs.panel:
        ahead = wording.period(now + 1)
        span = " (" + _words(ahead[lower]) + " to " + _words(ahead[upper]) + ")"
        columns[f"Forecast for {wording.label(now + 1)}"] = _words(ahead[value]) + span
    return pl.DataFrame(columns)


def _count(count: float, low: float, high: float) -> str:
    if np.isnan(low):
        return "–" if np.isnan(count) else f"{count:,.0f}"
    return f"suppressed ({low:g}{f' to {high:g}' if np.isfinite(high) else ' or more'})"


def area_page(wording: AreaWording, **context: Any) -> str:
    inputs, value, now = wording.inputs, wording.columns[0], wording.latest
    page, cells, table = (
        maps.page(inputs, Graph(inputs.data.adjacency)),
        wording.period(now),
        _table(wording),
    )
    drawn, shown = cells[page.nodes], table[page.nodes]
    estimate = shown["Estimated rate" if wording.has_counts else "Value"]
    tips = shown["Area"] + ": " + estimate + " (" + shown["Range"] + ")"
    values = drawn[value].to_numpy()
    forecast = None
    if inputs.panel:
        ahead = wording.period(now + 1)[value].to_numpy()[page.nodes]
        values = np.r_[values, ahead]  # one scale serves both maps
        title = f"{wording.unit}, forecast for {wording.label(now + 1)}"
        forecast = maps.by_quantile(title, ahead, scale=values), shown["Area"] + ": " + shown[:, -1]
    exceedances = [
        (
            maps.by_chance(f"Chance of being above {threshold}", drawn[column].to_numpy()),
            shown["Area"] + ": " + shown[f"Chance above {threshold}"],
        )
        for column, threshold in wording.thresholds.items()
    ]
    headings = {
        "Count": inputs.target,
        "Size": wording.settings.get("exposure"),
        "Range": f"{wording.level} range",
    }
    return render(
        "nodes/report/templates/areas.html",
        **context,
        wording=wording,
        drawing=page,
        marks=page.centres[drawn["filled"].to_numpy()].tolist(),
        estimates=(
            maps.by_quantile(wording.unit + wording.when, drawn[value].to_numpy(), scale=values),
            tips,
        ),
        exceedances=exceedances,
        forecast=forecast,
        headings=[headings.get(column, column) for column in table.columns],
        rows=table[cells[value].arg_sort(descending=True)[:_MAX_ROWS]].rows(),
    )
