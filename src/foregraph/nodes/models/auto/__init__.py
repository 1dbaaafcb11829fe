"""The default node model: a stack of several predictors."""
