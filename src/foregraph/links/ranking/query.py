"""Which pairs a forecast lists."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Ints
from foregraph.errors import InputError
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.links.data.concepts import Concepts
from foregraph.links.data.history import History
from foregraph.links.ranking.candidates import Candidates
from foregraph.tables.table import Table


def linked_so_far(history: History) -> sp.csr_array:
    """Links among the origin's concepts, including those that came too late for the fit."""
    links, size = history.corpus.links, history.present.size
    known = links.source < size
    return symmetric_adjacency(links.source[known], links.target[known], size)


def candidates(
    history: History,
    concepts: Concepts,
    about: int | None,
    types: Sequence[str],
    keep_generic: bool,
) -> Candidates:
    """With `about`, types choose its partners. Otherwise each type chooses one end."""
    allowed = np.ones(history.present.size, bool) if keep_generic else ~concepts.generic
    typed = [concepts.of_type(name) & allowed for name in types]
    if about is not None:
        ends = [np.arange(len(allowed)) == about, np.any(typed, axis=0) if typed else allowed]
    elif len(types) > 2:
        raise InputError(f"A pair has two ends, so give at most two types; got {', '.join(types)}.")
    else:
        ends = [*typed, allowed, allowed][:2]
    return Candidates(linked_so_far(history), *ends)


def given_pairs(table: Table, concepts: Concepts) -> tuple[Ints, Ints]:
    source, target = concepts.find_column(table, "source"), concepts.find_column(table, "target")
    table.reject(pl.Series(source == target), "target", "a pair needs two different concepts.")
    return source, target
