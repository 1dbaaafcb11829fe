"""The charts of the results, and the page that shows a prediction."""

from typing import Any

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.evaluation import baselines
from foregraph.nodes.report import maps
from foregraph.nodes.validation.estimate import Estimate, HeldOut
from foregraph.report.charts import (
    ACCENT,
    MUTED,
    Chart,
    drawing,
    heatmap,
    identity_line,
    in_percent,
    small_multiples,
)
from foregraph.report.page import render

_MAX_POINTS = 2000
_MAX_CLASSES = 20


def _against_observed(held: HeldOut) -> Chart:
    every = slice(None, None, 1 + len(held.value) // _MAX_POINTS)
    with drawing("Observed", "Predicted while held out") as (chart, axes):
        axes.plot(held.observed[every], held.value[every], "o", alpha=0.45, markeredgewidth=0)
        identity_line(axes)
    return chart


def _confusion(held: HeldOut, classes: tuple[str, ...]) -> Chart:
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (held.value.astype(int), held.observed.astype(int)), 1)
    totals = counts.sum(axis=0)
    shown = np.sort(np.argsort(-totals, kind="stable")[:_MAX_CLASSES])
    counts, names = counts[np.ix_(shown, shown)], [classes[i] for i in shown]
    texts = np.where(counts, counts.astype(str), "")
    with drawing("Observed", "Predicted while held out", height=380) as (chart, axes):
        heatmap(axes, counts / np.maximum(totals[shown], 1), texts, names, names)
    return chart


def main_chart(estimate: Estimate) -> Chart:
    """With no held-out labels to show, the distribution of the predictions."""
    held, classes = estimate.held_out, estimate.classes
    if held:
        return _confusion(held, classes) if classes else _against_observed(held)
    with drawing("Prediction", "Nodes") as (chart, axes):
        if classes:
            axes.bar(classes, np.bincount(estimate.value.astype(int), minlength=len(classes)))
        else:
            axes.hist(estimate.value, bins=30)
    return chart


def _coverage(table: pl.DataFrame, classes: bool) -> Chart:
    x, y = ("Stated probability", "Share that were right") if classes else ("Level", "Coverage")
    with drawing(x, y) as (chart, axes):
        axes.plot(table["promised"], table["achieved"], "o-")
        identity_line(axes)
        in_percent(axes.xaxis, axes.yaxis)
    return chart


def prediction_page(inputs: NodeInputs, estimate: Estimate, level: float, **context: Any) -> str:
    held = estimate.held_out
    page = maps.page(inputs, held.problem.graph if held else Graph(inputs.data.adjacency))
    choropleths, values = maps.choropleths(estimate, page.nodes, inputs.target, level)
    names = maps.names(inputs).gather(page.nodes)
    is_class = bool(estimate.classes)
    return render(
        "nodes/report/templates/prediction.html",
        **context,
        drawing=page,
        choropleths=choropleths,
        tips=[f"{name}: {value}" for name, value in zip(names, values, strict=True)],
        marks=page.centres[~estimate.known[page.nodes]].tolist(),
        coverage=_coverage(baselines.coverage(held, level), is_class) if held else None,
        terciles=baselines.coverage_by_group(held, level) if held and not is_class else None,
    )


def comparison_chart(splits: pl.DataFrame, metric: str, title: str) -> Chart:
    outcomes = splits.partition_by("outcome", maintain_order=True)
    with small_multiples(len(outcomes), 3, 330, 210) as (chart, grid):
        for axes, outcome in zip(grid, outcomes, strict=True):
            means = outcome.group_by("model", maintain_order=True).agg(pl.mean(metric))
            axes.plot(outcome[metric], outcome["model"].to_list(), "o", color=MUTED, alpha=0.6)
            axes.plot(means[metric], means["model"].to_list(), "|", ms=14, mew=3, color=ACCENT)
            axes.set(title=outcome["outcome"][0], xlabel=title, ylim=(len(means) - 0.5, -0.5))
    return chart


def draws_chart(inputs: NodeInputs, draws: Floats) -> Chart:
    data, shares = inputs.data, np.linspace(0.005, 0.995, 100)
    with drawing(inputs.target, "Share of nodes below") as (chart, axes):
        axes.plot(np.nanquantile(draws[:20], shares, axis=1), shares, color="#b9c0c8")[0].set_label(
            "draws"
        )
        if data.known.any():
            axes.plot(np.quantile(data.target[data.known], shares), shares, label="known values")
        in_percent(axes.yaxis)
        axes.legend()
    return chart
