"""The grounds for a forecast: its backtest and its evidence."""
