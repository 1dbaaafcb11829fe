"""A graph without a node table: its nodes are those that its edges name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import scipy.sparse as sp

from foregraph.errors import InputError, check_choice
from foregraph.files import is_path
from foregraph.nodes.data.interactions import (
    Interactions,
    matching_rows,
    read_interactions,
    read_string_names,
    string_names_beside,
)
from foregraph.nodes.data.layers import is_map, suffix_of
from foregraph.nodes.data.neighbours import WEIGHTS, edge_weights, mean_adjacency, read_edges
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table


@dataclass(frozen=True)
class Network:
    """Nodes are sorted by id, so that no result depends on the order of the rows.

    Attributes:
        names: each node's, such as its gene symbol, if the ids are codes.
        aliases: `id,alias`, further names by which a seed may be given.
    """

    ids: pl.Series
    adjacency: sp.csr_array
    names: pl.Series | None
    aliases: pl.DataFrame | None
    notes: list[str]
    checksums: dict[str, str]

    @property
    def labels(self) -> pl.Series:
        return self.ids if self.names is None else self.names.fill_null(self.ids)


def read_network(
    source: TableSource,
    options: TableOptions,
    *,
    names: TableSource | None = None,
    weights: str | None = None,
    min_weight: float = 0,
    where: Mapping[str, object] | None = None,
    seeds: Sequence[str] = (),
) -> Network:
    check_choice("weights", weights or "none", WEIGHTS)
    where, path = where or {}, Path(source) if is_path(source) else None
    if suffix_of(source) != ".zip" and is_map(source):
        raise InputError("A ranking needs edges, such as a table source,target, and not a map.")
    download = read_interactions(path, options, where, seeds) if path else None
    if download and weights == "distance":
        raise InputError(f"The scores in {path} are strengths. Leave out --weights distance.")
    found = download or _from_table(
        matching_rows(read_edges(source, options, list(where)), where), weights, min_weight
    )
    edges, notes = found.edges, list(found.notes)
    if not len(edges):
        chosen = " and ".join(f"{column} = {value}" for column, value in where.items())
        raise InputError(
            f"No edge of {path or 'the graph'} is left{f' with {chosen}' * bool(where)}."
        )
    ends = pl.concat([edges["source"].unique(), edges["target"].unique()])
    ids = ends.cast(pl.String).unique().sort().alias("id")
    edges = _strong(edges.filter(pl.col("source") != pl.col("target")), min_weight)
    first, second = (
        edges[e].cast(pl.Enum(ids)).to_physical().to_numpy() for e in edges.columns[:2]
    )
    strengths = None if weights == "none" else edges["weight"].to_numpy()
    adjacency = mean_adjacency(first, second, len(ids), strengths)
    if names is None and path and download and (names := string_names_beside(path)):
        notes.append(f"Gene symbols are from {names.name}.")
    if names is None:
        return Network(ids, adjacency, None, found.aliases, notes, found.checksums)
    table = _read_names(names, options)
    pairs = table.frame.select(id=table.text("id"), alias="name").drop_nulls()
    if not pairs["id"].is_in(ids.implode()).any():
        raise InputError(f"No id in {table.name} is a node. The graph has {ids[0]!r}, for one.")
    main = pairs.unique("id", keep="first")
    labels = ids.replace_strict(main["id"], main["alias"], default=None)
    aliases = pairs if found.aliases is None else pl.concat([pairs, found.aliases])
    return Network(ids, adjacency, labels, aliases, notes, found.checksums | table.checksums)


def _from_table(table: Table, weights: str | None, min_weight: float) -> Interactions:
    notes: list[str] = []
    # Weights that the walk is to ignore still say which edges are kept.
    values = edge_weights(table, "strength" if min_weight and weights == "none" else weights, notes)
    if values is None and min_weight and len(table):
        raise InputError(
            f"--min-weight needs weights, and none are read from {table.name}. Name their column, "
            "as in --column weight=score; for a GWT file, give --weights."
        )
    if "weight" not in table and weights != "none":
        notes += [
            f"All edges count alike. To weigh them by {name}, give --column 'weight={name}'."
            for name in table.frame.columns
            if re.search(r"(?i)score|confidence|weight", name)
        ][:1]
    edges = pl.DataFrame([table.text("source"), table.text("target")])
    edges = edges.with_columns(weight=pl.lit(1.0) if values is None else values)
    return Interactions(edges, table.checksums, notes=notes)


def _strong(edges: pl.DataFrame, least: float) -> pl.DataFrame:
    # Scores are held in float32, in which 0.7 is a little less than itself.
    strong = edges.filter(pl.col("weight") >= least * (1 - 1e-6))
    if not len(edges):
        raise InputError("The graph has no edge between two nodes.")
    if not len(strong):
        low, high = edges["weight"].to_numpy().min(), edges["weight"].to_numpy().max()
        raise InputError(
            f"No edge has a weight of {least:g} or more. They run from {low:.3g} to {high:.3g}, "
            "so lower --min-weight."
        )
    return strong


def _read_names(source: TableSource, options: TableOptions) -> Table:
    is_text = suffix_of(source) in (".txt", ".tsv")
    if is_text and (table := read_string_names(Path(source), options)) is not None:
        return table
    return read_table(source, ["id", "name"], options=options, name="the names")
