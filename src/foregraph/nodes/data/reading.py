"""From a user's files to `NodeData`, with all that was noticed on the way."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arguments import as_list
from foregraph.arrays import Ints
from foregraph.errors import InputError, check_choice
from foregraph.learn.model import Model
from foregraph.nodes.data.columns import ColumnReader, within_float_range
from foregraph.nodes.data.counts import refuse_suppressed_target
from foregraph.nodes.data.encoding import covariate_encoder
from foregraph.nodes.data.geography import Geography
from foregraph.nodes.data.graph_objects import in_own_type
from foregraph.nodes.data.layers import Geometries
from foregraph.nodes.data.matching import IdIndex, without_zeros
from foregraph.nodes.data.neighbours import WEIGHTS
from foregraph.nodes.data.node_data import NodeData
from foregraph.nodes.data.node_table import (
    Reading,
    chosen_columns,
    read_features,
    read_target,
    with_gaps,
)
from foregraph.nodes.data.periods import Panel, read_panel
from foregraph.nodes.data.rows import is_state_total, node_rows
from foregraph.nodes.data.sources import Sources, read_sources
from foregraph.run import log
from foregraph.tables.covariates import checked_reference
from foregraph.tables.frames import as_text
from foregraph.tables.read import TableSource, read_table
from foregraph.tables.spelling import lookalike_notes
from foregraph.tables.table import Table
from foregraph.wording import abridged


@dataclass(frozen=True, kw_only=True)
class NodeInputs:
    """Nodes are sorted by id, so that no result depends on the order of the rows.

    Attributes:
        file_order: the positions that put the nodes back in the order of the table.
        panel: with a time column, the periods.
        totals: the states listed among counties, which stay out of the model: each one's `place`
            in the table, its `id` and its `value`.
        geography: the nodes' polygons or points, if any input gives them.
        unmatched: the ids that one file has and another lacks.
    """

    data: NodeData
    target: str
    file_order: Ints
    panel: Panel | None
    names: pl.Series | None
    geography: Geography | None
    id_type: pl.DataType
    notes: list[str]
    totals: pl.DataFrame
    unmatched: pl.DataFrame
    checksums: dict[str, str]

    @property
    def keys(self) -> pl.DataFrame:
        """The id, and any period, of each row of the data."""
        node, period = np.divmod(np.arange(len(self.data)), len(self.data.times))
        time = {self.panel.column: self.panel.labels.gather(period)} if self.panel else {}
        return pl.DataFrame({"id": pl.Series(self.data.ids).gather(node)} | time)

    def with_own_ids(self, table: pl.DataFrame) -> pl.DataFrame:
        """A result with its ids in the type in which a data frame or a graph gave them."""
        return table.with_columns(in_own_type(table["id"], self.id_type))

    def geometries(self, table: pl.DataFrame) -> Geometries:
        """The shape of each of a result's rows."""
        assert self.geography is not None
        rows = IdIndex(pl.Series(self.data.ids), "").rows(as_text(table["id"]))
        return np.where(rows >= 0, self.geography.geometries[rows], np.array(None))


def read_nodes(
    nodes: TableSource,
    edges: TableSource | None,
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
    encoder = covariate_encoder(fitted.state["encoding"]) if fitted else None
    chosen = chosen_columns(encoder, reading)
    sources = read_sources(nodes, edges, target, reading)
    table = _read_node_table(target, chosen or [], fitted is None, reading, sources)
    time = reading.get("time")
    table, notes = node_rows(table, target, reading.get("where", {}), sources.names, time)
    known_classes = fitted.state.get("classes", []) if fitted else []
    is_class = bool(reading.get("classes") or known_classes)
    is_count = bool(reading.get("exposure"))
    missing = as_list(reading.get("missing"))
    if target in table and not (is_class or is_count):
        refuse_suppressed_target(table, target, missing)
    table = with_gaps(table, target, missing, is_count, is_class)
    is_total = is_state_total(table.frame["id"])
    if is_total.any():
        is_total &= ~sources.names(table.frame["id"])
    given = table.frame[target] if is_class else table.numbers_or_null(target)
    totals = table.frame.select("id", *[time] * bool(time), value=given).with_row_index("place")
    if is_total.any():
        table = table.filter(~is_total)
        notes.append(
            f"{is_total.sum():,} rows are states among their counties (FIPS codes that end in "
            "000). They are neither learnt from nor filled in."
        )
    columns = ColumnReader(table, notes + lookalike_notes(table.frame["id"], "id"))
    outcome = read_target(columns, target, known_classes, reading)
    if fitted is None or time:
        outcome.check_labels(table)
    ignored = as_list(reading.get("ignore"))
    spoken_for = (target, time, reading.get("exposure"), *ignored)
    if chosen is None and (extra := [c for c in sources.bookkeeping(table) if c not in spoken_for]):
        columns.notes.append(f"A map's ids and measures are not features: {abridged(extra)}.")
        reading["ignore"] = ignored + extra
    features, names = read_features(columns, outcome, chosen, encoder, reading, for_gaps)

    distinct = table.frame["id"].unique()
    ids = IdIndex(distinct.gather(_sorted_order(distinct)), table.name)
    node = ids.rows(table.frame["id"])
    panel = read_panel(table, time, node, outcome.has_value) if time else None
    order = panel.rows if panel else np.argsort(node)
    adjacency, geography = sources.connect(table, target, ids, reading)
    data = NodeData(
        adjacency=adjacency,
        target=outcome.values[order],
        classes=outcome.classes,
        bounds=outcome.bounds,
        exposure=outcome.counts.exposure[order] if outcome.counts else None,
        censored=outcome.counts.censored[order] if outcome.counts else None,
        times=panel.times if panel else np.zeros(1),
        columns={name: column[order] for name, column in features.items()},
        reference=checked_reference(reading.get("reference"), features),
        ids=ids.ids.to_list(),
        coordinates=geography.coordinates if geography else None,
    )
    if panel:
        data = panel.completed(data)
    if sources.features:
        data = _with_sparse_features(data, target, sources.features, ids)
    notes = list(dict.fromkeys(sources.notes + columns.notes + ids.notes))
    if not outcome.has_value.any():
        notes.append(f"The node table has no values under {target!r}, so no label is used.")
    for note in notes:
        log.warning(note)
    return NodeInputs(
        data=data,
        target=target,
        file_order=panel.file_order if panel else node,
        panel=panel,
        names=None if names is None else names.gather(order[:: len(data.times)]),
        geography=geography,
        id_type=sources.id_type,
        notes=notes,
        totals=totals.filter(is_total),
        unmatched=ids.unmatched,
        checksums=table.checksums | sources.checksums,
    )


def _sorted_order(ids: pl.Series) -> Ints:
    """The same whether or not the ids have kept their leading zeros."""
    keys = pl.DataFrame({"key": without_zeros(ids), "id": ids})
    return keys.select(pl.arg_sort_by("key", "id")).to_series().to_numpy()


def _read_node_table(
    target: str,
    covariates: list[str],
    needs_target: bool,
    reading: Reading,
    sources: Sources,
) -> Table:
    if target in ("id", *covariates):
        raise InputError(f"{target} cannot be the target and also the id or a covariate.")
    roles = [column for column in (reading.get("exposure"), reading.get("time")) if column]
    if len({"id", target, *roles}) < 2 + len(roles):
        raise InputError("The id, --target, --exposure and --time must be different columns.")
    named = [*covariates, *roles, *reading.get("where", {}), *as_list(reading.get("ignore"))]
    named += as_list(reading.get("coordinates"))
    required = list(dict.fromkeys(["id", *[target] * needs_target, *named]))
    optional = [target] * (not needs_target)
    return read_table(
        sources.nodes,
        required,
        optional,
        options=sources.options,
        name=sources.name,
        keep=sources.possible_ids(),
    )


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
    matrix = sp.csr_array(cells, shape=(len(data.ids), len(vocabulary)))
    if len(data.times) > 1:
        matrix = matrix[np.arange(len(data)) // len(data.times)]
    return replace(data, sparse=matrix, sparse_names=vocabulary.to_list())
