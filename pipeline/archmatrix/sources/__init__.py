"""Conda channels, wheel indexes and the HTTP behind them."""
