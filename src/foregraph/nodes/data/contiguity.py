"""Which places are neighbours: polygons that touch, or points that lie near each other."""

import numpy as np
import scipy.sparse as sp
import shapely
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError
from foregraph.graph.adjacency import symmetric_adjacency
from foregraph.nodes.data.geography import Geography
from foregraph.nodes.data.layers import Geometries

# A map has about six neighbours a region. Far more can only come from polygons laid over others.
MAX_NEIGHBOURS = 500
NEAREST = 6
_AT_ONCE = 100


def spatial_adjacency(geography: Geography, contiguity: str) -> sp.csr_array:
    placed = np.flatnonzero(geography.is_placed)
    if geography.has_polygons:
        first, second = _touching(geography.geometries[placed], contiguity)
    else:
        first, second = _nearest(geography.coordinates[placed])
    return symmetric_adjacency(placed[first], placed[second], len(geography.geometries))


def _touching(polygons: Geometries, contiguity: str) -> tuple[Ints, Ints]:
    """The pairs that share a point ("queen") or a stretch of border ("rook")."""
    shapes = shapely.make_valid(polygons)
    # Rounding in a file can leave a sliver between neighbours.
    slack = 1e-8 * np.ptp(shapely.total_bounds(shapes).reshape(2, 2), axis=0).max()
    tree, pairs, count = shapely.STRtree(shapes), [], 0
    for start in range(0, len(shapes), _AT_ONCE):
        found = tree.query(shapes[start : start + _AT_ONCE], "dwithin", slack)
        pairs.append(found + np.array([[start], [0]]))
        count += found.shape[1]
        if count > MAX_NEIGHBOURS * (start + _AT_ONCE):
            raise InputError(
                f"The polygons overlap: they touch more than {MAX_NEIGHBOURS} others on average. "
                "Give a map of regions that only border each other, or a table of edges."
            )
    first, second = np.hstack(pairs)
    first, second = first[first < second], second[first < second]
    if contiguity == "rook":
        shared = shapely.intersection(
            shapely.buffer(shapes, slack, quad_segs=1)[first], shapes[second]
        )
        along = shapely.length(shared) > 1000 * slack
        first, second = first[along], second[along]
    return first, second


def _nearest(points: Floats) -> tuple[Ints, Ints]:
    """Each point with its nearest others, and the shortest links that leave no cluster cut off."""
    size, count = len(points), min(NEAREST + 1, len(points))
    first = np.repeat(np.arange(size), count)
    second = KDTree(points).query(points, count)[1].ravel()
    if connected_components(symmetric_adjacency(first, second, size), directed=False)[0] == 1:
        return first, second
    # The minimum spanning tree lies within the Delaunay triangulation. QJ lets points coincide.
    starts, others = Delaunay(points - points.mean(0), qhull_options="QJ").vertex_neighbor_vertices
    own = np.repeat(np.arange(size), np.diff(starts))
    lengths = np.linalg.norm(points[own] - points[others], axis=1) + 1e-9 * np.ptp(points) + 1e-7
    tree = minimum_spanning_tree(sp.csr_array((lengths, others, starts), (size, size))).tocoo()
    return np.r_[first, tree.row], np.r_[second, tree.col]
