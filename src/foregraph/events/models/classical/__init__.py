"""Models fitted by maximum likelihood, with coefficients."""
