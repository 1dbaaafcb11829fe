"""Which regions are neighbours."""

from typing import Any

import numpy as np

from foregraph.arrays import Ints
from foregraph.errors import InputError, import_extra
from foregraph.nodes.data.polygons import Region

# A map has about six neighbours a region. Far more can only come from polygons laid over others.
MAX_NEIGHBOURS = 500
_AT_ONCE = 100


def touching(regions: list[Region], contiguity: str) -> tuple[Ints, Ints]:
    """The pairs that share a point ("queen") or a stretch of border ("rook")."""
    shapely = import_extra("shapely", "maps")
    shapes = shapely.make_valid(_multipolygons(shapely, regions))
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


def _multipolygons(shapely: Any, regions: list[Region]) -> Any:
    polygons = [polygon for region in regions for polygon in region]
    rings = [ring for polygon in polygons for ring in polygon]
    offsets = tuple(np.cumsum([0, *map(len, parts)]) for parts in (rings, polygons, regions))
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, np.vstack(rings), offsets)
