"""Counts over a population: the BYM2 model, fitted by expectation propagation."""
