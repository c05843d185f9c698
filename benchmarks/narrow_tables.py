"""Ordinary narrow tables, and boosted trees that are refitted as their rows come."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn import datasets
from streams import Array

import sparsestream as ss

# A folder of Parquet files, each with a target column "y". Text columns are categories.
REAL = os.environ.get("SPARSESTREAM_TABLES")
FIRST_SCORED_ROW = 100
CAREFUL = {
    "n_estimators": 300,
    "learning_rate": 0.04,
    "num_leaves": 12,
    "min_child_samples": 5,
    "min_data_per_group": 10,
    "colsample_bytree": 0.7,
    "subsample": 0.8,
    "subsample_freq": 1,
}


def load() -> dict[str, pl.DataFrame]:
    """The folder's tables, or without one those that scikit-learn makes or ships."""
    if REAL:
        return {path.stem: pl.read_parquet(path) for path in sorted(Path(REAL).glob("*.parquet"))}
    made = {
        "friedman1": datasets.make_friedman1(2000, noise=1.0, random_state=0),
        "friedman2": datasets.make_friedman2(1500, noise=100.0, random_state=0),
        "friedman3": datasets.make_friedman3(1500, noise=0.1, random_state=0),
        "diabetes": datasets.load_diabetes(return_X_y=True),
    }
    return {name: pl.DataFrame(X).with_columns(y=y) for name, (X, y) in made.items()}


def ours(table: pl.DataFrame) -> Array:
    return ss.backtest(table, "y").predictions["prediction"].to_numpy()


def trees(table: pl.DataFrame, **options: Any) -> Array:
    """LightGBM's forecasts, from a refit whenever the rows have grown by 10%."""
    from lightgbm import LGBMRegressor

    X, y = table.drop("y").to_pandas(), table["y"].to_numpy()
    X = X.astype({name: "category" for name in X if X[name].dtype.kind not in "fi"})
    forecasts, start = np.full(len(y), y[:20].mean()), 20
    while start < len(y):
        stop = int(1.1 * start)
        model = LGBMRegressor(n_jobs=1, verbose=-1, **options).fit(X[:start], y[:start])
        forecasts[start:stop], start = model.predict(X[start:stop]), stop
    return forecasts


def loss(table: pl.DataFrame, forecasts: Array) -> float:
    return float(np.mean((forecasts - table["y"].to_numpy())[FIRST_SCORED_ROW:] ** 2))
