"""The charts and pages of the event results."""
