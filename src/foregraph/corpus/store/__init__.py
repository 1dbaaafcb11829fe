"""A corpus folder: reading it, and merging records into it."""
