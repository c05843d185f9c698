"""Forecasts of several steps from one origin."""

from sparsestream.engine.paths.explaining import PathParts, explain_path
from sparsestream.engine.paths.forecasting import forecast_paths
from sparsestream.engine.paths.panel import Panel, Paths, Request

__all__ = ["Panel", "PathParts", "Paths", "Request", "explain_path", "forecast_paths"]
