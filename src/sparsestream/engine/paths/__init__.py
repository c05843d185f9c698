"""Forecasts of several steps from one origin."""
