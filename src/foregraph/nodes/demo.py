"""A simulated region: districts, a disease rate with gaps, and the truth to check against."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.spatial import Voronoi

from foregraph.arrays import Floats
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.models.gmrf.field import GaussianField
from foregraph.tables.write import write_csv


@dataclass(frozen=True)
class SimulatedRegion:
    """`truth` has every district's rate, including those that `nodes` leaves blank.

    `counts` has deaths and populations, with counts under 10 suppressed. `years` has five years of
    rates with gaps, and of deaths.
    """

    nodes: pl.DataFrame
    edges: pl.DataFrame
    truth: pl.DataFrame
    shapes: dict[str, Any]
    counts: pl.DataFrame
    years: pl.DataFrame

    def write(self, folder: Path) -> None:
        for name in ("nodes", "edges", "truth", "counts", "years"):
            write_csv(getattr(self, name), folder / f"{name}.csv")
        (folder / "districts.geojson").write_text(json.dumps(self.shapes), encoding="utf-8")


def simulated_region(across: int = 40, seed: int = 0) -> SimulatedRegion:
    """An island of districts. Rates are missing here and there, and throughout one province."""
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(np.arange(across), np.arange(across)), axis=-1).reshape(-1, 2)
    sites = (grid + rng.uniform(0.1, 0.9, grid.shape)) * 2 / across - 1
    angle = np.arctan2(sites[:, 1], sites[:, 0])
    coast = 0.76 + 0.07 * np.sin(3 * angle + 1) + 0.05 * np.sin(5 * angle)
    on_land = np.hypot(sites[:, 0], 1.5 * sites[:, 1]) < coast
    cells, land = Voronoi(sites), np.flatnonzero(on_land)
    first, second = np.searchsorted(land, cells.ridge_points[on_land[cells.ridge_points].all(1)]).T
    graph = Graph(symmetric_adjacency(first, second, len(land)))

    field = GaussianField(np.diag([1.0, 1.0, 0.3]), np.array([6.0, 20.0, 40.0]))
    draw = field.draw(graph, rng) / np.sqrt(graph.degree)[:, None]
    poverty, age, unmeasured = ((draw - draw.mean(axis=0)) / draw.std(axis=0)).T
    urban = rng.random(len(land)) < 0.25
    effects = 0.14 * poverty + 0.08 * age + 0.05 * age**2 + 0.12 * urban + 0.2 * unmeasured
    rate = (40 * np.exp(effects + rng.normal(0, 0.04, len(land)))).round(1)
    hidden = (rng.random(len(land)) < 0.25) | (np.hypot(*(sites[land] - [0.35, 0.05]).T) < 0.19)

    ids = pl.Series("id", [f"{number:04d}" for number in range(1, len(land) + 1)])
    nodes = pl.DataFrame(
        {
            "id": ids,
            "name": "District " + ids,
            "poverty": (15 + 4 * poverty).round(1),
            "median_age": (41 + 3 * age).round(1),
            "setting": np.where(urban, "urban", "rural"),
            "rate": pl.Series(np.where(hidden, np.nan, rate), nan_to_null=True),
        }
    )
    corners = [cells.vertices[cells.regions[cells.point_region[site]]] for site in land]
    features = [_feature(name, ring) for name, ring in zip(ids, corners, strict=True)]
    return SimulatedRegion(
        nodes,
        pl.DataFrame({"source": ids.gather(first), "target": ids.gather(second)}),
        pl.DataFrame({"id": ids, "rate": rate}),
        {"type": "FeatureCollection", "features": features},
        *_deaths(nodes.select("id", "name", "poverty"), rate, graph, rng),
    )


def _deaths(
    districts: pl.DataFrame, rate: Floats, graph: Graph, rng: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first year, whose rates for each 100,000 people are `rate`; and all five years."""
    population, years = rng.lognormal(10.6, 0.9, len(rate)).round().astype(int), []
    for year in range(2020, 2025):
        deaths = pl.Series(rng.poisson(population * rate / 1e5))
        years.append(
            districts.with_columns(
                year=year,
                population=population,
                deaths=deaths.cast(str).set(deaths < 10, "Suppressed"),
                rate=pl.Series(rate.round(1)).set(pl.Series(rng.random(len(rate)) < 0.2), None),
            )
        )
        change = graph.smooth(rng.normal(size=len(rate)), 0.9, "laplacian")
        rate = rate * np.exp(0.03 + 0.06 * change / change.std())
    return years[0].drop("year", "rate"), pl.concat(years)


def _feature(name: str, corners: Floats) -> dict[str, Any]:
    ring = np.vstack([corners, corners[:1]]).round(5).tolist()
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "id": name, "properties": {}, "geometry": geometry}
