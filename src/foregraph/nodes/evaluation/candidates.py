"""How far to trust a ranking from seeds: its scores on held-out seeds, and its significance."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.learn.metrics import outranked_by
from foregraph.nodes.models.diffusion import COLUMNS_AT_ONCE, Diffusion, Graphs, Tuning, indicators

_FIRST_DRAWS = 255
_FEW_EXCEEDANCES = 10
_MAX_REFINED = 320
_DRAWS_AT_ONCE = 2000


@dataclass(frozen=True)
class RankedSet:
    """One set of seeds, with its candidates and its checks.

    Attributes:
        seeds: their rows in the network.
        order: the candidates' rows, best first.
        outranked: the candidates above each seed while it was held out.
    """

    seeds: Ints
    order: Ints
    table: pl.DataFrame
    outranked: Floats
    scores: pl.DataFrame | None
    settings: dict[str, float]


def held_out_scores(graphs: Graphs, seeds: Ints, tuning: Tuning) -> pl.DataFrame:
    """How well the diffusion and two simple rules tell held-out seeds from all other nodes."""
    folds, others = tuning.folds, np.delete(np.arange(graphs.size), seeds)
    rest = indicators(graphs.size, seeds, folds)
    neighbours = graphs.adjacency @ (rest.sum(axis=1, keepdims=True) - rest)
    by_neighbours = np.empty(len(seeds))
    for fold, scores in enumerate(neighbours.T):
        by_neighbours[folds == fold] = outranked_by(scores[others], scores[seeds[folds == fold]])
    degree = graphs.with_power(1.0).degree
    methods = {
        "diffusion": tuning.outranked,
        "seed neighbours": by_neighbours,
        "degree": outranked_by(degree[others], degree[seeds]),
    }
    return pl.DataFrame([{"method": m} | _scores(o, len(others)) for m, o in methods.items()])


def _scores(outranked: Floats, candidates: int) -> dict[str, float]:
    """The folds' seeds are pooled, as if all stood in one list at their held-out places."""
    beaten, found = 1 - outranked / candidates, np.arange(1, len(outranked) + 1)
    return {
        "auroc": float(beaten.mean()),
        "auroc_std_error": float(beaten.std(ddof=1) / np.sqrt(len(beaten))),
        "average_precision": float(np.mean(found / (found + np.sort(outranked)))),
        "in_top_100": float(np.mean(outranked < 100)),
    }


def p_values(graphs: Graphs, diffusion: Diffusion, seeds: Ints, rng: np.random.Generator) -> Floats:
    """The chance that so much would reach a node, if the seeds were random nodes of like degree.

    All seeds count alike here, since weights learnt from them would not fit the random sets.

    A permutation test in two stages. A few hundred random sets are spread over the whole graph.
    A node that hardly any of them beat is then spread itself, after which a set costs one sum,
    and it meets enough new sets for its p-value to survive a correction for multiple tests.
    """
    bins = degree_bins(graphs.with_power(diffusion.weight_power).degree)
    scores = diffusion.spread(graphs, indicators(graphs.size, seeds, 0 * seeds))[:, 0]
    reached = scores * (1 - 1e-3)  # the solver's error must not break a tie
    exceeded, drawn = np.zeros(graphs.size), np.zeros(graphs.size)
    for sets in _random_sets(bins, seeds, _FIRST_DRAWS, COLUMNS_AT_ONCE, rng):
        marks = sets.T.toarray()
        is_outside = marks == 0  # a set that holds a node is no test of it
        exceeded += (is_outside & (diffusion.spread(graphs, marks) >= reached[:, None])).sum(axis=1)
        drawn += is_outside.sum(axis=1)
    close = np.setdiff1d(np.flatnonzero(exceeded < _FEW_EXCEEDANCES), seeds)
    close = close[np.argsort(-scores[close], kind="stable")[:_MAX_REFINED]]
    if len(close):
        kernel = diffusion.from_each(graphs, close)
        kernel[close, np.arange(len(close))] = np.nan  # marks the sets that hold the node
        exceeded[close] = drawn[close] = 0
        draws = int(np.clip(5 * graphs.size, 2000, 100_000))
        for sets in _random_sets(bins, seeds, draws, _DRAWS_AT_ONCE, rng):
            null = sets @ kernel
            exceeded[close] += (null >= reached[close]).sum(axis=0)
            drawn[close] += (~np.isnan(null)).sum(axis=0)
    return (exceeded + 1) / (drawn + 1)


def degree_bins(degree: Floats) -> Ints:
    """Groups of like degree, filled from the hubs down. Equal degrees are never parted."""
    least = np.clip(len(degree) // 100, 10, 100)
    _, which, counts = np.unique(-degree, return_inverse=True, return_counts=True)
    bins, number, filled = [], 0, 0
    for count in counts.tolist():
        if filled >= least:
            number, filled = number + 1, 0
        bins.append(number)
        filled += count
    merged: Ints = np.minimum(bins, max(number - (filled < least), 0))[which]
    return merged


def _random_sets(
    bins: Ints, seeds: Ints, count: int, at_once: int, rng: np.random.Generator
) -> Iterator[sp.csr_array]:
    """Rows that each mark as many different nodes of every bin as the seeds do."""
    used, needed = np.unique(bins[seeds], return_counts=True)
    for start in range(0, count, at_once):
        rows = min(at_once, count - start)
        pools = (np.flatnonzero(bins == number) for number in used)
        nodes = np.hstack([_sample(*pool, rows, rng) for pool in zip(pools, needed, strict=True)])
        starts = np.arange(rows + 1) * len(seeds)
        ones = np.ones(nodes.size, np.float32)
        yield sp.csr_array((ones, nodes.ravel(), starts), shape=(rows, len(bins)))


def _sample(pool: Ints, size: int, rows: int, rng: np.random.Generator) -> Ints:
    """Robert Floyd's sampling without replacement, for many rows at once."""
    taken, every = np.zeros((rows, len(pool)), bool), np.arange(rows)
    chosen = np.empty((rows, size), int)
    for column, last in enumerate(range(len(pool) - size, len(pool))):
        pick = rng.integers(0, last + 1, rows)
        chosen[:, column] = pick = np.where(taken[every, pick], last, pick)
        taken[every, pick] = True
    return pool[chosen]
