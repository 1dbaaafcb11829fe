"""The latent Gaussian field over areas and periods, which `counts` and `space_time` share."""
