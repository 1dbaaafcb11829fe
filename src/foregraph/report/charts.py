"""One look for every chart, and charts as SVG that needs no script or network."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from foregraph.arrays import Floats
from foregraph.report.colours import ACCENT as ACCENT
from foregraph.report.colours import GRID
from foregraph.report.colours import MUTED as MUTED
from foregraph.report.colours import PALETTE as PALETTE

_PIXELS_AN_INCH = 96
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "grid.color": GRID,
    "legend.frameon": False,
    "lines.markersize": 4,
    # Text stays text, in the browser's own fonts, and a user's dollar signs are no formula.
    "svg.fonttype": "none",
    "svg.hashsalt": "foregraph",
    "text.parse_math": False,
}


class Chart(Figure):
    """A Matplotlib figure that a notebook shows without pyplot, whose state is the host's."""

    def _repr_svg_(self) -> str:
        return str(svg(self))


@contextmanager
def panels(
    rows: int, columns: int, width: int, height: int, **shared: Any
) -> Iterator[tuple[Chart, list[Axes]]]:
    """A grid of axes to draw on within the block. The size is the whole chart's, in pixels."""
    with mpl.rc_context(_STYLE):
        size = width / _PIXELS_AN_INCH, height / _PIXELS_AN_INCH
        chart = Chart(figsize=size, layout="constrained")
        yield chart, list(chart.subplots(rows, columns, squeeze=False, **shared).flat)


@contextmanager
def drawing(
    x: str = "", y: str = "", width: int = 480, height: int = 310
) -> Iterator[tuple[Chart, Axes]]:
    """One pair of axes with these titles."""
    with panels(1, 1, width, height) as (chart, (axes,)):
        axes.set(xlabel=x, ylabel=y)
        yield chart, axes


@contextmanager
def small_multiples(
    count: int, across: int, width: int, height: int, **shared: Any
) -> Iterator[tuple[Chart, list[Axes]]]:
    """So many panels, each of this size, in even rows of up to `across`."""
    rows = math.ceil(count / across)
    columns = math.ceil(count / rows)
    with panels(rows, columns, 60 + width * columns, 30 + height * rows, **shared) as (chart, grid):
        for spare in grid[count:]:
            spare.remove()
        yield chart, grid[:count]


def in_percent(*axes: Axis) -> None:
    """Label shares as round percentages."""
    for axis in axes:
        if axis.get_scale() == "linear":
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")


def heatmap(
    axes: Axes, shades: Floats, texts: ArrayLike, rows: Sequence[str], columns: Sequence[str]
) -> None:
    """A labelled matrix, read from the top. Shades run from orange at -1 to blue at 1."""
    colours = LinearSegmentedColormap.from_list("", [PALETTE[1], "#ffffff", "#6fa8dc"])
    axes.pcolormesh(shades, cmap=colours, vmin=-1, vmax=1, edgecolor=GRID)
    for (row, column), text in np.ndenumerate(np.asarray(texts)):
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center")
    axes.set_xticks(np.arange(len(columns)) + 0.5, short(columns), rotation=35, ha="right")
    axes.set_yticks(np.arange(len(rows)) + 0.5, short(rows))
    axes.invert_yaxis()


def short(labels: Sequence[str], most: int = 28) -> list[str]:
    return [x if len(x) <= most else x[: most - 1] + "…" for x in labels]


def identity_line(axes: Axes) -> None:
    """The dashed line on which predicted equals observed, over what has been drawn."""
    ends = *axes.get_xlim(), *axes.get_ylim()
    span = min(ends), max(ends)
    axes.plot(span, span, color=MUTED, linestyle="--", linewidth=1, zorder=1)
    axes.set(xlim=span, ylim=span)


def log_scale(axes: Axes, along: str) -> None:
    """Make "x", "y" or "xy" logarithmic, with plain numbers where Matplotlib writes formulas."""
    for name in along:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        low, high = axis.get_view_interval()
        steps = (1,) if high > 300 * low else (1, 2, 5) if high > 4 * low else range(1, 10)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_locator(NullLocator())


def intervals(
    axes: Axes, labels: Sequence[str], value: Any, lower: Any = None, upper: Any = None
) -> None:
    """A forest plot: a row for each label, from the top, with a dot and any interval."""
    rows = range(len(labels))
    if lower is not None:
        axes.hlines(rows, lower, upper, color=ACCENT)
    axes.plot(value, rows, "o", color=ACCENT)
    axes.set_yticks(rows, labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def svg(chart: Chart) -> Markup:
    """A chart as inline SVG, in which Matplotlib has escaped all text."""
    file = io.StringIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # The font here only measures the text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        chart.savefig(file, format="svg", transparent=True, metadata=no_metadata)
    # Matplotlib styles every element, which on a page would also square the maps' dots away.
    text = file.getvalue().replace('text/css">*{', 'text/css">[id^=figure] *{', 1)
    return Markup(text[text.index("<svg") :])
