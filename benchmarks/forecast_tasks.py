"""Tasks of several steps ahead with their published results, and the scores of a backtest."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import sparsestream as ss

# A folder of Parquet files with the columns id and time; docs/forecast-method.md lists the sources.
FOLDER = os.environ.get("SPARSESTREAM_SERIES")
LEVELS = np.arange(1, 10) / 10
QUANTILES = [f"q{10 * k}" for k in range(1, 10)]
CLASSICAL = ("AutoETS", "AutoARIMA", "AutoTheta", "LightGBM", "LEAR Ensemble", "DNN Ensemble")


class Task(NamedTuple):
    """The last ``windows`` paths of each series are forecast."""

    file: str
    family: str
    targets: list[str]
    known: list[str]
    steps: int
    windows: int
    scale_lag: int  # errors are divided by the past's mean change over this lag; 0 leaves them
    published: dict[str, float]
    published_quantile_loss: float | None = None  # Chronos-2's

    @property
    def path(self) -> Path:
        return Path(FOLDER, f"{self.file}.parquet")

    @property
    def classical(self) -> float:
        return min(self.published.get(name, np.inf) for name in CLASSICAL)

    @property
    def options(self) -> dict[str, object]:
        columns = {"time": "time", "group": "id", "known": self.known or None}
        return columns | {"steps": self.steps, "quantiles": LEVELS.tolist()}

    def backtest(self, table: pl.DataFrame) -> pl.DataFrame:
        return ss.backtest(table, self.targets, windows=self.windows, **self.options).predictions

    def scores(self, table: pl.DataFrame, predictions: pl.DataFrame) -> np.ndarray:
        """The median's scaled absolute error, the scaled quantile loss, and the coverage of 80%."""
        found = []
        for target in self.targets:
            change = pl.col(target).diff(self.scale_lag).abs()
            scale = (change.fill_null(0).cum_sum() / change.cum_count()).over("id")
            scales = table.select("id", origin="time", scale=scale if self.scale_lag else 1.0)
            rows = predictions.filter(pl.col("target") == target).join(scales, on=["id", "origin"])
            rows = rows.filter(pl.col("actual").is_not_null(), pl.col("scale").fill_nan(0) > 0)
            gaps = (rows[["actual"]].to_numpy() - rows[QUANTILES].to_numpy()) / rows[
                ["scale"]
            ].to_numpy()
            pinball, inside = (
                2 * np.abs(gaps * ((gaps <= 0) - LEVELS)),
                gaps[:, 0] * gaps[:, 8] <= 0,
            )
            found.append((np.abs(gaps[:, 4]).mean(), pinball.mean(), inside.mean()))
        return np.mean(found, axis=0)

    def leak(self, table: pl.DataFrame, predictions: pl.DataFrame) -> float:
        """How far the last window is from a forecast that was never given its labels."""
        past = pl.int_range(pl.len(), 0, -1).over("id") > self.steps
        hidden = pl.when(past).then(pl.exclude("id", "time", *self.known)).name.keep()
        blind = ss.forecast(table.with_columns(hidden), self.targets, **self.options).forecasts
        both = blind.join(predictions, on=["id", "origin", "time", "target"])
        return (both["q50"] - both["q50_right"]).abs().max()


def load() -> dict[str, Task]:
    """No tasks, if the folder is not given."""
    specs = json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))
    return {name: Task(**spec) for name, spec in specs.items()} if FOLDER else {}
