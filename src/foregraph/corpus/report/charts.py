"""The charts of a corpus's description, and of a sample."""

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from foregraph.report.charts import Chart, drawing, in_percent, log_scale


def degree_chart(distribution: pl.DataFrame, series: str) -> Chart:
    """For each `series`, the share of its nodes with at least each degree, on log scales."""
    at_least = pl.col("nodes").cum_sum(reverse=True) / pl.col("nodes").sum()
    shares = distribution.with_columns(share=at_least.over(series)).filter(pl.col("degree") > 0)
    with drawing("Degree", "Share with at least this degree") as (chart, axes):
        for (name,), rows in shares.group_by(series, maintain_order=True):
            marker = "o" if len(rows) < 20 else ""
            axes.step(rows["degree"], rows["share"], where="pre", marker=marker, label=name)
        if len(shares):
            log_scale(axes, "xy")
            in_percent(axes.yaxis)
            axes.legend()
    return chart


def formation_chart(formation: pl.DataFrame) -> Chart:
    periods = formation["period"].unique(maintain_order=True).to_list()
    unit = "month" if periods and len(periods[0]) > 4 else "year"
    with drawing("", f"New edges a {unit}") as (chart, axes):
        for (kind,), rows in formation.group_by("kind", maintain_order=True):
            axes.plot(rows["edges"], marker="o" if len(periods) < 40 else "", label=kind)
        ticks = np.arange(0, len(periods), len(periods) // 6 + 1)
        axes.set_xticks(ticks, [periods[tick] for tick in ticks])
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter("{x:,.10g}")
        if periods:
            axes.legend()
    return chart


def path_chart(paths: pl.DataFrame) -> Chart:
    with drawing("Steps", "Share of pairs", 440, 240) as (chart, axes):
        axes.bar(paths["steps"], paths["pairs"] / paths["pairs"].sum())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        in_percent(axes.yaxis)
    return chart
