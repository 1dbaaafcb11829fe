"""One look for every chart, and charts as SVG that needs no script or network."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import altair as alt
import polars as pl
import vl_convert
from markupsafe import Markup

from foregraph.run import log

Chart = alt.Chart | alt.LayerChart | alt.HConcatChart | alt.VConcatChart | alt.FacetChart

ACCENT = "#0b5cad"
MUTED = "#8a94a0"
# Told apart by people with the common kinds of colour blindness; the model comes first.
PALETTE = [ACCENT, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", MUTED, "#332288",
           "#999933", "#882255", "#44aa99", "#222222"]  # fmt: skip
# The renderer's JavaScript engine reserves 64 GB of addresses, and uses few of them.
_ADDRESS_SPACE = 100 * 2**30
_WHY_NOT_DRAWN = "Charts need `ulimit -v` to be 100 GB or more, although they use little memory."
_STYLE: dict[str, Any] = {
    "font": "Helvetica, Arial, sans-serif",
    "background": "transparent",
    "view": {"stroke": None, "continuousWidth": 400, "continuousHeight": 260},
    "axis": {
        "gridColor": "#e8ebef",
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "legend": {"labelFontSize": 11, "labelLimit": 240},
    "mark": {"color": ACCENT},
    "range": {"category": PALETTE},
}


def series_colour(column: str, order: Sequence[str]) -> alt.Color:
    """Colour by a column, giving the accent to the first of `order`."""
    return alt.Color(f"{column}:N", title=None, scale=alt.Scale(domain=list(order), range=PALETTE))


def diagonal(low: float, high: float) -> alt.Chart:
    """The dashed line on which predicted equals observed."""
    ends = pl.DataFrame({"x": [float(low), float(high)]})
    line: alt.Chart = (
        alt.Chart(ends).mark_line(color=MUTED, strokeDash=[4, 4]).encode(x="x:Q", y="x:Q")
    )
    return line


@cache
def _can_draw() -> bool:
    """Under a cap on address space, as on many shared servers, the renderer kills the process."""
    if sys.platform == "win32":
        return True
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    if is_too_low := 0 <= cap < _ADDRESS_SPACE:
        log.warning(f"Reports will have no charts. {_WHY_NOT_DRAWN}")
    return not is_too_low


def svg(chart: Chart) -> Markup:
    """A chart as inline SVG. Vega escapes all text, and may fetch nothing."""
    if not _can_draw():
        return Markup("<p><em>Not drawn. {}</em></p>").format(_WHY_NOT_DRAWN)
    with alt.data_transformers.disable_max_rows():
        spec = chart.to_dict(validate=False)
    spec["config"] = _STYLE
    return Markup(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]))
