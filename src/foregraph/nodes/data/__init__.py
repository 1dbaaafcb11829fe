"""From users' files to a graph with values: reading, matching ids, neighbours and polygons."""
