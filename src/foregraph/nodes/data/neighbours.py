"""The graph, from an edge table or from a GAL or GWT file of neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.files import checksum
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes.data.graph_objects import edge_frame, is_graph_object
from foregraph.nodes.data.layers import suffix_of
from foregraph.nodes.data.matching import IdIndex
from foregraph.tables.content import decode, read_bytes
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.table import Table

WEIGHTS = ("strength", "distance", "none")
ISLANDS = "are taken to have no neighbours"


def read_edges(source: TableSource, options: TableOptions, more: Sequence[str] = ()) -> Table:
    """A table `source,target[,weight]` with `more` columns, whatever the graph's format."""
    if (kind := suffix_of(source)) in (".gal", ".gwt") and not more:
        return _read_neighbour_file(Path(source), kind, options)
    if is_graph_object(source):
        source = edge_frame(source, options.columns.get("weight", "weight"))
    names = ["source", "target", *more]
    return read_table(source, names, ["weight"], options=options, name="the edge table")


def endpoints(edges: Table) -> pl.Series:
    return pl.concat([edges.text("source"), edges.text("target")])


def edge_weights(table: Table, weights: str | None, notes: list[str]) -> pl.Series | None:
    """Each edge's strength, or None if they all count alike.

    `weights` says what the file's values are. By default an edge table's are strengths, and a GWT
    file's are not used, because they are as often distances.
    """
    if "weight" not in table or weights == "none" or not table.frame["weight"].count():
        return None
    values = table.numbers("weight")
    table.reject(values < 0, "weight", "a weight cannot be negative.")
    if weights == "distance":
        apart = table.frame["source"] != table.frame["target"]
        table.reject((values == 0) & apart, "weight", "a distance must be more than zero.")
        return 1 / values
    if suffix_of(table.name) == ".gwt" and weights is None:
        if values.n_unique() > 1:
            notes.append(
                f"The values in {table.name} may be distances, so all neighbours count alike. "
                "To use them, give --weights distance or --weights strength."
            )
        return None
    return values


def edge_adjacency(table: Table, ids: IdIndex, weights: str | None) -> sp.csr_array:
    """The adjacency among the node table's ids."""
    values = edge_weights(table, weights, ids.notes)
    first, second = ids.join(endpoints(table), table.name, ISLANDS).reshape(2, -1)
    keep = (first >= 0) & (second >= 0) & (first != second)
    strengths = None if values is None else values.to_numpy()[keep]
    return mean_adjacency(first[keep], second[keep], len(ids.ids), strengths)


def mean_adjacency(first: Ints, second: Ints, size: int, weights: Floats | None) -> sp.csr_array:
    """A pair that is listed more than once, in either direction, gets the mean of its weights."""
    if weights is None:
        return symmetric_adjacency(first, second, size)
    ends = np.minimum(first, second).astype(np.int32), np.maximum(first, second).astype(np.int32)
    # One pass adds up each pair's weights, in the real part, and counts them, in the imaginary.
    totals = sp.csr_array((weights + 1j, ends), shape=(size, size)).tocoo()
    means = totals.data.real / totals.data.imag
    means /= means.max(initial=0) or 1  # only ratios matter, and these are safe in float32
    linked = means > 1e-20
    return symmetric_adjacency(totals.row[linked], totals.col[linked], size, means[linked])


def _read_neighbour_file(path: Path, kind: str, options: TableOptions) -> Table:
    """As an edge table whose row numbers are the file's lines."""
    content = read_bytes(path)
    numbered = enumerate(decode(content, str(path), options.encoding).splitlines(), 1)
    lines = [(number, line.split()) for number, line in numbered if line.strip()]
    header = lines[0][1] if lines else [""]
    count = header[min(1, len(header) - 1)]
    if not _is_count(count) or (len(header) == 3 and _is_number(header[2])):
        raise InputError(
            f"{path} does not begin like a {kind[1:].upper()} file, whose first line gives the "
            "number of nodes, such as: 0 100 counties FIPS"
        )
    rows = _gal_rows(path, lines[1:], int(count)) if kind == ".gal" else _gwt_rows(path, lines[1:])
    columns = ["source", "target", "weight"][: 2 if kind == ".gal" else 3]
    schema = {"line": pl.Int64} | dict.fromkeys(columns, pl.String)
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    checksums = {str(path): checksum(content)}
    options = replace(options, decimal=None)
    return Table(frame.drop("line"), str(path), frame["line"], options, checksums)


def _is_count(word: str) -> bool:
    return word.isdecimal() and len(word) < 12


def _is_number(word: str) -> bool:
    return word.replace(".", "", 1).isdecimal()


def _gwt_rows(path: Path, lines: list[tuple[int, list[str]]]) -> list[tuple[object, ...]]:
    for number, words in lines:
        if len(words) != 3:
            raise InputError(f"{path}, line {number}: two ids and a value are needed.")
    return [(number, *words) for number, words in lines]


def _gal_rows(
    path: Path, lines: list[tuple[int, list[str]]], count: int
) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    remaining, nodes = iter(lines), 0
    for number, words in remaining:
        if len(words) != 2 or not _is_count(words[1]):
            raise InputError(
                f"{path}, line {number}: an id and its number of neighbours are needed."
            )
        node, promised = words[0], int(words[1])
        neighbours = next(remaining, (0, []))[1] if promised else []
        if len(neighbours) != promised:
            raise InputError(
                f"{path}, line {number}: {node} should have {promised} neighbours, and the next "
                f"line lists {len(neighbours)}."
            )
        # The loop on the node itself records that the file knows it, even if it is an island.
        rows += [(number, node, other) for other in [node, *neighbours]]
        nodes += 1
    if nodes != count:
        raise InputError(f"{path} promises {count:,} nodes and lists {nodes:,}. Is it cut short?")
    return rows
