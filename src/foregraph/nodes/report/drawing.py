"""Where each node goes on the page: its place on a map, or else a layout of the graph."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
import shapely
from scipy.sparse.csgraph import breadth_first_order, dijkstra

from foregraph.arrays import Floats, Ints
from foregraph.nodes.data.geography import Geography, are_degrees
from foregraph.nodes.data.graph import Graph

WIDTH, MAX_HEIGHT = 2000, 1500  # SVG units, two to a pixel, so that whole numbers are enough
MAX_REGIONS = 100_000
MAX_LAID_OUT = 4000
_MAX_EDGES = 25_000
_PIVOTS = 40


@dataclass(frozen=True)
class Drawing:
    """Attributes:

    nodes: those that are drawn. The other fields follow their order.
    paths: each one's outline, as SVG path data.
    centres: (nodes, 2), where a mark on it goes.
    edges: path data for lines under the nodes; empty on a map.
    """

    nodes: Ints
    paths: list[str]
    centres: Ints
    width: int
    height: int
    edges: str = ""


def _fitted(points: Floats, margin: int) -> tuple[Ints, int, int]:
    """Points on the page, with y running down, and the page's width and height."""
    extent = np.maximum(np.ptp(points, axis=0), 1e-12)
    scale = min((WIDTH - 2 * margin) / extent[0], (MAX_HEIGHT - 2 * margin) / extent[1])
    from_corner = (points - [points[:, 0].min(), points[:, 1].max()]) * [1, -1]
    width, height = np.ceil(extent * scale).astype(int) + 2 * margin
    return np.rint(from_corner * scale + margin).astype(int), int(width), int(height)


def _projected(points: Floats) -> Floats:
    """Longitudes and latitudes on an equal-area map about their middle; other units unchanged."""
    if not are_degrees(points):
        return points
    east, north = np.radians(points.T)
    middle = np.median(north)
    turned = east - np.angle(np.exp(1j * east).mean())
    nearness = np.sin(middle) * np.sin(north) + np.cos(middle) * np.cos(north) * np.cos(turned)
    if nearness.min() < 0:  # more than a hemisphere
        return points
    up = np.cos(middle) * np.sin(north) - np.sin(middle) * np.cos(north) * np.cos(turned)
    flat: Floats = (np.sqrt(2 / (1 + nearness)) * [np.cos(north) * np.sin(turned), up]).T
    return flat


def draw_places(geography: Geography) -> Drawing:
    nodes = np.flatnonzero(geography.is_placed)
    shapes = geography.geometries[nodes]
    if not geography.has_polygons:
        return _as_dots(nodes, _projected(shapely.get_coordinates(shapes)))
    _, corners, (rings, polygons, regions) = shapely.to_ragged_array(shapes)
    # A mark must lie on its region, which the centre of a crescent does not.
    inside, own = shapely.get_coordinates(shapely.point_on_surface(shapes), return_index=True)
    marks = corners[rings[polygons[regions[:-1]]]]
    marks[own] = inside
    points, width, height = _fitted(_projected(np.vstack([corners, marks])), 4)
    *placed, centres = np.split(points, rings[1:])
    paths = ["".join(map(_outline, placed[a:b])) for a, b in pairwise(polygons[regions])]
    return Drawing(nodes, paths, centres, width, height)


def _as_dots(nodes: Ints, points: Floats) -> Drawing:
    radius = int(np.clip(450 / np.sqrt(len(nodes)), 7, 24))
    centres, width, height = _fitted(points, radius + 4)
    arc = f"a{radius} {radius} 0 1 0"
    paths = [f"M{x - radius} {y}{arc} {2 * radius} 0{arc} {-2 * radius} 0" for x, y in centres]
    return Drawing(nodes, paths, centres, width, height)


def _outline(ring: Ints) -> str:
    steps = np.diff(ring, axis=0)
    moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())) or "0 0"
    return f"M{ring[0, 0]} {ring[0, 1]}l{moves}z"


def draw_graph(graph: Graph) -> Drawing:
    """The largest component, or a connected part of it, with the other nodes in rows below."""
    largest = np.bincount(graph.components).argmax()
    inside = graph.components == largest
    main = breadth_first_order(graph.adjacency, inside.argmax(), return_predecessors=False)
    main, rest = main[:MAX_LAID_OUT], np.flatnonzero(~inside)
    rest = rest[np.argsort(graph.components[rest], kind="stable")][: MAX_LAID_OUT - len(main)]
    points = _laid_out(graph.adjacency[main][:, main])
    across = max(int(2 * np.sqrt(len(main) + len(rest))), 1)
    spacing = (np.ptp(points[:, 0]) or 1) / across
    row, column = np.divmod(np.arange(len(rest)), across)
    below = points.min(axis=0) + spacing * np.column_stack([column, -2 - row])
    dots = _as_dots(np.r_[main, rest], np.vstack([points, below]))
    links = sp.triu(graph.adjacency[dots.nodes][:, dots.nodes], format="coo")
    ends = np.hstack([dots.centres[links.row], dots.centres[links.col]])
    ends = ends[:: 1 + links.nnz // _MAX_EDGES]
    edges = "".join("M{} {}L{} {}".format(*line) for line in ends.tolist())
    return replace(dots, edges=edges)


def _laid_out(adjacency: sp.csr_array) -> Floats:
    """Pivot MDS (Brandes and Pich 2007): points whose distances resemble the counts of hops."""
    size = adjacency.shape[0]
    hops = [dijkstra(adjacency, indices=0, unweighted=True)]
    while len(hops) < min(size, _PIVOTS):
        hops.append(dijkstra(adjacency, indices=np.min(hops, axis=0).argmax(), unweighted=True))
    squares = np.array(hops).T ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    axes, lengths, _ = np.linalg.svd(squares, full_matrices=False)
    # Nodes with the same neighbours would otherwise hide one another.
    points: Floats = np.random.default_rng(0).normal(0, 0.004, (size, 2))
    found = axes[:, :2] * np.sqrt(lengths[:2])
    points[:, : found.shape[1]] += found / (np.ptp(found[:, 0]) or 1)
    return points
