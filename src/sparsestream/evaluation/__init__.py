"""Scores and tests, as functions of the forecast log."""
