"""A daily job of 1,000 groups of 500 rows, 10 columns and lags 1-28: its size and its updates."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import streams

import sparsestream as ss


def main(n_groups=1000, n_rows=500):
    X, y, _ = streams.plain(n_groups * (n_rows + 3), 10)
    row = pl.int_range(pl.len())
    table = pl.DataFrame(X).with_columns(y=y, shop=row % n_groups, day=row // n_groups)
    start = {"target": "y", "time": "day", "group": "shop", "lags": "1-28", "jobs": 2}
    calls = {
        "the first update, in two processes": (table.filter(pl.col("day") < n_rows), start),
        "the second, of all groups": (table.filter(day=n_rows), {}),
        "a later one, of all groups": (table.filter(day=n_rows + 1), {}),
        "a later one, of one group": (table.filter(day=n_rows + 2, shop=7), {}),
    }
    with TemporaryDirectory() as folder:
        state = Path(folder, "job.state")
        for name, (rows, options) in calls.items():
            began = time.perf_counter()
            ss.update(rows, state, **options)
            seconds, size = time.perf_counter() - began, state.stat().st_size / 1e6
            print(f"{name:36}{seconds:8.2f} s{size:7.0f} MB", flush=True)
