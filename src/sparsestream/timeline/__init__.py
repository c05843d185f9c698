"""The grid of times, and the observations on it."""
