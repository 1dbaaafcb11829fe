"""Concepts' names, and finding them in text."""
