"""A corpus as arrays: dated edges, the whole graph and its text's vectors."""
