"""The schedule of forecasts and labels, and the log that it writes."""
