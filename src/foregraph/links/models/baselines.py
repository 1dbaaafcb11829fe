"""The simple rankings that a backtest sets beside a model."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal, scaled
from foregraph.graph.cooccurrence import cooccurrence_values
from foregraph.graph.similarity import pair_dots
from foregraph.graph.walks import RowWalks, shared_sums
from foregraph.links.data.history import Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.heuristics import HEURISTICS
from foregraph.links.ranking.candidates import BlockScores, Candidates, best_pairs
from foregraph.links.ranking.sampling import (
    SHORTLIST,
    Screen,
    decayed,
    is_large,
    record_weights,
    screened,
)

Ranker = Callable[[Candidates, int], Pairs]
_CROSSING = 0.9  # of the links, in a graph that counts as two-sided


def baseline_rankers(snapshot: Snapshot, candidates: Candidates, seed: int) -> dict[str, Ranker]:
    """Each baseline's way to find the best of these candidates, or of fewer.

    On a large graph they all rank one shortlist, by their scores on the whole graph.
    """
    if not is_large(snapshot):
        return {name: partial(_best, scores) for name, scores in baselines(snapshot).items()}
    shortlist = screened(snapshot, candidates, SHORTLIST, seed)
    if candidates.cells <= snapshot.limits.visits * SHORTLIST:
        # On a dense graph the screen misses a quarter of this walk's best pairs.
        shortlist = shortlist.including(_best(decayed_walk(snapshot), candidates, SHORTLIST))
    pairs = shortlist.pairs
    return {
        name: partial(_first, pairs[np.lexsort((pairs.keys, -scores))])
        for name, scores in _of_pairs(snapshot, pairs).items()
    }


def _best(scores: BlockScores, candidates: Candidates, count: int) -> Pairs:
    return best_pairs(scores, candidates, count)[0]


def _first(ranked: Pairs, candidates: Candidates, count: int) -> Pairs:
    return ranked[candidates.holds(ranked)][:count]


def _of_pairs(snapshot: Snapshot, pairs: Pairs) -> dict[str, Floats]:
    """The `baselines` for listed pairs. Three steps cost too much, unless at a low rank."""
    sides, (u, v) = two_sides(snapshot), snapshot.by_degree(pairs)
    if sides is not None and (three_steps := Screen.of(snapshot).three_steps):
        signed = sides * snapshot.degree
        return {
            "degree-product": -signed[u] * signed[v],
            "three-step-walk": pair_dots(*three_steps, u, v),
        }
    named = {kind.name: kind().values(snapshot, pairs) for kind in HEURISTICS}
    members, weights, ages = record_weights(snapshot)
    graph = snapshot.adjacency
    values = cooccurrence_values(members, weights * decayed(ages, 1))
    counts = sp.csr_array((values, graph.indices, graph.indptr), graph.shape)
    return named | {"decayed-walk": shared_sums(counts, reciprocal(counts.sum(axis=1)), u, v)}


def baselines(snapshot: Snapshot) -> dict[str, BlockScores]:
    """The five heuristics and the decayed walk, by name.

    On a two-sided graph, such as drugs against diseases, those rank pairs within a side, which
    never link. The degree product across the sides and a three-step walk then take their place.
    """
    sides = two_sides(snapshot)
    if sides is None:
        named = {kind.name: kind().block_scores(snapshot) for kind in HEURISTICS}
        return named | {"decayed-walk": decayed_walk(snapshot)}
    signed = sides * snapshot.degree
    return {
        "degree-product": lambda rows, width: -signed[rows, None] * signed[:width],
        "three-step-walk": three_step_walk(snapshot),
    }


def decayed_walk(snapshot: Snapshot) -> BlockScores:
    """C D⁻¹ C, for co-occurrence counts C that halve with each step, and their row sums D."""
    counts = Screen.of(snapshot).recent.power(2)
    # Rows that were cut leave the matrix asymmetric.
    ends = counts.T.tocsr() if counts.nnz < 2 * len(snapshot.links) else counts
    return RowWalks(counts, reciprocal(ends.sum(axis=1)), ends)


def three_step_walk(snapshot: Snapshot) -> BlockScores:
    """A D^-1/2 A D^-1/2 A, the L3 score of Kovács et al. (2019)."""
    graph, through = snapshot.adjacency, np.sqrt(reciprocal(snapshot.degree))
    two_steps, last_step = RowWalks(graph, through), scaled(graph, np.ones_like(through), through)

    def block(rows: Ints, width: int) -> Floats:
        walks: Floats = (last_step[:width] @ two_steps(rows, len(through)).T).T
        return walks

    return block


def two_sides(snapshot: Snapshot) -> Floats | None:
    """Each concept's side, as 1 or -1, if nearly all links join two sides.

    The sides are the signs of the eigenvector with the lowest eigenvalue (Trevisan 2012).
    """
    return snapshot.memo.get(("sides", snapshot.day, snapshot.step), lambda: _sides(snapshot))


def _sides(snapshot: Snapshot) -> Floats | None:
    links, degree = snapshot.links, snapshot.degree
    # A graph that is little more than a tree has two sides, which mean nothing.
    if Screen.of(snapshot).closes_triangles or len(links) < 1.5 * np.count_nonzero(degree):
        return None
    from scipy.sparse.linalg import eigsh

    # Adding the mean degree keeps the eigenvector from settling on a small component.
    scale = 1 / np.sqrt(degree.astype(np.float64) + degree.mean())
    operator = scaled(sp.csr_array(snapshot.adjacency, dtype=np.float64), scale, scale)
    start = np.random.default_rng(0).standard_normal(len(degree))
    sides: Floats = np.sign(eigsh(operator, 1, which="SA", v0=start, tol=1e-4)[1][:, 0])
    crossing = np.mean(sides[links.source] != sides[links.target])
    return sides.astype(np.float32) if crossing > _CROSSING else None
