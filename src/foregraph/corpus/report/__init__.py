"""The charts and pages that describe a corpus."""
