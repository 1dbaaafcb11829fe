"""Models with a network, trained with early stopping."""
