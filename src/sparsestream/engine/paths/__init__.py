"""Forecasts of several steps from one origin."""

from sparsestream.engine.paths.forecasting import forecast_paths
from sparsestream.engine.paths.panel import Panel, Paths, Request

__all__ = ["Panel", "Paths", "Request", "forecast_paths"]
