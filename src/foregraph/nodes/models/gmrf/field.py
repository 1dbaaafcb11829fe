"""The Gaussian Markov random field of Jia and Benson (2021): its conditionals and its draws.

Each node u has attributes a_u: its features, then the target. With N = I - D^-1/2 A D^-1/2, the
density is proportional to exp(-½ Σ_u a_uᵀ H a_u - ½ Σ_i h_i A_iᵀ N A_i), where A_i is attribute i
on all the nodes.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from foregraph.arrays import Bools, Floats
from foregraph.nodes.data.graph import Graph

_EXACT_VARIANCE_WORK = 5e8  # unknown nodes × (nodes + entries of the adjacency)
_VARIANCE_DRAWS = 192
_AT_ONCE = 16


@dataclass(frozen=True)
class GaussianField:
    """`H` is positive definite and couples a node's attributes; `h` ≥ 0 smooths each of them."""

    H: Floats
    h: Floats

    @property
    def h_yy(self) -> float:
        return float(self.H[-1, -1])

    @property
    def alpha(self) -> float:
        """Given the features, the target has precision H_yy G, for G with this α."""
        return float(self.h[-1] / (self.h_yy + self.h[-1]))

    @property
    def beta(self) -> Floats:
        """Given the features, the target has mean G⁻¹Xβ."""
        return -self.H[:-1, -1] / self.h_yy

    def mean(self, graph: Graph, features: Floats, target: Floats, known: Bools) -> Floats:
        """The target's mean given the features and its known values."""
        trend = graph.smooth(features @ self.beta, self.alpha, zero_at=known)
        return trend + graph.extend(target, known, self.alpha)

    def variance(self, graph: Graph, known: Bools, rng: np.random.Generator) -> Floats:
        """The target's variance given the same. On a large graph it is estimated from draws."""
        unknown, variance = np.flatnonzero(~known), np.zeros(graph.size)
        if len(unknown) * (graph.size + graph.adjacency.nnz) <= _EXACT_VARIANCE_WORK:
            for rows in np.split(unknown, range(256, len(unknown), 256)):
                points = np.zeros((graph.size, len(rows)))
                points[rows, np.arange(len(rows))] = 1
                variance[rows] = np.diag(graph.smooth(points, self.alpha, zero_at=known)[rows])
            return variance / self.h_yy
        # A node's variance given its neighbours is known, so only that of its mean is estimated.
        for _ in range(_VARIANCE_DRAWS // _AT_ONCE):
            means = self.alpha * (graph.normalised @ self.deviations(graph, known, rng, _AT_ONCE))
            variance += (means**2).sum(axis=1) / _VARIANCE_DRAWS
        return np.where(known, 0, variance + 1 / (self.h_yy + self.h[-1]))

    def level_error(self, graph: Graph, known: Bools) -> float:
        """The standard error with which the known values tell the target's overall level."""
        ones = graph.extend(np.ones(graph.size), known, self.alpha)
        roughness = ones @ (ones - graph.normalised @ ones)
        return 1 / math.sqrt(self.h_yy * (ones @ ones) + self.h[-1] * roughness)

    def deviations(
        self, graph: Graph, known: Bools, rng: np.random.Generator, draws: int = 1
    ) -> Floats:
        """(nodes, draws): add a column to `mean` for a draw of the unknown values."""
        return _draw(graph, self.alpha, known, rng, draws) / math.sqrt(self.h_yy)

    def draw(self, graph: Graph, rng: np.random.Generator) -> Floats:
        """(nodes, attributes): one draw of the features and the target together."""
        # Along these axes the attributes are independent, each with precision I + ωN.
        omegas, axes = eigh(np.diag(self.h), self.H)
        nothing = np.zeros(graph.size, bool)
        alphas = np.maximum(omegas, 0) / (1 + np.maximum(omegas, 0))
        draw: Floats = (
            np.hstack([_draw(graph, alpha, nothing, rng, 1) for alpha in alphas]) @ axes.T
        )
        return draw


def _draw(graph: Graph, alpha: float, known: Bools, rng: np.random.Generator, draws: int) -> Floats:
    """Draws with covariance G_UU⁻¹, as G_UU⁻¹ times noise whose covariance is G.

    N is a sum over the edges, so noise with covariance N is a sum of one number for each edge.
    """
    edges, islands = sp.triu(graph.adjacency, format="coo"), graph.degree == 0
    strength, scale = np.sqrt(edges.data, dtype=float), 1 / np.sqrt(graph.degree + islands)
    noise = np.empty((graph.size, draws))
    for column in noise.T:
        flow = strength * rng.standard_normal(edges.nnz)
        net = np.bincount(edges.row, flow, graph.size) - np.bincount(edges.col, flow, graph.size)
        rough = scale * net + np.where(islands, rng.standard_normal(graph.size), 0)
        column[:] = rng.standard_normal(graph.size) + np.sqrt(alpha / (1 - alpha)) * rough
    return graph.smooth(noise, alpha, zero_at=known)
