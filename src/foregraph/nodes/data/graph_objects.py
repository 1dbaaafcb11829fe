"""Graphs of other Python libraries, as tables: networkx, libpysal and SciPy."""

import sys
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.errors import InputError
from foregraph.tables.frames import as_text


def is_networkx(source: object) -> bool:
    return "networkx" in sys.modules and isinstance(source, sys.modules["networkx"].Graph)


def is_matrix(source: object) -> bool:
    return bool(sp.issparse(source)) or isinstance(source, np.ndarray)


def is_graph_object(source: object) -> bool:
    return is_networkx(source) or is_matrix(source) or _pysal_ids(source) is not None


def _pysal_ids(source: Any) -> list[Any] | None:
    """Those of a libpysal `W` or `Graph`."""
    for name in ("id_order", "unique_ids"):
        if hasattr(type(source), name) and hasattr(source, "sparse"):
            return list(getattr(source, name))
    return None


def node_ids(source: Any) -> pl.Series:
    """In their own type, if they are all numbers, and else as text. A matrix's are 0, 1, ..."""
    if is_matrix(source):
        return pl.int_range(source.shape[0], eager=True).alias("id")
    ids = list(source) if is_networkx(source) else _pysal_ids(source) or []
    ids = [node.item() if isinstance(node, np.generic) else node for node in ids]
    is_numeric = set(map(type, ids)) in ({int}, {float})
    typed = pl.Series("id", ids if is_numeric else list(map(str, ids)))
    if typed.is_duplicated().any():
        raise InputError(f"Two nodes are both spelt {typed.filter(typed.is_duplicated())[0]}.")
    return typed


def edge_frame(source: Any, weight: str = "weight", rows: pl.Series | None = None) -> pl.DataFrame:
    """`source,target,weight`, with a loop on every node so that islands are listed too.

    Args:
        weight: the attribute of a networkx graph's edges.
        rows: ids to use in place of the graph's own.
    """
    ids = node_ids(source) if rows is None else rows
    if is_networkx(source):
        place = {node: row for row, node in enumerate(source)}
        edges = [(place[a], place[b], w) for a, b, w in source.edges(data=weight, default=1)]
        first, second, values = zip(*edges, strict=True) if edges else ((), (), ())
    else:
        matrix = source if is_matrix(source) else source.sparse
        if matrix.shape != (len(ids), len(ids)):
            raise InputError(f"An adjacency matrix must be square; got the shape {matrix.shape}.")
        entries = sp.csr_array(matrix, dtype=float).tocoo()
        first, second, values = (a[entries.data != 0] for a in (*entries.coords, entries.data))
    try:
        weights = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The edges' {weight} must be a number ({error}).") from error
    loops = np.arange(len(ids))
    return pl.DataFrame(
        {
            "source": ids.gather(np.r_[first, loops].astype(int)),
            "target": ids.gather(np.r_[second, loops].astype(int)),
            "weight": np.r_[weights, np.ones(len(ids))],
        }
    )


def attribute_frame(graph: Any) -> Any:
    """A networkx graph's nodes and their attributes, as a node table."""
    import pandas as pd

    frame = pd.DataFrame([attributes for _, attributes in graph.nodes(data=True)])
    return frame.assign(id=node_ids(graph).to_numpy())


def own_type(source: Any, column: str) -> pl.DataType:
    """The type in which a data frame or a graph holds its ids; text for a file."""
    import narwhals as nw

    if is_graph_object(source):
        return node_ids(source).dtype
    if nw.dependencies.is_pandas_dataframe(source):
        named = [name for name in source.columns if str(name).casefold() == column.casefold()]
        values = source[named[0]] if named else source.index.get_level_values(0)
        is_number = values.dtype.kind in "iuf"
        return pl.Series(values[:0].to_numpy()).dtype if is_number else pl.String()
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        for name, kind in frame.lazy().head(0).collect().to_polars().schema.items():
            if name.casefold() == column.casefold() and kind.is_numeric():
                return kind
    return pl.String()


def in_own_type(ids: pl.Series, kind: pl.DataType) -> pl.Series:
    """Ids as they came in, unless one would not survive the conversion."""
    typed = ids.cast(kind, strict=False)
    return typed if as_text(typed).eq_missing(ids).all() else ids
