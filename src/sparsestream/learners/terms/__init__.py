"""Grown terms: hinges, steps, indicators and their products, found as the rows come."""
