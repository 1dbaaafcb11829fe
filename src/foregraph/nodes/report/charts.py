"""The charts of the three results, and the page that shows a prediction."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.evaluation import baselines
from foregraph.nodes.report import drawing, maps
from foregraph.nodes.validation.estimate import Estimate, HeldOut
from foregraph.report.charts import ACCENT, MUTED, Chart, diagonal
from foregraph.report.page import render

_MAX_POINTS = 2000
_MAX_CLASSES = 20
_FREE = alt.Scale(zero=False)


def _against_observed(held: HeldOut) -> Chart:
    every = slice(None, None, 1 + len(held.value) // _MAX_POINTS)
    points = pl.DataFrame({"observed": held.observed[every], "predicted": held.value[every]})
    dots = (
        alt.Chart(points)
        .mark_circle(size=18, opacity=0.45, aria=False)
        .encode(
            x=alt.X("observed:Q", title="Observed", scale=_FREE),
            y=alt.Y("predicted:Q", title="Predicted while held out", scale=_FREE),
        )
    )
    chart: Chart = dots + diagonal(held.observed.min(), held.observed.max())
    return chart


def _confusion(held: HeldOut, classes: tuple[str, ...]) -> Chart:
    names = pl.Series(classes)
    observed, predicted = (names.gather(each.astype(int)) for each in (held.observed, held.value))
    shown = observed.value_counts(sort=True)[:_MAX_CLASSES, 0].to_list()
    counts = (
        pl.DataFrame({"observed": observed, "predicted": predicted})
        .group_by("observed", "predicted")
        .len()
        .with_columns(share=pl.col("len") / pl.col("len").sum().over("observed"))
        .filter(pl.col("observed").is_in(shown), pl.col("predicted").is_in(shown))
        .sort("observed", "predicted")
    )
    grid = alt.Chart(counts, width=400, height=260).encode(
        x=alt.X("observed:N", title="Observed"),
        y=alt.Y("predicted:N", title="Predicted while held out"),
    )
    shade = alt.Color("share:Q", scale=alt.Scale(range=["#f3f6fa", "#6fa8dc"]), legend=None)
    chart: Chart = grid.mark_rect().encode(color=shade) + grid.mark_text(color="#1b222b").encode(
        text="len:Q"
    )
    return chart


def main_chart(estimate: Estimate, predictions: pl.Series) -> Chart:
    """With no held-out labels to show, the distribution of the predictions."""
    held, classes = estimate.held_out, estimate.classes
    if held:
        return _confusion(held, classes) if classes else _against_observed(held)
    sample = predictions.gather_every(1 + len(predictions) // _MAX_POINTS).to_frame("prediction")
    x = alt.X("prediction:N") if classes else alt.X("prediction:Q", bin=alt.Bin(maxbins=30))
    chart: Chart = alt.Chart(sample).mark_bar().encode(x=x, y="count()")
    return chart


def _coverage(table: pl.DataFrame, classes: bool) -> Chart:
    titles = ("Stated probability", "Share that were right") if classes else ("Level", "Coverage")
    percent = alt.Axis(format="%")
    line = (
        alt.Chart(table)
        .mark_line(point=True)
        .encode(
            x=alt.X("promised:Q", title=titles[0], scale=_FREE, axis=percent),
            y=alt.Y("achieved:Q", title=titles[1], scale=_FREE, axis=percent),
        )
    )
    chart: Chart = line + diagonal(table["promised"][0], 1)
    return chart


def prediction_page(inputs: NodeInputs, estimate: Estimate, level: float, **context: Any) -> str:
    held = estimate.held_out
    if inputs.regions and len(inputs.regions) <= drawing.MAX_REGIONS:
        page = drawing.draw_regions(inputs.regions)
    else:
        page = drawing.draw_graph(held.problem.graph if held else Graph(inputs.data.adjacency))
    choropleths, values = maps.choropleths(estimate, page.nodes, inputs.target, level)
    names = pl.Series(inputs.data.ids)
    names = (names if inputs.names is None else inputs.names.fill_null(names)).gather(page.nodes)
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
    figure = alt.X(f"{metric}:Q", title=title, scale=_FREE)
    base = alt.Chart(splits, width=280).encode(y=alt.Y("model:N", title=None, sort=None))
    dots = base.mark_circle(color=MUTED, opacity=0.6).encode(x=figure)
    means = base.mark_tick(color=ACCENT, thickness=3).encode(x=figure.aggregate("mean"))
    outcome = alt.Facet(
        "outcome:N", title=None, sort=splits["outcome"].unique(maintain_order=True).to_list()
    )
    chart: Chart = (dots + means).facet(outcome, columns=3).resolve_scale(x="independent")
    return chart


def draws_chart(inputs: NodeInputs, values: Floats) -> Chart:
    data, shares = inputs.data, np.linspace(0.005, 0.995, 100)
    draws = values.reshape(-1, len(data))[:20]
    series = {f"draw {number}": values for number, values in enumerate(draws, 1)}
    if data.known.any():
        series["known values"] = data.target[data.known]
    curves = pl.concat(
        pl.DataFrame({"value": np.quantile(values, shares), "share": shares, "series": name})
        for name, values in series.items()
    ).with_columns(kind=pl.col("series").str.replace(r"draw \d+", "draws"))
    colours = alt.Scale(domain=["known values", "draws"], range=[ACCENT, "#b9c0c8"])
    chart: Chart = (
        alt.Chart(curves)
        .mark_line()
        .encode(
            x=alt.X("value:Q", title=inputs.target, scale=_FREE),
            y=alt.Y("share:Q", title="Share of nodes below", axis=alt.Axis(format="%")),
            color=alt.Color("kind:N", title=None, scale=colours),
            detail="series:N",
        )
    )
    return chart
