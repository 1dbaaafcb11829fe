"""The simple rankings that a backtest sets beside a model."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

from foregraph.arrays import Floats, Ints
from foregraph.graph.adjacency import reciprocal, scaled
from foregraph.graph.walks import RowWalks
from foregraph.links.data.history import Snapshot
from foregraph.links.models.heuristics import HEURISTICS
from foregraph.links.ranking.candidates import BlockScores
from foregraph.links.ranking.sampling import Screen

_CROSSING = 0.9  # of the links, in a graph that counts as two-sided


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
    return RowWalks(counts, reciprocal(counts.sum(axis=1)))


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
    links, degree = snapshot.links, snapshot.degree
    # A graph that is little more than a tree has two sides, which mean nothing.
    if Screen.of(snapshot).closes_triangles or len(links) < 1.5 * np.count_nonzero(degree):
        return None
    # Adding the mean degree keeps the eigenvector from settling on a small component.
    scale = 1 / np.sqrt(degree.astype(np.float64) + degree.mean())
    operator = scaled(sp.csr_array(snapshot.adjacency, dtype=np.float64), scale, scale)
    start = np.random.default_rng(0).standard_normal(len(degree))
    sides: Floats = np.sign(eigsh(operator, 1, which="SA", v0=start, tol=1e-4)[1][:, 0])
    crossing = np.mean(sides[links.source] != sides[links.target])
    return sides.astype(np.float32) if crossing > _CROSSING else None
