"""The demo's tables: real data that scikit-learn ships, and a made-up shop's sales."""

from datetime import date
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes

TARGET = "progression"
STORY = (
    "Forecasting how diabetes progresses in 442 patients, one at a time, from 10 measurements and "
    "their products (Efron, Hastie, Johnstone and Tibshirani, 2004)."
)
SALES_STORY = (
    "Forecasting the next 12 months of a made-up shop from eight years of its sales, and from the "
    "promotions that it has planned."
)
SALES_OPTIONS: dict[str, Any] = {
    "target": "sales",
    "time": "month",
    "known": "promotion",
    "steps": 12,
    "quantiles": "0.1,0.5,0.9",
}

# Products are of distances from round, usual values: the columns' means would look ahead.
_USUAL = {
    "age": 50,
    "sex": 1.5,
    "bmi": 26,
    "pressure": 95,
    "cholesterol": 190,
    "ldl": 115,
    "hdl": 50,
    "cholesterol_ratio": 4,
    "triglycerides": 4.6,
    "glucose": 90,
}


def diabetes() -> pl.DataFrame:
    X, y = load_diabetes(return_X_y=True, scaled=False)
    products = {
        f"{a}*{b}": (pl.col(a) - _USUAL[a]) * (pl.col(b) - _USUAL[b])
        for a, b in combinations_with_replacement(_USUAL, 2)
        if (a, b) != ("sex", "sex")
    }
    return pl.DataFrame(X, list(_USUAL)).with_columns(**products, **{TARGET: y})


def sales() -> pl.DataFrame:
    """Growth, a yearly season, promotions and noise. The last year has only its promotions."""
    rng = np.random.default_rng(0)
    months = pl.date_range(date(2016, 1, 1), date(2024, 12, 1), "1mo", eager=True)
    t = np.arange(len(months))
    promotion = (rng.random(len(t)) < 0.25).astype(int)
    season = 1 + 0.2 * np.cos(np.pi * (t - 11) / 6)
    sold = (400 + 3 * t) * season * (1 + 0.25 * promotion) * rng.lognormal(0, 0.03, len(t))
    sold[-12:] = np.nan
    return pl.DataFrame({"month": months, "sales": sold.round(), "promotion": promotion})
