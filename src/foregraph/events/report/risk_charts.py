"""Charts of risks and effects, in the terms that a clinician reads them."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from foregraph.events.report.charts import legend
from foregraph.report.charts import (
    ACCENT,
    MUTED,
    PALETTE,
    Chart,
    drawing,
    identity_line,
    in_percent,
    intervals,
    log_scale,
    panels,
    short,
    small_multiples,
)

_RAISES = "#d55e00"


def _band(axes: Axes, x: pl.Series, rows: pl.DataFrame, value: str, colour: str) -> None:
    y, lower, upper = rows[value, "lower", "upper"].to_numpy().T
    axes.fill_between(x.to_numpy(), lower, upper, color=colour, alpha=0.15, linewidth=0)
    axes.plot(x.to_numpy(), y, color=colour)


def calibration_curve(groups: pl.DataFrame) -> Chart:
    """From the rows of calibration.csv for one question. It draws those for all patients."""
    own = groups.filter(pl.col("by").is_null())
    expected = own["expected"].to_numpy()
    with drawing("Predicted risk", "Observed risk", 340, 320) as (chart, axes):
        axes.vlines(expected, *own["observed_lower", "observed_upper"].to_numpy().T, alpha=0.5)
        axes.plot(expected, own["observed"], "o-", color=ACCENT, linewidth=1)
        axes.update_datalim([(0, 0)])
        axes.margins(0.04)
        identity_line(axes)
        in_percent(axes.xaxis, axes.yaxis)
    return chart


def decision_curve(benefit: pl.DataFrame, name: str, highest: float) -> Chart:
    """Up to the highest threshold that matters."""
    rows = benefit.filter(pl.col("threshold") <= np.clip(highest, 0.01, 0.8))
    rules = {"model": name, "cox": "Cox", "treat_all": "treat all"}
    rules = {column: label for column, label in rules.items() if rows[column].count()}
    with drawing("Treat at this risk or above", "Net benefit per 100", 340, 320) as (chart, axes):
        for order, column in enumerate(rules):
            axes.plot(rows["threshold"], 100 * rows[column], zorder=5 - order)
        axes.axhline(0, color="#222222", linewidth=1)
        top = 100 * max(rows[list(rules)].to_numpy().max(), 1e-3)
        axes.set(ylim=(-0.15 * top, 1.1 * top))
        in_percent(axes.xaxis)
        legend(chart, list(rules.values()))
    return chart


def ratio_forest(labels: list[str], figures: pl.DataFrame, title: str, width: int = 380) -> Chart:
    """Ratios with their limits, in three columns, about a line at 1."""
    with drawing(title, width=width, height=max(80 + 19 * len(labels), 130)) as (chart, axes):
        intervals(axes, short(labels, 40), *np.clip(figures.to_numpy().T, 1e-2, 1e3))
        axes.axvline(1, color=MUTED, linestyle="--", linewidth=1)
        axes.plot([0.7, 1.4], [0, 0], alpha=0)  # so that a small difference looks small
        log_scale(axes, "x")
    return chart


def effects_chart(effects: pl.DataFrame) -> Chart:
    """One outcome's mean risk against each covariate, the strongest first."""
    parts = effects.partition_by("covariate")
    parts.sort(key=lambda own: -np.ptp(own["risk"].to_numpy()))
    with small_multiples(len(parts), 4, 250, 185, sharey=True) as (chart, each):
        for axes, own in zip(each, parts, strict=True):
            if own["number"].has_nulls() or len(own) <= 2:
                axes.bar(range(len(own)), own["risk"], 0.55, color=ACCENT)
                slant: Any = {"rotation": 25, "ha": "right"} if len(own) > 3 else {}
                axes.set_xticks(range(len(own)), short(own["value"].to_list(), 12), **slant)
            else:
                axes.plot(own["number"], own["risk"], "o-", color=ACCENT)
            axes.set(title=short([own["covariate"][0]])[0])
        each[0].set_ylim(0, 1.1 * max(effects["risk"].to_numpy().max(), 1e-4))
        in_percent(each[0].yaxis)
        chart.supylabel("Mean risk", fontsize="medium")
    return chart


def mean_cumulative_chart(curves: pl.DataFrame, time: pl.Expr, time_title: str) -> Chart:
    """A panel for each outcome and a line for each group, while ten of it are at risk."""
    enough = pl.col("at_risk") >= pl.min_horizontal(10, pl.col("at_risk").max().over("group"))
    groups = curves["group"].unique(maintain_order=True).head(len(PALETTE)).to_list()
    parts = curves.filter(enough).with_columns(time=time).partition_by("outcome")
    with small_multiples(len(parts), 3, 330, 270) as (chart, each):
        for axes, own in zip(each, parts, strict=True):
            for group, colour in zip(groups, PALETTE, strict=False):
                rows = own.filter(pl.col("group").eq_missing(group))
                _band(axes, rows["time"], rows, "mean", colour)
            axes.set(title=short([own["outcome"][0]])[0], xlabel=time_title, ylim=(0, None))
        each[0].set(ylabel="Mean events so far, per patient")
        if groups != [None]:
            legend(chart, groups)
    return chart


def patient_chart(curve: pl.DataFrame, drivers: pl.DataFrame, time_title: str, top: float) -> Chart:
    """One patient's risk by each time, beside what raises and lowers it."""
    start = curve.head(1).with_columns(pl.col("within", "risk", "lower", "upper") * 0)
    curve = pl.concat([start, curve])
    with panels(1, 2, 900, 190) as (chart, (left, right)):
        _band(left, curve["within"], curve, "risk", ACCENT)
        left.set(xlabel=time_title, ylabel="Risk", ylim=(0, max(top, 1e-4) * 1.05))
        in_percent(left.yaxis)
        if not len(drivers):
            right.remove()
            return chart
        points = 100 * drivers["effect"].to_numpy()
        right.barh(range(len(points)), points, 0.6, color=np.where(points > 0, _RAISES, ACCENT))
        right.set_yticks(range(len(points)), short(drivers["label"].to_list(), 44))
        right.set(xlabel="Points of risk added", ylim=(max(len(points), 4) - 0.5, -0.5))
        right.axvline(0, color=MUTED, linewidth=1)
        right.grid(False, axis="y")
    return chart


def risk_histogram(risks: pl.Series, title: str) -> Chart:
    with drawing(title, "Patients", 560, 250) as (chart, axes):
        axes.hist(risks.to_numpy(), 30, range=(0, max(risks.to_numpy().max(), 1e-4)), rwidth=0.92)
        in_percent(axes.xaxis)
    return chart
