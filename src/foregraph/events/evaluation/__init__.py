"""Scores, diagnostics and baselines on held-out histories."""
