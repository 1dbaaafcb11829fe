"""Held-out labels: folds, scores and conformal intervals."""
