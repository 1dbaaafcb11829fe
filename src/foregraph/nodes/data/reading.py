"""From a user's files to `NodeData`, with all that was noticed on the way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Ints
from foregraph.errors import InputError, check_choice
from foregraph.files import PathLike
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.learn.model import Model
from foregraph.nodes.data.columns import ColumnReader, within_float_range
from foregraph.nodes.data.contiguity import touching
from foregraph.nodes.data.encoding import covariate_encoder
from foregraph.nodes.data.matching import IdIndex, without_zeros
from foregraph.nodes.data.neighbours import ISLANDS, WEIGHTS, edge_adjacency, endpoints, read_edges
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.polygons import SHAPE_SUFFIXES, Region, Shapes, read_shapes, suffix_of
from foregraph.nodes.data.rows import is_state_total, node_rows
from foregraph.run import log
from foregraph.tables.covariates import CovariateEncoder, checked_reference
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.spelling import lookalike_notes
from foregraph.tables.table import Table


class Reading(TypedDict, total=False):
    """How to read the inputs. `predict`, `compare` and `simulate` take these as keywords.

    Attributes:
        classes: the target is a class, not a number.
        features: a long table, `id,feature,value`, of features that are mostly zero.
        shapes: polygons for the report's maps.
        covariates: the only columns to use as features. By default all that can be are used.
        reference: the level that a category's others are compared with, as in {"state": "OH"}.
            By default it is the first in sorted order that has a label.
        ignore: columns not to use.
        where: keep the rows that have these values, such as {"Year": 2008}.
        missing: text that marks an unknown value, such as "Suppressed".
        weights: what the edges' values are: "strength", "distance" or "none".
        contiguity: polygons are neighbours if they share a point ("queen") or a side ("rook").
    """

    classes: bool
    features: TableSource | None
    shapes: PathLike | None
    covariates: Sequence[str] | None
    reference: Mapping[str, object]
    ignore: Sequence[str]
    where: Mapping[str, object]
    missing: Sequence[str]
    weights: str | None
    contiguity: str
    options: TableOptions | None


@dataclass(frozen=True, kw_only=True)
class NodeInputs:
    """Nodes are sorted by id, so that no result depends on the order of the rows.

    Attributes:
        file_order: the positions that put the nodes back in the order of the table.
        totals: the states listed among counties, which stay out of the model: each one's `place`
            in the table, its `id` and its `value`.
        unmatched: the ids that one file has and another lacks.
    """

    data: NodeData
    target: str
    file_order: Ints
    names: pl.Series | None
    regions: list[Region] | None
    notes: list[str]
    totals: pl.DataFrame
    unmatched: pl.DataFrame
    checksums: dict[str, str]


@dataclass(frozen=True)
class _OtherInputs:
    """The inputs beside the node table. They are read first, to tell its nodes from its notes."""

    graph: Table | Shapes
    shapes: Shapes | None
    features: Table | None

    @property
    def files(self) -> list[Table | Shapes]:
        return [file for file in (self.graph, self.shapes, self.features) if file is not None]

    def possible_ids(self) -> Iterator[str]:
        for file in self.files:
            yield from file.property_values() if isinstance(file, Shapes) else self._ids(file)

    def names(self, ids: pl.Series) -> pl.Series:
        """Which of the node table's ids any of them names, with or without leading zeros."""
        index = IdIndex(ids.drop_nulls().unique().sort(), "")
        named = (f.names(index) if isinstance(f, Shapes) else self._ids(f) for f in self.files)
        rows = np.concatenate([index.rows(names) for names in named])
        return ids.is_in(index.ids.gather(rows[rows >= 0]).implode()).fill_null(False)

    def _ids(self, table: Table) -> pl.Series:
        return (table.text("id") if table is self.features else endpoints(table)).unique()


def read_nodes(
    nodes: TableSource,
    edges: TableSource,
    target: str,
    *,
    fitted: Model | None = None,
    for_gaps: bool = True,
    **reading: Unpack[Reading],
) -> NodeInputs:
    """Read and join the inputs. With a `fitted` model, read the columns that it needs.

    A column that is blank where the target is unknown is left out. If the gaps will not be
    predicted, turn off `for_gaps`: a few gaps, or wholly empty rows, then exclude no column.
    """
    for name in reading:
        check_choice("A keyword", name, list(Reading.__annotations__))
    check_choice("weights", reading.get("weights") or "none", WEIGHTS)
    check_choice("contiguity", reading.get("contiguity", "queen"), ["queen", "rook"])
    options = reading.get("options") or TableOptions()
    encoder = covariate_encoder(fitted.state["encoding"]) if fitted else None
    chosen = _chosen_columns(encoder, reading)
    others = _read_others(edges, reading, options)
    table = _read_node_table(nodes, target, chosen or [], fitted is None, reading, others)
    table, notes = node_rows(table, target, reading.get("where", {}), others.names)
    missing = _names(reading.get("missing", ()))
    table = _with_gaps(table, target, missing)
    known_classes = fitted.state["classes"] if fitted else []
    is_class = reading.get("classes") or known_classes
    is_total = is_state_total(table.frame["id"])
    if is_total.any():
        is_total &= ~others.names(table.frame["id"])
    given = table.frame[target] if is_class else table.numbers_or_null(target)
    totals = pl.DataFrame({"id": table.frame["id"], "value": given}).with_row_index("place")
    if is_total.any():
        table = table.filter(~is_total)
        notes.append(
            f"{is_total.sum():,} rows are states among their counties (FIPS codes that end in "
            "000). They are neither learnt from nor filled in."
        )
    columns = ColumnReader(table, notes + lookalike_notes(table.frame["id"], "id"))
    if is_class:
        values, classes = columns.classes(target, known_classes, gaps_named=bool(missing))
    else:
        values, classes = columns.numeric_target(target), []
    if np.isnan(values).all() and fitted is None:
        raise InputError(
            f"{table.name} has no labels: {target} is blank in every row. Fill it in for the "
            "nodes where it is known, or apply a saved model with --model."
        )
    unused, gaps = {"id", target, *_names(reading.get("ignore", ()))}, pl.Series(np.isnan(values))
    candidates = [column for column in table.frame.columns if column not in unused]
    if chosen is None:
        features = columns.usable_features(candidates, gaps, for_gaps=for_gaps)
    else:
        wanted = [column for column in candidates if column in chosen]
        features = columns.features(wanted, encoder.levels if encoder else {}, gaps)
    if encoder:
        columns.notes += encoder.unseen_notes(features)
    names = columns.names([column for column in candidates if column not in features])

    order = _sorted_order(table.frame["id"])
    ids = IdIndex(table.frame["id"].gather(order), table.name)
    if isinstance(others.graph, Shapes):
        regions = others.graph.regions(ids, ISLANDS)
        pairs = touching(regions, reading.get("contiguity", "queen"))
        adjacency = symmetric_adjacency(*pairs, len(table))
    else:
        adjacency, regions = edge_adjacency(others.graph, ids, reading.get("weights")), None
    if others.shapes:
        regions = others.shapes.regions(ids, "are not drawn")
    data = NodeData(
        adjacency=adjacency,
        target=values[order],
        classes=classes,
        columns={name: column[order] for name, column in features.items()},
        reference=checked_reference(reading.get("reference"), features),
        ids=ids.ids.to_list(),
    )
    if others.features:
        data = _with_sparse_features(data, target, others.features, ids)
    notes = list(dict.fromkeys(columns.notes + ids.notes))
    if not data.known.any():
        notes.append(f"The node table has no values under {target!r}, so no label is used.")
    for note in notes:
        log.warning(note)
    return NodeInputs(
        data=data,
        target=target,
        file_order=np.argsort(order),
        names=None if names is None else names.gather(order),
        regions=regions,
        notes=notes,
        totals=totals.filter(is_total),
        unmatched=ids.unmatched,
        checksums=table.checksums
        | {k: v for file in others.files for k, v in file.checksums.items()},
    )


def _read_others(edges: TableSource, reading: Reading, options: TableOptions) -> _OtherInputs:
    is_map = suffix_of(edges) in SHAPE_SUFFIXES
    graph = read_shapes(Path(edges), options) if is_map else read_edges(edges, options)
    shapes = features = None
    if (path := reading.get("shapes")) and not (is_map and Path(path) == Path(edges)):
        shapes = read_shapes(Path(path), options)
    if (source := reading.get("features")) is not None:
        columns = ["id", "feature", "value"]
        features = read_table(source, columns, options=options, name="the features")
    return _OtherInputs(graph, shapes, features)


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _sorted_order(ids: pl.Series) -> Ints:
    """The same whether or not the ids have kept their leading zeros."""
    keys = pl.DataFrame({"key": without_zeros(ids), "id": ids})
    return keys.select(pl.arg_sort_by("key", "id")).to_series().to_numpy()


def _chosen_columns(encoder: CovariateEncoder | None, reading: Reading) -> list[str] | None:
    """The features that a saved model or the user asks for."""
    if encoder is None:
        covariates = reading.get("covariates")
        return None if covariates is None else _names(covariates)
    if needed := sorted(encoder.levels.keys() & _names(reading.get("ignore", ()))):
        raise InputError(f"The saved model needs {needed[0]}. To ignore it, fit a new model.")
    if reading.get("reference"):
        raise InputError(
            "A saved model keeps its reference levels. To change one, fit a new model."
        )
    return list(encoder.levels)


def _read_node_table(
    source: TableSource,
    target: str,
    covariates: list[str],
    needs_target: bool,
    reading: Reading,
    others: _OtherInputs,
) -> Table:
    if target in ("id", *covariates):
        raise InputError(f"{target} cannot be the target and also the id or a covariate.")
    where, ignored = reading.get("where", {}), _names(reading.get("ignore", ()))
    required = list(dict.fromkeys(["id", *[target] * needs_target, *covariates, *where, *ignored]))
    optional, options = [target] * (not needs_target), reading.get("options")
    return read_table(
        source,
        required,
        optional,
        options=options,
        name="the node table",
        keep=others.possible_ids(),
    )


def _with_gaps(table: Table, target: str, missing: Sequence[str]) -> Table:
    """Blank the cells that are marked as `missing`, and add the target if the table lacks it."""
    frame, cells = table.frame, pl.exclude("id")
    if marks := [mark.strip().lower() for mark in missing]:
        frame = frame.with_columns(pl.when(~cells.str.to_lowercase().is_in(marks)).then(cells))
        # The number -999 may be written -999.0, and only its column says whether 999,000 is 999.
        codes = pl.Series(marks).cast(float, strict=False).drop_nulls()
        digits = [f"{abs(code):.15g}".partition(".")[0] for code in codes]
        for column in frame.drop("id") if digits else ():
            if column.str.contains_any(digits).any():
                numbers = replace(table, frame=frame).numbers_or_null(column.name)
                is_code = numbers.is_in(codes.implode()).fill_null(False)
                frame = frame.with_columns(column.set(is_code, None))
    if target not in table:
        frame = frame.with_columns(pl.lit(None, pl.String).alias(target))
    return replace(table, frame=frame)


def _with_sparse_features(data: NodeData, target: str, long: Table, ids: IdIndex) -> NodeData:
    names, values = long.text("feature"), within_float_range(long, "value", long.numbers("value"))
    taken = names.is_in(["id", target, *data.columns])
    long.reject(taken, "feature", "the node table has a column of this name. Keep only one.")
    rows = ids.join(long.text("id"), long.name, "have zero for all its features")
    entries = pl.DataFrame({"row": rows, "name": names})
    repeated = entries.select(~pl.struct(pl.all()).is_first_distinct() & (pl.col("row") >= 0))
    long.reject(repeated[:, 0], "feature", "this node has this feature twice. Keep one row.")
    vocabulary = names.filter(rows >= 0).unique().sort()
    columns = names.filter(rows >= 0).cast(pl.Enum(vocabulary)).to_physical().to_numpy()
    cells = values.to_numpy()[rows >= 0], (rows[rows >= 0], columns.astype(np.int32))
    matrix = sp.csr_array(cells, shape=(len(data), len(vocabulary)))
    return replace(data, sparse=matrix, sparse_names=vocabulary.to_list())
