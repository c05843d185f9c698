"""The demo's table: real data that scikit-learn ships."""

from itertools import combinations_with_replacement

import polars as pl
from sklearn.datasets import load_diabetes

TARGET = "progression"
STORY = (
    "Forecasting how diabetes progresses in 442 patients, one at a time, from 10 measurements and "
    "their products (Efron, Hastie, Johnstone and Tibshirani, 2004)."
)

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
