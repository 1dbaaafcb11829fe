"""From a query to ranked pairs: candidates, samples, the overall rate and survival."""
