"""Risks learnt directly from what was known at an origin (van Houwelingen 2007)."""
