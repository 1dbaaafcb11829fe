"""The charts of a corpus's description, and of a sample."""

import altair as alt
import polars as pl

from foregraph.report.charts import Chart, series_colour


def degree_chart(distribution: pl.DataFrame, series: str) -> Chart:
    """For each `series`, the share of its nodes with at least each degree, on log scales."""
    at_least = pl.col("nodes").cum_sum(reverse=True) / pl.col("nodes").sum()
    shares = distribution.with_columns(share=at_least.over(series)).filter(pl.col("degree") > 0)
    log_scale = alt.Scale(type="log", nice=False)
    chart: Chart = (
        alt.Chart(shares)
        .mark_line(interpolate="step-before", point=len(shares) < 20)
        .encode(
            x=alt.X("degree:Q", title="Degree", scale=log_scale, axis=alt.Axis(tickCount=4)),
            y=alt.Y("share:Q", title="Share with at least this degree", scale=log_scale).axis(
                format="~%", tickCount=4
            ),
            color=series_colour(
                series, shares[series].unique(maintain_order=True).to_list()
            ).legend(orient="top"),
        )
    )
    return chart


def formation_chart(formation: pl.DataFrame) -> Chart:
    kinds = formation["kind"].unique(maintain_order=True).to_list()
    periods = formation["period"].n_unique()
    is_monthly = len(formation) and len(formation["period"][0]) > 4
    start = pl.col("period").str.pad_end(10, " ").str.replace_all("   ", "-01")
    when = alt.Axis(format="%b %Y" if is_monthly else "%Y", tickCount=min(max(periods - 1, 1), 6))
    chart: Chart = (
        alt.Chart(formation.with_columns(start=start))
        .mark_line(point=periods < 40)
        .encode(
            x=alt.X("start:T", title=None, axis=when, scale=alt.Scale(type="utc")),
            y=alt.Y("edges:Q", title=f"New edges a {'month' if is_monthly else 'year'}"),
            color=series_colour("kind", kinds).legend(orient="top"),
        )
    )
    return chart


def path_chart(paths: pl.DataFrame) -> Chart:
    shares = paths.with_columns(share=pl.col("pairs") / pl.col("pairs").sum())
    chart: Chart = (
        alt.Chart(shares, width=400, height=200)
        .mark_bar()
        .encode(
            x=alt.X("steps:O", title="Steps", axis=alt.Axis(labelAngle=0, labelOverlap=True)),
            y=alt.Y("share:Q", title="Share of pairs", axis=alt.Axis(format="%")),
        )
    )
    return chart
