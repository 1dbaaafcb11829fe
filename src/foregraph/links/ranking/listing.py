"""From a query's candidates to the rows of links.csv."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.graph.walks import shared_sums
from foregraph.links.data.history import History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.candidates import Candidates
from foregraph.links.ranking.survival import Predictor, Ranking, expected_wait, probability
from foregraph.tables.durations import DAYS_PER_YEAR

_LEAST_ROUND = 25_000  # pairs ranked at a time under a cap


def capped(
    rank: Callable[[Candidates, int], Pairs], candidates: Candidates, count: int, cap: int | None
) -> Pairs:
    """The best pairs, passing over those of a concept that has `cap` better ones on the list.

    An end that holds a single concept is in every pair, and has no cap.
    """
    if cap is None:
        return rank(candidates, count)
    size, depth = len(candidates.first), max(count, _LEAST_ROUND)
    room = np.full(size, min(cap, count))
    for end in (candidates.first, candidates.second):
        room[end & (end.sum() == 1)] = count
    keys: list[int] = []
    while True:
        pairs = rank(candidates, depth)
        for u, v, key in zip(pairs.u.tolist(), pairs.v.tolist(), pairs.keys.tolist(), strict=True):
            if room[u] and room[v] and len(keys) < count:
                room[[u, v]] -= 1
                keys.append(key)
        if len(keys) == count or len(pairs) < depth:
            return Pairs.from_keys(np.array(keys, np.int64))
        candidates = Candidates(
            candidates.linked + symmetric_adjacency(pairs.u, pairs.v, size),
            candidates.first & (room > 0),
            candidates.second & (room > 0),
        )


def rank_pairs(
    predictor: Predictor, candidates: Candidates, count: int, horizon: float, cap: int | None
) -> Ranking:
    """The model's list. Under a cap, the shortlist's loss is that of its first round, pro rata."""
    rounds: list[Ranking] = []

    def rank(among: Candidates, depth: int) -> Pairs:
        rounds.append(predictor.rank(among, depth, horizon))
        return rounds[-1].pairs

    pairs, first = capped(rank, candidates, count, cap), rounds[0]
    if cap is None:
        return first
    missed = first.missed * len(pairs) / max(len(first.pairs), 1)
    return replace(first, pairs=pairs, hazards=predictor.hazards(pairs), missed=missed)


def oriented(pairs: Pairs, candidates: Candidates) -> tuple[Ints, Ints]:
    """The end that was asked for comes first."""
    in_order = candidates.first[pairs.v] & candidates.second[pairs.u]
    return np.where(in_order, pairs.v, pairs.u), np.where(in_order, pairs.u, pairs.v)


def link_table(
    history: History,
    predictor: Predictor,
    ends: tuple[Ints, Ints],
    hazards: Floats,
    steps: dict[str, float],
    sort: str,
) -> pl.DataFrame:
    """The rows in order, with their concepts' numbers as `u` and `v`."""
    concepts, pairs = history.corpus.concepts, Pairs.of(*ends)
    sides = list(zip(("source", "target"), ends, strict=True))
    horizon, first = next(iter(steps.items()))
    wait = expected_wait(hazards, max(steps.values())) * history.step.length / DAYS_PER_YEAR
    by_activity = probability(predictor.activity_hazards(pairs), first)
    table = pl.DataFrame(
        {
            **{side: concepts["id"].gather(end) for side, end in sides},
            **{f"{side}_name": concepts["name"].gather(end) for side, end in sides},
            **{f"p_{label}": probability(hazards, length) for label, length in steps.items()},
            "expected_wait_years": wait,
            "shared_neighbours": shared_neighbours(history.present, pairs),
            "lift": probability(hazards, first) / by_activity,
            **{f"{side}_type": concepts["type"].gather(end) for side, end in sides},
            "u": ends[0],
            "v": ends[1],
        }
    )
    key = "lift" if sort == "lift" else f"p_{horizon}"
    ordered = table.sort(key, descending=True, maintain_order=True)
    return ordered.with_columns(pl.col(pl.Float64).round_sig_figs(6))


def with_linked_since(table: pl.DataFrame, history: History) -> pl.DataFrame:
    """A given pair that is already linked gets its date and no probability, and goes last."""
    links = history.corpus.links
    given = Pairs.of(table["u"].to_numpy(), table["v"].to_numpy())
    every = Pairs.of_edges(links)
    rows = np.flatnonzero(np.isin(every.u, given.u, kind="table"))
    rows = rows[every[rows].isin(given)]
    days = pl.Series(links.day[rows]).cast(pl.Date)
    since = pl.Series(given.keys).replace_strict(every[rows].keys, days, default=None)
    if not since.count():
        return table
    table = table.with_columns(
        pl.when(since.is_null()).then(pl.col(pl.Float64)), linked_since=since
    )
    return table.sort(pl.col("linked_since").is_not_null(), maintain_order=True)


def shared_neighbours(snapshot: Snapshot, pairs: Pairs) -> Ints:
    counts = shared_sums(snapshot.adjacency, np.ones(snapshot.size), *snapshot.by_degree(pairs))
    return counts.astype(np.int64)
