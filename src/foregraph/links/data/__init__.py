"""A corpus seen from an origin: its calendar, history, concepts and training examples."""
