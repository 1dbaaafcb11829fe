"""The three charts of a forecast's page, as the coordinates that templates/chart.svg draws.

Loading Matplotlib and drawing with it would take as long as all the rest of a second question.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup
from numpy.typing import ArrayLike

from foregraph.links.data.calendar import iso
from foregraph.links.data.history import History
from foregraph.links.ranking.rate import Rate
from foregraph.report import colours
from foregraph.report.page import render

_MOST_INTERVALS = 6


class _Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: dict[float, str]


class _Series(NamedTuple):
    """`mark` is "line", "dots", "bars", or "ranges", whose points come in twos."""

    mark: str
    x: ArrayLike
    y: ArrayLike
    colour: str
    label: str = ""
    size: float = 1.5
    dashes: str = "none"


def _from_zero(title: str, most: float, label: Callable[[float], str], least: float) -> _Axis:
    """An axis that reaches `most` in round steps of at least `least`."""
    rough = max(most / _MOST_INTERVALS, least)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough)
    ticks = [step * number for number in range(max(1, math.ceil(most / step)) + 1)]
    return _Axis(title, 0, ticks[-1], {tick: label(tick) for tick in ticks})


def _shares(title: str, most: float) -> _Axis:
    return _from_zero(title, most, lambda share: f"{100 * share:.4g}%", least=1e-6)


def _draw(x: _Axis, y: _Axis, series: Sequence[_Series], width: int, height: int = 310) -> Markup:
    """The size is in pixels, and leaves out the legend."""
    left, right = 34 + 7 * max(map(len, y.ticks.values())), width - 22
    top, bottom = 10, height - 42

    def points(across: ArrayLike, up: ArrayLike) -> list[tuple[float, float]]:
        xs = np.interp(np.asarray(across, float), (x.low, x.high), (left, right))
        ys = np.interp(np.asarray(up, float), (y.low, y.high), (bottom, top))
        return list(zip(*(a.round(1).tolist() for a in np.broadcast_arrays(xs, ys)), strict=True))

    longest = max(len(each.label) for each in series)
    context: dict[str, Any] = {
        "size": (width + (longest and 24 + 7 * longest), height),
        "frame": (left, top, right, bottom),
        "titles": (x.title, y.title),
        "x_ticks": zip(points(list(x.ticks), 0), x.ticks.values(), strict=True),
        "y_ticks": zip(points(0, list(y.ticks)), y.ticks.values(), strict=True),
        "series": [(each, points(each.x, each.y)) for each in series],
        "bar_width": round(0.8 * (right - left) / (x.high - x.low), 1),
    }
    return Markup(render("links/report/templates/chart.svg", colours=colours, **context))


def precision_curves(curves: pl.DataFrame) -> Markup:
    """A line a method; the first is the model's."""
    series = [
        _Series("line", curve["rank"].log10(), curve["precision"], colour, curve["method"][0])
        for curve, colour in zip(curves.partition_by("method"), colours.PALETTE, strict=False)
    ]
    series[0] = series[0]._replace(size=3)
    ranks = curves["rank"].to_numpy()
    first, last = ranks.min(), max(ranks.max(), 2)
    sizes = (1,) if last > 300 * first else (1, 2, 5)
    round_ranks = (size * 10**power for power in range(7) for size in sizes)
    ticks = {math.log10(rank): f"{rank:,}" for rank in round_ranks if first <= rank <= last}
    x = _Axis("Length of the list", math.log10(first), math.log10(last), ticks)
    return _draw(x, _shares("Share that linked", curves["precision"].to_numpy().max()), series, 450)


def calibration(bands: pl.DataFrame) -> Markup:
    """A point for each band of ranks, from its counts of pairs and of links."""
    shares = bands.select(pl.col("predicted", "observed") / pl.col("pairs")).to_numpy().T
    x = _shares("Predicted", shares.max())
    series = [
        _Series("line", [0, x.high], [0, x.high], colours.MUTED, size=1, dashes="5 3"),
        _Series("dots", shares[0], shares[1], colours.ACCENT, size=4),
    ]
    return _draw(x, x._replace(title="Observed"), series, 340)


def new_links(rate: Rate, history: History, steps: float) -> Markup:
    """The past counts and the expected ones, each at the end of its step."""
    past, ahead = len(rate.past), math.ceil(steps)
    digits = {0: 10, 12: 4}.get(history.step.months, 7)
    ends = [iso(history.day(back))[:digits] for back in range(past - 1, -ahead - 1, -1)]
    expected, spread, later = rate.expected[:ahead], rate.spread[:ahead], past + np.arange(ahead)
    bounds = np.c_[expected / spread, expected * spread].ravel()
    ticks = range(0, len(ends), 1 + len(ends) * digits // 56)
    x = _Axis(f"{history.step.label()} ending", -0.6, len(ends) - 0.4, {t: ends[t] for t in ticks})
    y = _from_zero("New links", np.r_[rate.past, bounds].max(), "{:,.0f}".format, least=1)
    series = [
        _Series("bars", np.arange(past), rate.past, colours.MUTED, "observed"),
        _Series("bars", later, expected, colours.ACCENT, "expected"),
        _Series("ranges", later.repeat(2), bounds, colours.PALETTE[-1]),
    ]
    return _draw(x, y, series, 600, 250)
