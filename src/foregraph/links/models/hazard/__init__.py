"""The default link model and its features."""
