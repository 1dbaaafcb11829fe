"""Reports: each task's templates extend one page, and everything in them is escaped."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

import foregraph
from foregraph.wording import p_value


def number(value: object, digits: int = 3) -> str:
    """A value for a reader: counts with separators, fractions to a few significant digits."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int) or abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def _cell(value: Any, column: str, digits: int) -> str:
    return p_value(value) if column == "p_value" and value is not None else number(value, digits)


def _svg(chart: Any) -> Markup:
    """A page whose charts are all drawn already does not load Matplotlib."""
    if isinstance(chart, Markup):
        return chart
    from foregraph.report.charts import svg

    return svg(chart)


@cache
def _environment() -> jinja2.Environment:
    package = Path(foregraph.__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([package / "report" / "templates", package]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number, cell=_cell, svg=_svg, percent=lambda share: f"{share:.0%}"
    )
    environment.globals["version"] = foregraph.__version__
    return environment


def render(template: str, **context: Any) -> str:
    """Fill a template, named by its path in the package: "links/report/templates/forecast.html"."""
    return _environment().get_template(template).render(context)
