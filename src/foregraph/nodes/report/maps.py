"""The colours and legends of the reports' maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.data.reading import NodeInputs
from foregraph.nodes.report.drawing import MAX_REGIONS, Drawing, draw_graph, draw_places
from foregraph.nodes.validation.estimate import Estimate
from foregraph.report.charts import PALETTE
from foregraph.report.page import number

# Both ramps darken steadily, so they read in grey and with any colour blindness.
_VALUES = ["#fbf3b8", "#cfe8a5", "#93d3a8", "#56b9b3", "#3197b7", "#2a70ab", "#2b4a92", "#22265f"]
_UNCERTAINTY = ["#fde3b6", "#fcbd7e", "#f58f55", "#df5f43", "#b3353f", "#751a3a"]
_PLAIN = "#e4e7eb"
CHANCE_LIMITS = (0.05, 0.2, 0.8, 0.95)
_CHANCES = [
    ("#2166ac", "very likely lower (under 5%)"),
    ("#92c5de", "likely lower (5 to 20%)"),
    ("#e9e9e6", "unclear (20 to 80%)"),
    ("#f4a582", "likely higher (80 to 95%)"),
    ("#b2182b", "very likely higher (over 95%)"),
]


@dataclass(frozen=True)
class Choropleth:
    """A colour for each drawn node, and the legend's colours with what they mean."""

    title: str
    colours: list[str]
    legend: list[tuple[str, str]]


def page(inputs: NodeInputs, graph: Graph) -> Drawing:
    if inputs.geography and len(inputs.data.ids) <= MAX_REGIONS:
        return draw_places(inputs.geography)
    return draw_graph(graph)


def names(inputs: NodeInputs) -> pl.Series:
    ids = pl.Series(inputs.data.ids)
    return ids if inputs.names is None else inputs.names.fill_null(ids)


def by_chance(title: str, chances: Floats) -> Choropleth:
    """The same bands on every map, so that a colour always means the same."""
    bands = np.searchsorted(CHANCE_LIMITS, chances)
    colours = [colour for colour, _ in _CHANCES]
    return Choropleth(title, np.take(colours, bands).tolist(), _CHANCES[::-1])


def by_quantile(
    title: str, values: Floats, ramp: Sequence[str] = _VALUES, scale: Floats | None = None
) -> Choropleth:
    """NaN is left plain. Maps with one `scale`, whose quantiles are taken, share their legend."""
    shown = values[~np.isnan(values)] if scale is None else scale
    limits = np.unique(np.quantile(shown, np.linspace(0, 1, len(ramp) + 1)))
    limits = limits if len(limits) > 1 else np.repeat(limits, 2)
    colours = [ramp[i] for i in np.linspace(0, len(ramp) - 1, len(limits) - 1).round().astype(int)]
    bands = np.searchsorted(limits[1:-1], values)
    words = [number(limit) for limit in limits.tolist()]
    legend = [(colour, f"{words[i]} to {words[i + 1]}") for i, colour in enumerate(colours)]
    return Choropleth(
        title, np.where(np.isnan(values), _PLAIN, np.take(colours, bands)).tolist(), legend
    )


def _by_class(title: str, positions: Floats, classes: Sequence[str]) -> Choropleth:
    commonest = np.argsort(-np.bincount(positions.astype(int)), kind="stable")[: len(PALETTE) - 1]
    colour = dict(zip(commonest.tolist(), PALETTE, strict=False))
    legend = [(shade, classes[position]) for position, shade in colour.items()]
    colours = [colour.get(int(position), _PLAIN) for position in positions]
    return Choropleth(title, colours, legend + [(_PLAIN, "other")] * (_PLAIN in colours))


def choropleths(
    estimate: Estimate, nodes: np.ndarray, target: str, level: float
) -> tuple[list[Choropleth], list[str]]:
    """The estimate and, if anything was filled in, its uncertainty; and each node's tooltip."""
    value, known = estimate.value[nodes], estimate.known[nodes]
    if estimate.probabilities is not None:
        maps = [_by_class(target, value, estimate.classes)]
        uncertainty, title = (
            (1 - estimate.probabilities[nodes].max(axis=1).astype(float)).round(2),
            "Chance that the class is wrong",
        )
        words = [estimate.classes[int(position)] for position in value]
        ranges = [f"probability {1 - chance:.2f}" for chance in uncertainty]
    else:
        maps = [by_quantile(target, value)]
        lower, upper = (bound[nodes] for bound in estimate.interval(level))
        uncertainty, title = upper - lower, f"Width of the {100 * level:g}% interval"
        words = [number(each) for each in value.tolist()]
        pairs = zip(lower.tolist(), upper.tolist(), strict=True)
        ranges = [f"{number(low)} to {number(high)}" for low, high in pairs]
    if not known.all():
        maps.append(by_quantile(title, np.where(known, np.nan, uncertainty), _UNCERTAINTY))
        maps[-1].legend.append((_PLAIN, "known"))
    rows = zip(words, ranges, known, strict=True)
    return maps, [word if is_known else f"{word} ({span})" for word, span, is_known in rows]
