"""The charts of the link reports."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foregraph.links.data.history import History
from foregraph.links.evaluation.evidence import Evidence
from foregraph.links.ranking.rate import Rate
from foregraph.report.charts import (
    ACCENT,
    MUTED,
    Chart,
    drawing,
    identity_line,
    in_percent,
    intervals,
    log_scale,
    short,
)
from foregraph.tables.dates import day_date


def _bars(labels: Sequence[str], shares: Sequence[float], title: str) -> Chart:
    with drawing(title, width=720, height=70 + 20 * len(labels)) as (chart, axes):
        rows = range(len(labels))
        axes.barh(rows, shares, color=ACCENT)
        axes.set_yticks(rows, short(labels, 69))
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        in_percent(axes.xaxis)
    return chart


def leading_links(table: pl.DataFrame, column: str) -> Chart:
    labels = table["source_name"] + " – " + table["target_name"]
    title = f"Probability of linking within {column[2:]}"
    return _bars(labels.to_list(), table[column].fill_null(0).to_list(), title)


def bridge_shares(evidence: Evidence) -> Chart:
    bridges = evidence.bridges
    return _bars([b.name for b in bridges], [b.share for b in bridges], "Share of the walk")


def precision_curves(curves: pl.DataFrame) -> Chart:
    """A line a method; the first is the model's."""
    with drawing("Length of the list", "Share that linked", width=620) as (chart, axes):
        for place, curve in enumerate(curves.partition_by("method")):
            width, name = 1.1 if place else 2.4, curve["method"][0]
            axes.plot(curve["rank"], curve["precision"], label=name, lw=width, zorder=width + 1)
        log_scale(axes, "x")
        axes.set_ylim(bottom=0)
        in_percent(axes.yaxis)
        chart.legend(loc="outside right upper")
    return chart


def calibration(bands: pl.DataFrame) -> Chart:
    """A point for each band of ranks, from its counts of pairs and of links."""
    with drawing("Predicted", "Observed", width=340) as (chart, axes):
        predicted, observed = (bands[name] / bands["pairs"] for name in ("predicted", "observed"))
        axes.plot(predicted, observed, "o", markersize=6, clip_on=False)
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        identity_line(axes)
        in_percent(axes.xaxis, axes.yaxis)
    return chart


def new_links(rate: Rate, history: History, steps: float) -> Chart:
    """The past counts and the expected ones, each at the end of its step."""
    past, ahead = len(rate.past), int(np.ceil(steps))
    digits = {0: 10, 12: 4}.get(history.step.months, 7)
    ends = [day_date(history.day(back)) for back in range(past - 1, -ahead - 1, -1)]
    expected, spread, later = rate.expected[:ahead], rate.spread[:ahead], past + np.arange(ahead)
    with drawing(f"{history.step.label()} ending", "New links", 680, 250) as (chart, axes):
        axes.bar(range(past), rate.past, color=MUTED, label="observed")
        axes.bar(later, expected, color=ACCENT, label="expected")
        axes.vlines(later, expected / spread, expected * spread, color="#222")
        ticks = range(0, len(ends), 1 + len(ends) * digits // 60)
        axes.set_xticks(ticks, [ends[tick].isoformat()[:digits] for tick in ticks])
        axes.yaxis.set_major_formatter("{x:,.10g}")
        axes.grid(axis="x", visible=False)
        chart.legend(loc="outside right upper")
    return chart


def model_scores(table: pl.DataFrame, column: str, title: str) -> Chart:
    """A point a model, with its interval if the table has one."""
    scored = table.drop_nulls(column)
    bounds = [scored[name] for name in (f"{column}_low", f"{column}_high") if name in scored]
    with drawing(title, height=70 + 22 * len(scored)) as (chart, axes):
        intervals(axes, scored["model"].to_list(), scored[column], *bounds)
    return chart
