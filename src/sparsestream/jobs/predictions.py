"""Forecasts as a table with a line for each input row."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from sparsestream.io.writing import table_writer
from sparsestream.jobs.feeding import Chunk
from sparsestream.jobs.job import Job

FilePath = str | os.PathLike[str]


def prediction_frame(job: Job, chunk: Chunk) -> pl.DataFrame:
    """Several targets, and models after the first, add their names to their columns' names."""
    targets, reports = job.schema.targets, chunk.outcome.reports
    columns = {}
    for k, target in enumerate(targets):
        suffix = f"_{target}" if len(targets) > 1 else ""
        columns[f"actual{suffix}"] = reports[:, k, 0, 0]
        for m, model in enumerate(job.models):
            for j, part in enumerate(("prediction", "lower", "upper"), 1):
                columns[f"{part}{suffix}{f'_{model}' if m else ''}"] = reports[:, k, m, j]
    keys = [_as_written(job, chunk, key) for key in chunk.keys]
    keys = [key.alias(f"input_{key.name}") if key.name in columns else key for key in keys]
    made = [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
    return pl.DataFrame(keys + made)


def _as_written(job: Job, chunk: Chunk, key: pl.Series) -> pl.Series:
    """Reading gives every time a clock or a fraction. Take it off where no row has one."""
    if not chunk.is_whole:
        return key
    if key.dtype == pl.Float64 and (key == key.round()).all() and (key.abs() < 2**53).all():
        return key.cast(pl.Int64)
    written = job.decisions.date_format
    if key.dtype == pl.Datetime(time_zone=None) and written and not re.search("%[HIT]", written):
        return key.dt.date() if (key == key.dt.truncate("1d")).all() else key
    return key


@contextmanager
def prediction_writer(path: FilePath | None) -> Iterator[Callable[[pl.DataFrame], None]]:
    if path is None:
        yield lambda _: None
    else:
        with table_writer(path) as write:
            yield write
