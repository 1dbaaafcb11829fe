"""What the hazard model knows about a pair, from one snapshot and nothing later."""
