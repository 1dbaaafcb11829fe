"""A fitted model beside the baselines, and its coefficients."""
