"""The charts, maps and pages of the node results."""
