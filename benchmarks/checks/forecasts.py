"""Forecasts of several steps: errors over those of Chronos-2 and the best classical method."""

from collections import defaultdict

import forecast_tasks
import numpy as np
import polars as pl


def main():
    families = defaultdict(list)
    print(f"{'':20}   error  /Chronos-2  /classical  quantiles  coverage     leak")
    for name, task in forecast_tasks.load().items():
        table = pl.read_parquet(task.path)
        predictions = task.backtest(table)
        error, quantile_loss, coverage = task.scores(table, predictions)
        ratio = error / task.published["Chronos-2"]
        quantiles = quantile_loss / (task.published_quantile_loss or np.nan)
        families[task.family].append((np.log(ratio), np.log(quantiles), coverage))
        print(
            f"{name:20}{error:8.3f}{ratio:12.3f}{error / task.classical:12.3f}{quantiles:11.3f}"
            f"{coverage:10.2f}{task.leak(table, predictions):9.2g}",
            flush=True,
        )
    for family, rows in families.items():
        ratio, quantiles, coverage = np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)
        print(f"{family:28}{np.exp(ratio):12.3f}{np.exp(quantiles):23.3f}{coverage:10.2f}")
    if not families:
        print("Set SPARSESTREAM_SERIES to the folder of the series.")
