"""The charts of the link reports."""

import altair as alt
import numpy as np
import polars as pl

from foregraph.links.data.history import History
from foregraph.links.evaluation.evidence import Evidence
from foregraph.links.ranking.rate import Rate
from foregraph.report.charts import ACCENT, MUTED, Chart, diagonal, series_colour
from foregraph.tables.dates import day_date


def _bars(labels: list[str], shares: list[float], title: str) -> Chart:
    chart: Chart = (
        alt.Chart(pl.DataFrame({"label": labels, "share": shares}))
        .mark_bar(color=ACCENT)
        .encode(
            x=alt.X("share:Q", title=title, axis=alt.Axis(format="%")),
            y=alt.Y("label:N", title=None, sort=None, axis=alt.Axis(labelLimit=400)),
        )
    )
    return chart


def leading_links(table: pl.DataFrame, column: str) -> Chart:
    labels = table["source_name"] + " – " + table["target_name"]
    return _bars(
        labels.to_list(), table[column].to_list(), f"Probability of linking within {column[2:]}"
    )


def bridge_shares(evidence: Evidence) -> Chart:
    bridges = evidence.bridges
    return _bars(
        [b.name for b in bridges], [b.share for b in bridges], "Share of the two-step walk"
    )


def precision_curves(curves: pl.DataFrame) -> Chart:
    methods = curves["method"].unique(maintain_order=True).to_list()
    chart: Chart = (
        alt.Chart(curves, width=380)
        .mark_line()
        .encode(
            x=alt.X("rank:Q", title="Length of the list", scale=alt.Scale(type="log", nice=False)),
            y=alt.Y("precision:Q", title="Share that linked", axis=alt.Axis(format="%")),
            color=series_colour("method", methods),
            strokeWidth=alt.condition(alt.datum.method == methods[0], alt.value(3), alt.value(1.3)),
        )
    )
    return chart


def calibration(bands: pl.DataFrame) -> Chart:
    shares = bands.with_columns(pl.col("predicted", "observed") / pl.col("pairs"))
    top = 1.1 * float(shares.select("predicted", "observed").to_numpy().max())
    points = (
        alt.Chart(shares, width=280)
        .mark_circle(size=80, opacity=1)
        .encode(
            x=alt.X("predicted:Q", title="Predicted", axis=alt.Axis(format="%")),
            y=alt.Y("observed:Q", title="Observed", axis=alt.Axis(format="%")),
        )
    )
    chart: Chart = points + diagonal(0, top)
    return chart


def new_links(rate: Rate, history: History, steps: float) -> Chart:
    """The past counts and the expected ones, each at the end of its step."""
    ahead = int(np.ceil(steps))
    ends = [history.day(back) for back in range(len(rate.past) - 1, -ahead - 1, -1)]
    labels = [
        day_date(day).isoformat()[: {0: 10, 12: 4}.get(history.step.months, 7)] for day in ends
    ]
    links, spread = (
        np.r_[rate.past, rate.expected[:ahead]],
        np.r_[np.ones_like(rate.past), rate.spread[:ahead]],
    )
    kinds = ["observed"] * len(rate.past) + ["expected"] * ahead
    frame = pl.DataFrame(
        {
            "end": labels,
            "links": links,
            "low": links / spread,
            "high": links * spread,
            "kind": kinds,
        }
    )
    base = alt.Chart(frame, width=520, height=200).encode(
        x=alt.X(
            "end:O",
            title=f"{history.step.label()} ending",
            axis=alt.Axis(labelAngle=0, labelOverlap=True),
        )
    )
    colours = alt.Scale(domain=["observed", "expected"], range=[MUTED, ACCENT])
    bars = base.mark_bar().encode(
        y=alt.Y("links:Q", title="New links"), color=alt.Color("kind:N", title=None, scale=colours)
    )
    chart: Chart = bars + base.mark_rule(color="#222", strokeWidth=1.5).encode(
        y="low:Q", y2="high:Q"
    )
    return chart


def model_scores(table: pl.DataFrame, column: str, title: str) -> Chart:
    """A point a model, with its interval if the table has one."""
    base = alt.Chart(table.drop_nulls(column), width=340).encode(
        y=alt.Y("model:N", title=None, sort=None)
    )
    chart: Chart = base.mark_circle(size=60, opacity=1).encode(
        x=alt.X(f"{column}:Q", title=title, scale=alt.Scale(zero=False))
    )
    if f"{column}_low" in table.columns:
        chart += base.mark_rule().encode(x=f"{column}_low:Q", x2=f"{column}_high:Q")
    return chart
