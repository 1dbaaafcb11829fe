"""The Matplotlib charts of the link results. Those of a forecast's page are in `figures`."""

from collections.abc import Sequence

import polars as pl

from foregraph.links.evaluation.evidence import Evidence
from foregraph.report.charts import (
    ACCENT,
    Chart,
    drawing,
    identity_line,
    in_percent,
    intervals,
    short,
)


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


def model_scores(table: pl.DataFrame, column: str, title: str) -> Chart:
    """A point a model, with its interval if the table has one."""
    scored = table.drop_nulls(column)
    bounds = [scored[name] for name in (f"{column}_low", f"{column}_high") if name in scored]
    with drawing(title, height=70 + 22 * len(scored)) as (chart, axes):
        intervals(axes, scored["model"].to_list(), scored[column], *bounds)
    return chart
