"""The rows of links.csv."""

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.graph.walks import multiplex, pair_walks
from foregraph.links.data.history import History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.survival import expected_wait, probability
from foregraph.tables.durations import DAYS_PER_YEAR


def link_table(
    history: History, source: Ints, target: Ints, hazards: Floats, steps: dict[str, float]
) -> pl.DataFrame:
    """The result's rows, likeliest first. A pair that is already linked has no probability."""
    concepts, links, pairs = history.corpus.concepts, history.corpus.links, Pairs.of(source, target)
    wait = expected_wait(hazards, max(steps.values())) * history.step.length / DAYS_PER_YEAR
    table = pl.DataFrame(
        {
            "source": concepts["id"].gather(source),
            "target": concepts["id"].gather(target),
            "source_name": concepts["name"].gather(source),
            "target_name": concepts["name"].gather(target),
            **{f"p_{horizon}": probability(hazards, length) for horizon, length in steps.items()},
            "expected_wait_years": wait,
            "shared_neighbours": shared_neighbours(history.present, pairs),
            "u": source,
            "v": target,
        }
    )
    forecasts = pl.col(pl.Float64)
    if pairs.isin(Pairs(links.source, links.target)).any():
        days = pl.Series(links.day).cast(pl.Date)
        since = pl.Series(pairs.keys).replace_strict(
            Pairs(links.source, links.target).keys, days, default=None
        )
        table = table.with_columns(pl.when(since.is_null()).then(forecasts), linked_since=since)
    ordered = table.sort(
        f"p_{next(iter(steps))}", descending=True, nulls_last=True, maintain_order=True
    )
    return ordered.with_columns(forecasts.round_sig_figs(6))


def shared_neighbours(snapshot: Snapshot, pairs: Pairs) -> Ints:
    graph = multiplex(snapshot.adjacency, [snapshot.adjacency.data])
    counts: Ints = pair_walks(graph, graph, *snapshot.by_degree(pairs))[0].astype(np.int64)
    return counts
