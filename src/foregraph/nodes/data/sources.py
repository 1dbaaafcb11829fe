"""What a user hands over, sorted into a node table, a graph and the nodes' places."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import shapely

from foregraph.arguments import as_list
from foregraph.arrays import Ints
from foregraph.errors import InputError
from foregraph.files import is_path
from foregraph.nodes.data import graph_objects as objects
from foregraph.nodes.data.contiguity import NEAREST, spatial_adjacency
from foregraph.nodes.data.geography import Geography, coordinate_columns, from_columns, from_layer
from foregraph.nodes.data.interactions import read_interactions
from foregraph.nodes.data.layers import FEATURE_ID, Geometries, Layer, MapFile, is_map, read_map
from foregraph.nodes.data.matching import IdIndex
from foregraph.nodes.data.neighbours import ISLANDS, edge_adjacency, endpoints, read_edges
from foregraph.nodes.data.node_table import Reading
from foregraph.nodes.data.polygons import Shapes, chosen_layers, with_index
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table
from foregraph.wording import abridged

# Covid and lipid end in the same letters as GEOID does.
_ID_LIKE = re.compile(r"[a-z]I[dD]$|(?i:fips|(code|(\b|_)(geo|object|poly|[fg])?(id|key))_?\d*$)")
_SHAPE_MEASURE = re.compile(r"(?i)shape_+(area|len|leng|length)(_\d+)?")
_NOT_DRAWN = "are not drawn"


@dataclass(frozen=True)
class Sources:
    """All but the node table is read first, to tell that table's nodes from its notes.

    Attributes:
        nodes: the node table, which is `layer`'s attributes if it came as a map.
        options: those for the node table.
        graph: None if the nodes' places give it.
        id_type: the type in which the ids came.
    """

    nodes: TableSource
    name: str
    options: TableOptions
    layer: Layer | None
    graph: Table | Shapes | None
    shapes: Shapes | None
    features: Table | None
    id_type: pl.DataType
    notes: list[str]
    own_checksums: dict[str, str]

    @property
    def files(self) -> list[Table | Shapes]:
        return [file for file in (self.graph, self.shapes, self.features) if file is not None]

    @property
    def checksums(self) -> dict[str, str]:
        return self.own_checksums | {k: v for f in self.files for k, v in f.checksums.items()}

    def possible_ids(self) -> Iterator[str]:
        for file in self.files:
            yield from file.property_values() if isinstance(file, Shapes) else self._ids(file)

    def names(self, ids: pl.Series) -> pl.Series:
        """Which of the node table's ids any of them names, with or without leading zeros."""
        if self.layer:
            return ids.is_not_null()
        index = IdIndex(ids.drop_nulls().unique().sort(), "")
        named = (f.names(index) if isinstance(f, Shapes) else self._ids(f) for f in self.files)
        rows = np.concatenate([np.empty(0, int), *(index.rows(names) for names in named)])
        return ids.is_in(index.ids.gather(rows[rows >= 0]).implode()).fill_null(False)

    def bookkeeping(self, table: Table) -> list[str]:
        """A layer's other ids, and the measures that a GIS adds to every shape."""
        size = table.frame["id"].n_unique()
        return [
            column.name
            for column in (table.frame.drop("id") if self.layer else ())
            if _SHAPE_MEASURE.fullmatch(column.name)
            or (_ID_LIKE.search(column.name) and column.n_unique() >= size)
        ]

    def _ids(self, table: Table) -> pl.Series:
        return (table.text("id") if table is self.features else endpoints(table)).unique()

    def connect(
        self, table: Table, target: str, ids: IdIndex, reading: Reading
    ) -> tuple[sp.csr_array, Geography | None]:
        """The adjacency among the table's nodes, and their places if anything gives them."""
        nodes, contiguity = ids.rows(table.frame["id"]), reading.get("contiguity", "queen")
        drawn = self.shapes and self.shapes.geography(ids, _NOT_DRAWN if self.graph else ISLANDS)
        if isinstance(self.graph, Shapes):
            places = self.graph.geography(ids, ISLANDS)
            return spatial_adjacency(places, contiguity), drawn or places
        own = drawn or self._own_places(table, target, nodes, ids, reading)
        if self.graph is not None:
            return edge_adjacency(self.graph, ids, reading.get("weights")), own
        if own is None:
            raise InputError(
                f"{table.name} has no shapes, and no columns named longitude and latitude. Give "
                "the graph as a second file, or name two columns: --coordinates X,Y"
            )
        if not own.has_polygons:
            ids.notes.append(f"Each point's neighbours are the {NEAREST} nearest.")
        return spatial_adjacency(own, contiguity), own

    def _own_places(
        self, table: Table, target: str, nodes: Ints, ids: IdIndex, reading: Reading
    ) -> Geography | None:
        size, columns = len(ids.ids), as_list(reading.get("coordinates"))
        if columns:
            places = from_columns(table, columns, nodes, size)
        elif self.layer:
            owners = np.full(len(self.layer.geometries), -1)
            owners[table.rows.to_numpy() - 1] = nodes
            places = from_layer(self.layer, owners, size, self.name)
        else:
            unused = {target, *as_list(reading.get("ignore"))}
            free = [column for column in table.frame.columns if column not in unused]
            if not (columns := coordinate_columns(free, any_units=self.graph is None)):
                return None
            try:
                places = from_columns(table, columns, nodes, size)
            except InputError:
                if self.graph is None:
                    raise
                return None  # then they are features like any other
            ids.notes.append(f"{' and '.join(columns)} are taken for the nodes' coordinates.")
        if absent := ids.ids.filter(~places.is_placed).to_list():
            ids.notes.append(
                f"Nodes with no place {_NOT_DRAWN if self.graph else ISLANDS}: {len(absent):,} "
                f"({abridged(absent)})."
            )
        return places


def read_sources(
    nodes: TableSource, edges: TableSource | None, target: str, reading: Reading
) -> Sources:
    options = reading.get("options") or TableOptions()
    if len(as_list(reading.get("coordinates"))) not in (0, 2):
        raise InputError("--coordinates takes two columns, such as longitude,latitude.")
    name, layer, checksums, notes = "the node table", None, {}, list[str]()
    own_options, given = options, nodes
    if objects.is_networkx(nodes):
        nodes, edges = objects.attribute_frame(nodes), nodes if edges is None else edges
    elif is_map(nodes):
        file = read_map(nodes, options)
        layer, name, checksums = _table_layer(file, target, options), file.name, file.checksums
        edges = None if _is_same(nodes, edges) else edges
        nodes, own_options = _with_ids(layer, target, options, edges, reading.get("time"), notes)
    if objects.is_graph_object(edges) and hasattr(nodes, "index") and not is_path(nodes):
        nodes = _indexed(nodes, own_options)
    shapes = reading.get("shapes")
    shapes = None if _is_same(shapes, edges) or _is_same(shapes, given) else shapes
    features = reading.get("features")
    if features is not None:
        columns = ["id", "feature", "value"]
        features = read_table(features, columns, options=options, name="the features")
    id_column = own_options.columns.get("id", "id")
    return Sources(
        nodes=nodes,
        name=name,
        options=own_options,
        layer=layer,
        graph=None if edges is None else _read_graph(edges, nodes, own_options, notes),
        shapes=None if shapes is None else Shapes(read_map(shapes, options), options),
        features=features,
        id_type=pl.String() if is_path(given) else objects.own_type(nodes, id_column),
        notes=notes,
        own_checksums=checksums,
    )


def _is_same(first: Any, second: Any) -> bool:
    if is_path(first) and is_path(second):
        return Path(first).resolve() == Path(second).resolve()
    return first is second


def _read_graph(
    edges: TableSource, nodes: TableSource, options: TableOptions, notes: list[str]
) -> Table | Shapes:
    if is_map(edges):
        return Shapes(read_map(edges, options), options)
    if is_path(edges) and (download := read_interactions(Path(edges), options, {})):
        notes += download.notes
        table = read_table(download.edges, download.edges.columns, name=str(edges))
        return replace(table, checksums=download.checksums)
    if objects.is_graph_object(edges) and (rows := _ids_by_row(edges, nodes, options)) is not None:
        edges = objects.edge_frame(edges, rows=rows)
    return read_edges(edges, options)


def _ids_by_row(graph: Any, nodes: TableSource, options: TableOptions) -> pl.Series | None:
    """The table's id for each node of a graph that knows them by position or by pandas index."""
    if objects.is_networkx(graph):
        return None
    table = read_table(nodes, ["id"], options=options, name="the node table")
    ids, own = table.frame["id"], objects.node_ids(graph).cast(pl.String)
    if not objects.is_matrix(graph) and set(own) == set(ids):
        return None
    index = pl.Series(
        [] if is_path(nodes) else list(map(str, getattr(nodes, "index", []))), dtype=pl.String
    )
    if not objects.is_matrix(graph) and len(index) == len(ids) and set(own) == set(index):
        return own.replace_strict(index, ids)
    if set(own) != set(map(str, range(len(own)))):
        return None
    if len(ids := ids.drop_nulls().unique(maintain_order=True)) != len(own):
        raise InputError(
            f"The graph has {len(own):,} rows and the node table {len(ids):,} nodes. A graph "
            "without ids needs a row for each node, in the table's order."
        )
    return ids.gather(own.cast(pl.Int64))


def _has_id(frame: Any, options: TableOptions) -> bool:
    names = {str(column).casefold() for column in frame.columns}
    return "id" in options.columns or "id" in names


def _indexed(frame: Any, options: TableOptions) -> Any:
    """A graph made from a pandas frame knows its nodes by the index."""
    return frame if _has_id(frame, options) else frame.assign(id=frame.index)


def _table_layer(file: MapFile, target: str, options: TableOptions) -> Layer:
    layers = chosen_layers(file, options)
    wanted = target.casefold()
    fitting = [n for n in layers if wanted in map(str.casefold, map(str, n.attributes.columns))]
    if len(layers := fitting or layers) > 1:
        raise InputError(
            f"{file.name} has the layers {', '.join(layer.name for layer in layers)}. Say which "
            f"is the table: --column layer={layers[0].name}"
        )
    return layers[0]


def _with_ids(
    layer: Layer, target: str, options: TableOptions, edges: Any, time: str | None, notes: list[str]
) -> tuple[Any, TableOptions]:
    """A layer's attributes, and options that find its ids. If it is its own graph, any will do."""
    frame = layer.attributes
    if FEATURE_ID in frame.columns:
        keys, frame = frame[FEATURE_ID], frame.drop(FEATURE_ID)
        are_positions = (keys.cast(pl.Int64, strict=False).diff() == 1).sum() == len(keys) - 1
        if not (_has_id(frame, options) or keys.has_nulls() or (are_positions and edges is None)):
            frame = frame.with_columns(id=keys)
    if _has_id(frame, options) or edges is not None or not len(frame.columns):
        return frame, options
    if hasattr(frame, "index") and with_index(frame) is not frame:
        return _indexed(frame, options), options
    table = read_table(frame, [])
    areas = _areas(layer.geometries[table.rows.to_numpy() - 1], with_points=bool(time))
    distinct = [
        column.name
        for column in table.frame
        if column.name.casefold() != target.casefold()
        and not column.has_nulls()
        and column.n_unique()
        == areas.n_unique()
        == pl.DataFrame([column.alias("id"), areas]).n_unique()
    ]
    usable = [*filter(_ID_LIKE.search, distinct), *(n for n in distinct if n in table.text_columns)]
    if (time and areas.is_unique().all()) or (areas.is_duplicated().any() and not usable):
        raise InputError(
            "The map seems to have several rows for an area, such as one for each period. Say "
            "which column names the area: --column id=NAME"
        )
    if usable:
        notes.append(f"{usable[0]} is taken for the id. To choose another: --column id=NAME")
        return frame, replace(options, columns={**options.columns, "id": usable[0]})
    is_pandas = hasattr(frame, "index")
    notes.append(
        f"No column holds ids, so {'the index' if is_pandas else 'the row number'} is used."
    )
    return _indexed(frame, options) if is_pandas else frame.with_row_index("id", 1), options


def _areas(geometries: Geometries, *, with_points: bool) -> pl.Series:
    """A number for each row, shared by rows with the same polygon, or perhaps the same point."""
    can_repeat = shapely.get_dimensions(geometries) >= (0 if with_points else 2)
    shapes = np.where(can_repeat, shapely.to_wkb(geometries), np.arange(len(geometries)))
    first: dict[object, int] = {}
    return pl.Series("area", [first.setdefault(shape, row) for row, shape in enumerate(shapes)])
