"""Concepts' names, types and hierarchy, and finding concepts in text."""
