"""Where the nodes are: polygons or points, from a map layer or from columns of coordinates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import shapely

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import InputError
from foregraph.nodes.data.layers import Geometries, Layer, suffix_of
from foregraph.tables.table import Table

LAYER_SUFFIXES = (".gpkg", ".geojson", ".parquet")
_EARTH_KM = 6371.0
_LONGITUDE = re.compile(r"(?i)(.*[ _.]|intpt)?(longitude|long?|lng)")
_LATITUDE = re.compile(r"(?i)(.*[ _.]|intpt)?(latitude|lat)")


@dataclass(frozen=True)
class Geography:
    """Attributes:

    geometries: a multipolygon for each node, or a point for each; None where a node has none.
    suffix: that of the format in which results are written back.
    """

    geometries: Geometries
    crs: str | None
    suffix: str = ".gpkg"

    @cached_property
    def is_placed(self) -> Bools:
        placed: Bools = ~shapely.is_missing(self.geometries)
        return placed

    @cached_property
    def has_polygons(self) -> bool:
        return bool((shapely.get_dimensions(self.geometries) == 2).any())

    @cached_property
    def coordinates(self) -> Floats:
        """Each node's centre, or NaN. Degrees become three coordinates in km, true at any place."""
        parts, node = shapely.get_parts(self.geometries, return_index=True)
        centres = shapely.get_coordinates(shapely.centroid(parts))
        if self.crs and are_degrees(centres):
            east, north = np.radians(centres.T)
            on_globe = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
            centres = _EARTH_KM * np.column_stack(on_globe)
        # Parts are averaged only now, since a region may lie on both sides of longitude 180.
        area = np.maximum(shapely.area(parts), 1e-100)
        shares = area / np.bincount(node, area)[node]
        sums = [np.bincount(node, shares * axis, len(self.geometries)) for axis in centres.T]
        return np.where(self.is_placed[:, None], np.column_stack(sums), np.nan)


def are_degrees(points: Floats) -> bool:
    """No projected map of anything larger than a field stays within these limits."""
    return bool((np.abs(points) <= (360, 90.1)).all())


def from_layer(layer: Layer, nodes: Ints, size: int, file: str) -> Geography:
    """`nodes` is each feature's, or -1. Polygons are joined by node; other shapes become points."""
    parts, node = layer.geometries[nodes >= 0], nodes[nodes >= 0]
    # A layer with several periods repeats each region.
    features = pl.DataFrame({"node": node, "shape": shapely.to_wkb(parts).tolist()})
    is_first = features.to_struct().is_first_distinct()
    parts, node = parts[is_first.to_numpy()], node[is_first.to_numpy()]
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, index = shapely.get_parts(parts, return_index=True)
        node = node[index]
    is_usable = ~(shapely.is_missing(parts) | shapely.is_empty(parts))
    is_polygon = is_usable & (shapely.get_dimensions(parts) == 2)
    kept = np.flatnonzero(is_polygon if is_polygon.any() else is_usable)
    if not len(kept):
        raise InputError(f"{file} has no polygons or points for these nodes.")
    kept = kept[np.argsort(node[kept], kind="stable")]
    join = shapely.multipolygons if is_polygon.any() else shapely.geometrycollections
    joined = join(parts[kept], indices=node[kept], out=np.full(size, None))
    suffix = {".json": ".geojson", ".topojson": ".geojson", ".geoparquet": ".parquet"}.get(
        suffix_of(file), suffix_of(file)
    )
    return Geography(
        joined if is_polygon.any() else shapely.centroid(joined),
        layer.crs,
        suffix if suffix in LAYER_SUFFIXES else ".gpkg",
    )


def coordinate_columns(columns: Sequence[str], *, any_units: bool) -> list[str]:
    """The one pair that is named like longitude and latitude, or perhaps x and y; else none."""
    pairs = [(_LONGITUDE, _LATITUDE)] + any_units * [(re.compile("[xX]"), re.compile("[yY]"))]
    for pair in pairs:
        east, north = (list(filter(pattern.fullmatch, columns)) for pattern in pair)
        if len(east) == len(north) == 1:
            return east + north
    return []


def from_columns(table: Table, columns: Sequence[str], nodes: Ints, size: int) -> Geography:
    """`nodes` is each row's. The columns are degrees if their names say so."""
    named = coordinate_columns(columns, any_units=False)
    values = [table.numbers(column, gaps=True) for column in named or columns]
    for column, numbers, limit in zip(named, values, (360, 90), strict=False):
        table.reject(numbers.abs() > limit, column, f"degrees from -{limit} to {limit} are needed.")
    points = np.column_stack([numbers.to_numpy() for numbers in values])
    is_placed = ~np.isnan(points).any(axis=1)
    if not is_placed.any():
        raise InputError(f"No row of {table.name} has both {columns[0]} and {columns[1]}.")
    geometries = np.full(size, None)
    geometries[nodes[is_placed]] = shapely.points(points[is_placed])
    moved = np.zeros(len(table), bool)
    moved[is_placed] = (
        shapely.get_coordinates(geometries[nodes[is_placed]]) != points[is_placed]
    ).any(1)
    table.reject(pl.Series(moved), columns[0], "this node lies elsewhere in a later row.")
    return Geography(geometries, "EPSG:4326" if named else None)
