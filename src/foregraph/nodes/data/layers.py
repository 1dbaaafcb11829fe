"""Map layers, read and written: GeoPackage, GeoParquet, GeoJSON, TopoJSON and shapefiles."""

import json
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

from foregraph.errors import InputError
from foregraph.files import checksum, is_path
from foregraph.tables.content import check_unpacked_size, decode, opened, read_bytes
from foregraph.tables.options import TableOptions

Geometries = NDArray[np.object_]  # Shapely's, with None where there is none

FEATURE_ID = "feature id"  # what GeoJSON and TopoJSON keep beside a feature's properties
MAX_POINTS = 50_000_000
_JSON = (".json", ".geojson", ".topojson")
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_MAX_COORDINATE = 1e12
_MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RuntimeError,
    OSError,
)


@dataclass(frozen=True)
class Layer:
    """Attributes:

    attributes: a Polars or pandas frame, with a row for each geometry.
    crs: the coordinate reference system, as a code, WKT or PROJJSON.
    """

    name: str
    attributes: Any
    geometries: Geometries
    crs: str | None


@dataclass(frozen=True)
class MapFile:
    name: str
    layers: list[Layer]
    checksums: dict[str, str] = field(default_factory=dict)


def suffix_of(source: object) -> str:
    """A file's kind, whether or not it is gzipped; "" for anything that is not a path."""
    if not is_path(source):
        return ""
    return Path(str(source).lower().removesuffix(".gz")).suffix


def is_map(source: Any) -> bool:
    if (suffix := suffix_of(source)) == ".parquet":
        try:
            return "geo" in pl.read_parquet_metadata(read_bytes(Path(source)))
        except pl.exceptions.PolarsError:
            return False  # the reader of tables says what is wrong with it
    is_geo_frame = hasattr(type(source), "set_geometry") and hasattr(source, "geometry")
    return is_geo_frame or suffix in (*_JSON, ".gpkg", ".geoparquet", ".shp", ".zip")


def read_map(source: Any, options: TableOptions) -> MapFile:
    """A file's layers, or a GeoDataFrame as one."""
    if not is_path(source):
        if not is_map(source):
            raise InputError(
                f"shapes must be a path or a GeoDataFrame; got {type(source).__name__}."
            )
        plain = source.drop(columns=source.select_dtypes("geometry").columns)
        crs = None if source.crs is None else source.crs.to_wkt()
        geometries = np.array(source.geometry.array, object)
        return MapFile("the GeoDataFrame", [Layer("", plain, geometries, crs)])
    path, suffix = Path(source), suffix_of(source)
    content = read_bytes(path)
    try:
        if suffix in (".parquet", ".geoparquet"):
            layers = [_from_parquet(content)]
        else:
            with tempfile.TemporaryDirectory() as folder:
                copies = _checked_copies(path, content, Path(folder), options)
                layers = [layer for copy in copies for layer in _from_gdal(copy, options)]
        for layer in layers:
            if not (abs(shapely.get_coordinates(layer.geometries)) < _MAX_COORDINATE).all():
                raise ValueError("a coordinate is not a number")
    except InputError:
        raise
    except (*_MALFORMED, zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError) as error:
        raise InputError(
            f"{path} is damaged, or is not GeoPackage, GeoParquet, GeoJSON, TopoJSON or a "
            f"shapefile ({type(error).__name__}: {error!s:.200})."
        ) from error
    checksums = {str(path): checksum(content)}
    if suffix == ".shp":  # its table is a file of its own
        table = next(part for part in _beside(path) if part.suffix.lower() == ".dbf")
        checksums[str(table)] = checksum(read_bytes(table))
    return MapFile(str(path), layers, checksums)


def _checked_copies(path: Path, content: bytes, folder: Path, options: TableOptions) -> list[Path]:
    """GDAL tells formats by their content, and some can point to other files or to the network.

    So it is given only copies, of files that are what their names say.
    """
    if (suffix := suffix_of(path)) == ".zip":
        with opened(path) as stream, zipfile.ZipFile(stream) as archive:
            check_unpacked_size(str(path), sum(part.file_size for part in archive.infolist()))
            names = (Path(n) for n in archive.namelist() if not n.startswith("__MACOSX"))
            parts = {n: archive.read(n.as_posix()) for n in names if _is_part(n)}
        return _shapefiles(path, parts, folder)
    if suffix == ".shp":
        return _shapefiles(path, {part: read_bytes(part) for part in _beside(path)}, folder)
    if suffix != ".gpkg":
        content = _plain_json(json.loads(decode(content, str(path), options.encoding)), path)
    elif not content.startswith(b"SQLite format 3\0"):
        raise ValueError("it does not begin like a GeoPackage")
    copy = folder / ("map.gpkg" if suffix == ".gpkg" else "map.json")
    copy.write_bytes(content)
    return [copy]


def _is_part(path: Path) -> bool:
    return path.suffix.lower() in _SHAPEFILE_PARTS


def _beside(path: Path) -> list[Path]:
    return [part for part in path.parent.iterdir() if part.stem == path.stem and _is_part(part)]


def _shapefiles(path: Path, parts: dict[Path, bytes], folder: Path) -> list[Path]:
    for part, content in parts.items():
        (folder / f"{part.stem}{part.suffix.lower()}").write_bytes(content)
    found = sorted(folder.glob("*.shp"))
    needed = (shapes.with_suffix(suffix) for shapes in found for suffix in (".dbf", ".shx"))
    if not found or not all(part.exists() for part in needed):
        raise InputError(
            f"Cannot read {path} as a shapefile, which needs its .shp, .shx and .dbf together."
        )
    if any(part.suffix.lower() == ".shp" and c[:4] != b"\0\0'\n" for part, c in parts.items()):
        raise ValueError("it does not begin like a shapefile")
    return found


def _plain_json(document: Any, path: Path) -> bytes:
    """With each feature's id among its properties, and without a CRS that is only a link."""
    if document["type"] == "Topology":
        groups = [group.get("geometries", [group]) for group in document["objects"].values()]
        features, kept = [item for group in groups for item in group], ["objects", "arcs"]
        # Rings may use an arc any number of times, so a small file can describe a vast map.
        used = (arc for item in features for arc in _flattened(item.get("arcs", [])))
        if sum(len(document["arcs"][max(arc, ~arc)]) for arc in used) > MAX_POINTS:
            raise InputError(f"{path} has more than {MAX_POINTS:,} points. Simplify the map.")
    else:
        document["type"], features, kept = "FeatureCollection", document["features"], ["features"]
        for feature in features:
            feature["type"] = "Feature"
    for item in features:
        item["properties"] = {FEATURE_ID: item.pop("id", None)} | (item.get("properties") or {})
    plain = {key: document[key] for key in ("type", *kept, "transform") if key in document}
    # A geometry, too, may name its CRS by a link.
    text = json.dumps(plain).replace('"crs": {', '"crs ": {')
    if (crs := document.get("crs") or {}).get("type") == "name":
        named = {"type": "name", "properties": {"name": str(crs["properties"]["name"])}}
        text = f'{text[:-1]}, "crs": {json.dumps(named)}}}'
    return text.encode()


def _flattened(arcs: Any) -> Iterator[int]:
    for item in arcs:
        yield from _flattened(item) if isinstance(item, list) else [item]


@contextmanager
def _gdal() -> Iterator[Any]:
    """pyogrio, without its remarks on rings that it closes and on layers with no CRS."""
    import pyogrio  # slow to import

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield pyogrio


def _from_gdal(path: Path, options: TableOptions) -> list[Layer]:
    settings: dict[str, Any] = {"encoding": options.encoding} if path.suffix == ".shp" else {}
    if path.suffix == ".json":
        settings = {"DATE_AS_STRING": "YES", "ARRAY_AS_STRING": "YES"}
    layers = []
    with _gdal() as pyogrio:
        for name in (name for name, kind in pyogrio.list_layers(path) if kind):
            about, table = pyogrio.read_arrow(path, name, **settings)
            layers.append(
                _layer(name, table, about["geometry_name"] or "wkb_geometry", about["crs"])
            )
    return layers


def _from_parquet(content: bytes) -> Layer:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pq.read_table(pa.BufferReader(content))
    about = json.loads(table.schema.metadata[b"geo"])
    main = about["columns"][about["primary_column"]]
    if main["encoding"] != "WKB":
        raise ValueError("its geometry must be saved as WKB")
    boxes = [path[0] for path in main.get("covering", {}).get("bbox", {}).values()]
    table = table.drop_columns(list({*about["columns"], *boxes} - {about["primary_column"]}))
    crs = main.get("crs", "EPSG:4326")
    return _layer(
        "", table, about["primary_column"], json.dumps(crs) if isinstance(crs, dict) else crs
    )


def _layer(name: str, table: Any, column: str, crs: str | None) -> Layer:
    binary = np.array(table[column].to_pylist(), object)
    geometries = shapely.force_2d(shapely.from_wkb(binary, on_invalid="fix"))
    columns = [_column(key, table[key]) for key in table.column_names if key != column]
    return Layer(name, pl.DataFrame(columns), geometries, crs)


def _column(name: str, values: Any) -> pl.Series:
    import pyarrow as pa

    if isinstance(values.type, pa.BaseExtensionType):
        values = values.cast(values.type.storage_type)
    if pa.types.is_string(values.type):
        try:
            values.validate(full=True)
        except pa.ArrowInvalid:  # a shapefile that names no encoding, whose default is Latin-1
            cells = values.cast(pa.binary()).to_pylist()
            return pl.Series(name, [cell.decode("latin-1") if cell else None for cell in cells])
    return pl.Series(name, values)


def write_layer(table: pl.DataFrame, geometries: Geometries, crs: str | None, path: Path) -> None:
    """GeoParquet, GeoJSON or a GeoPackage, by the path's suffix."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # A GeoPackage's columns are SQLite's, in which the classes A and a would be one.
    taken, names = {"fid", "geom", "geometry"}, []
    for name in table.columns:
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        names.append(name)
    arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest()).rename_columns(names)
    arrow = arrow.append_column("geometry", pa.array(shapely.to_wkb(geometries), pa.binary()))
    if path.suffix == ".parquet":
        system = {} if crs == "EPSG:4326" else {"crs": json.loads(crs or "null")}
        columns = {"geometry": {"encoding": "WKB", "geometry_types": [], **system}}
        about = {"version": "1.0.0", "primary_column": "geometry", "columns": columns}
        pq.write_table(arrow.replace_schema_metadata({"geo": json.dumps(about)}), path)
        return
    kind = next(shape for shape in geometries if shape is not None).geom_type
    with _gdal() as pyogrio:
        try:
            pyogrio.write_arrow(arrow, path, geometry_name="geometry", geometry_type=kind, crs=crs)
        except RuntimeError as error:
            raise OSError(f"Cannot write {path.name}: {error}") from error
