"""The Gaussian Markov random field."""
