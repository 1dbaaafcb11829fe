"""Polygons from GeoJSON, TopoJSON and shapefiles."""

import hashlib
import json
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foregraph.arrays import Floats
from foregraph.errors import InputError, import_extra
from foregraph.nodes.data.matching import IdIndex
from foregraph.tables.content import MAX_UNPACKED_BYTES, decode, read_bytes
from foregraph.tables.options import TableOptions

SHAPE_SUFFIXES = (".json", ".geojson", ".topojson", ".shp", ".zip")
MAX_POINTS = 50_000_000
_MAX_COORDINATE = 1e12
_MALFORMED = ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError

# A region is a list of polygons, and a polygon a list of (points, 2) rings: its edge, then holes.
Region = list[list[Floats]]


@dataclass(frozen=True)
class _Layer:
    properties: list[dict[str, Any]]
    regions: list[Region]


def suffix_of(source: object) -> str:
    """A file's kind, whether or not it is gzipped; "" for anything that is not a path."""
    if not isinstance(source, str | Path):
        return ""
    return Path(str(source).lower().removesuffix(".gz")).suffix


@dataclass(frozen=True)
class Shapes:
    """A file of polygons, in which any property may turn out to be the id."""

    path: Path
    layers: list[_Layer]
    options: TableOptions
    checksums: dict[str, str]

    def property_values(self) -> Iterator[str]:
        items = (item for layer in self.layers for item in layer.properties)
        return (_as_id(value) for item in items for value in item.values())

    def names(self, ids: IdIndex) -> pl.Series:
        """The polygons' ids: the property that matches these best."""
        return _identified(self.layers, ids, self.options, self.path)[0]

    def regions(self, ids: IdIndex, consequence: str) -> list[Region]:
        """Each node's region, empty if it has none."""
        names, drawn = _identified(self.layers, ids, self.options, self.path)
        regions: list[Region] = [[] for _ in ids.ids]
        for row, region in zip(ids.join(names, str(self.path), consequence), drawn, strict=True):
            if row >= 0:
                regions[row] += region
        return regions


def read_shapes(path: Path, options: TableOptions) -> Shapes:
    content = read_bytes(path)
    try:
        if suffix_of(path) in (".shp", ".zip"):
            layers = [_from_shapefile(path)]
        else:
            document = json.loads(decode(content, str(path), options.encoding))
            is_topology = document["type"] == "Topology"
            layers = (
                list(_from_topology(document, path)) if is_topology else [_from_features(document)]
            )
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(
            f"{path} is damaged, or is not GeoJSON, TopoJSON or a shapefile "
            f"({type(error).__name__}: {error!s:.200})."
        ) from error
    return Shapes(path, layers, options, {str(path): hashlib.sha256(content).hexdigest()})


def _layer(items: list[Any], geometries: list[Any], ring: Any) -> _Layer:
    def region(geometry: Any) -> Region:
        kind = geometry.get("type") if geometry else None
        if kind == "GeometryCollection":
            return [polygon for part in geometry["geometries"] for polygon in region(part)]
        if kind not in ("Polygon", "MultiPolygon"):
            return []
        parts = geometry["arcs"] if "arcs" in geometry else geometry["coordinates"]
        polygons = [[ring(r) for r in rings] for rings in ([parts] if kind == "Polygon" else parts)]
        if not all((abs(r) < _MAX_COORDINATE).all() for rings in polygons for r in rings):
            raise ValueError("a coordinate is not a number")
        return [
            [r for r in rings if len(r) > 3] for rings in polygons if rings and len(rings[0]) > 3
        ]

    properties = [{"id": item.get("id")} | (item.get("properties") or {}) for item in items]
    return _Layer(properties, [region(geometry) for geometry in geometries])


def _points(coordinates: Any) -> Floats:
    return np.array([point[:2] for point in coordinates], float).reshape(len(coordinates), 2)


def _from_features(collection: Any) -> _Layer:
    features = collection["features"]
    return _layer(features, [feature["geometry"] for feature in features], _points)


def _from_topology(topology: Any, path: Path) -> Iterator[_Layer]:
    arcs = [_points(arc) for arc in topology["arcs"]]
    if transform := topology.get("transform"):  # quantised arcs hold steps, not positions
        arcs = [arc.cumsum(axis=0) * transform["scale"] + transform["translate"] for arc in arcs]

    points = 0

    def ring(numbers: list[int]) -> Floats:
        nonlocal points
        parts = [arcs[number] if number >= 0 else arcs[~number][::-1] for number in numbers]
        # Rings may use an arc any number of times, so a small file can describe a vast map.
        points += sum(map(len, parts))
        if points > MAX_POINTS:
            raise InputError(f"{path} has more than {MAX_POINTS:,} points. Simplify the map.")
        return np.vstack([np.empty((0, 2)), *(p[min(i, 1) :] for i, p in enumerate(parts))])

    for collection in topology["objects"].values():
        geometries = collection.get("geometries", [collection])
        yield _layer(geometries, geometries, ring)


def _from_shapefile(path: Path) -> _Layer:
    shapefile = import_extra("shapefile", "maps")
    try:
        if suffix_of(path) == ".zip":
            with zipfile.ZipFile(path) as archive:
                size = sum(part.file_size for part in archive.infolist())
            if size > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES / 1e9:g} GB"
                raise InputError(f"{path} unpacks to more than {limit}. Simplify the map.")
        with shapefile.Reader(path.resolve(), encodingErrors="replace") as reader:
            features = [record.__geo_interface__ for record in reader.iterShapeRecords()]
    except (shapefile.ShapefileException, struct.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path} as a shapefile, which needs its .dbf file beside it ({error})."
        ) from error
    return _from_features({"features": features})


def _as_id(value: object) -> str:
    # JSON can spell half of a character, which is not text.
    return str(value).strip().encode(errors="replace").decode()


def _identified(
    layers: list[_Layer], ids: IdIndex, options: TableOptions, path: Path
) -> tuple[pl.Series, list[Region]]:
    """The ids and regions of the layer and property that match the most nodes."""
    asked = options.columns.get("shape_id", "").casefold()
    likely = {"id", options.columns.get("id", "id").casefold()}
    found = []
    for layer in layers:
        for key in dict.fromkeys(key for item in layer.properties for key in item):
            pairs = zip(layer.properties, layer.regions, strict=True)
            drawn = [(_as_id(p[key]), r) for p, r in pairs if r and p.get(key) is not None]
            if drawn and asked in ("", key.casefold()):
                names = pl.Series([name for name, _ in drawn], dtype=pl.String)
                rows = ids.rows(names)
                score = len(np.unique(rows[rows >= 0])), key.casefold() in likely
                found.append((score, key, rows, names, [region for _, region in drawn]))
    if not found:
        raise InputError(
            f"{path} has no polygons with {f'the property {asked}' if asked else 'ids'}."
        )
    score, key, rows, names, regions = max(found, key=lambda entry: entry[0])
    for other_score, other, other_rows, *_ in found:
        if other_score == score and score[0] and not np.array_equal(rows, other_rows):
            raise InputError(
                f"In {path}, both {key} and {other} match the table's ids, and they disagree. "
                f"Say which is the id: --column shape_id={key}"
            )
    return names, regions
