"""Intrinsic conditional autoregressions (ICAR), alone and given data.

The precision Q is the graph's Laplacian, scaled in each connected component so that the geometric
mean of the variances is 1 (Sørbye and Rue 2014; Freni-Sterrantino, Ventrucci and Rue 2018). Q says
nothing of a component's level. The largest one's is zero. Any other's, an island's included, is
standard normal, so an archipelago can differ from the mainland.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from foregraph.arrays import Floats
from foregraph.errors import InputError
from foregraph.graph.cholesky import Cholesky
from foregraph.nodes.data.graph import Graph

_JITTER = 1e-5  # the precision of a level before it is fixed, which keeps Q positive definite
_MAX_WORK = 4e8  # of one factorisation, beyond which fewer fields are kept
_MAX_WIDTH = 5000


class Icar:
    """Independent copies of the field, as many of those `wanted` as are affordable.

    Values are (areas, fields, ...). `condition` adds the precision that data give to each area.
    """

    def __init__(self, graph: Graph, wanted: int) -> None:
        _check_width(graph)
        self._component, self._size = graph.components, graph.size
        counts = np.bincount(self._component)
        self._shares = 1 / counts[self._component]
        self._averages = sp.csr_array((self._shares, (self._component, np.arange(graph.size))))
        self._edges = sp.triu(graph.adjacency, format="coo").astype(float)
        typical = graph.degree.mean() or 1.0
        self._edges.data /= typical
        self._degree = graph.degree / typical
        self._level_variance = np.zeros(len(counts))
        self._factorise(1)
        self.condition(np.zeros((graph.size, 1, 1)))
        logs = np.log(np.maximum(self.variances()[:, 0, 0], 1e-12))
        scale = np.exp(self._averages @ logs)[self._component]
        self._edges.data *= scale[self._edges.row]
        self._degree = self._degree * scale
        self._level_variance[:] = 1
        self._level_variance[counts.argmax()] = counts.max() == 1
        most = (_MAX_WORK / (self._factor.work + graph.size)) ** (1 / 3)
        fields = int(np.clip(min(most, max(most / 2, 8)), 1, wanted))  # the later ones add less
        if fields > 1:
            self._factorise(fields)

    def _factorise(self, fields: int) -> None:
        self.fields, self._upper = fields, np.triu_indices(fields)
        first = fields * np.arange(self._size)[:, None]
        self._within = [(first + index).ravel() for index in self._upper]
        between = [(first[end] + np.arange(fields)).ravel() for end in self._edges.coords]
        rows, columns = np.hstack([self._within, between])
        start = np.tile(np.eye(fields), (self._size, 1, 1))
        self._factor = Cholesky(rows, columns, self._entries(start))

    def _entries(self, blocks: Floats) -> Floats:
        blocks = blocks + (self._degree + _JITTER * self._shares)[:, None, None] * np.eye(
            self.fields
        )
        within = blocks[:, self._upper[0], self._upper[1]].ravel()
        return np.concatenate([within, -np.repeat(self._edges.data, self.fields)])

    def condition(self, blocks: Floats) -> None:
        """Make the precision Q ⊗ I plus these (areas, fields, fields) blocks on its diagonal."""
        self._factor.update(self._entries(blocks))
        # Levels are fixed by kriging. Components do not interact, so one solve serves them all.
        identity = np.eye(self.fields)
        responses = self._solve(self._shares[:, None, None] * identity)
        gram = self._levels(responses) + self._level_variance[:, None, None] * identity
        self._responses, self._gain = responses, responses @ np.linalg.inv(gram)[self._component]
        self.log_determinant = self._factor.log_determinant + np.linalg.slogdet(gram)[1].sum()

    def _solve(self, values: Floats) -> Floats:
        return self._factor.solve(values.reshape(-1, values.shape[2])).reshape(values.shape)

    def _levels(self, values: Floats) -> Floats:
        levels: Floats = self._averages @ values.reshape(self._size, -1)
        return levels.reshape(-1, *values.shape[1:])

    def solve(self, values: Floats) -> Floats:
        """The covariance times (areas, fields, columns) values."""
        free = self._solve(values)
        return free - self._gain @ self._levels(free)[self._component]

    def variances(self) -> Floats:
        """(areas, fields, fields): the covariance within each area."""
        free, (a, b) = np.empty_like(self._gain), self._upper
        free[:, a, b] = free[:, b, a] = self._factor.inverse_at(*self._within).reshape(-1, len(a))
        return free - self._gain @ self._responses.mT

    def draw(self, rng: np.random.Generator) -> Floats:
        """(areas, fields), with mean zero."""
        free = self._factor.draw(rng).reshape(self._size, self.fields, 1)
        levels = self._levels(free)
        levels += np.sqrt(self._level_variance)[:, None, None] * rng.standard_normal(levels.shape)
        return (free - self._gain @ levels[self._component])[..., 0]


def _check_width(graph: Graph) -> None:
    """Refuse a graph whose factor would be dense, as the count of nodes at one distance shows."""
    start = np.argmax(graph.components == np.bincount(graph.components).argmax())
    hops = dijkstra(graph.adjacency, indices=start, unweighted=True)
    if (width := np.bincount(hops[np.isfinite(hops)].astype(int)).max()) > _MAX_WIDTH:
        raise InputError(
            f"Counts and periods need a graph like a map's, and in this one {width:,} nodes lie "
            f"equally far from one node; the limit is {_MAX_WIDTH:,}. Keep only nearby pairs."
        )
