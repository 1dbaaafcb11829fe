"""What any point process gives: its likelihood, simulation and risks."""
