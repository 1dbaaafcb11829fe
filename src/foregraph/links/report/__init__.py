"""The charts and pages of the link results."""
