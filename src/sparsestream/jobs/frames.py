"""The forecast log as the tables that users get."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from sparsestream.engine.log import ForecastLog, forecast_columns
from sparsestream.jobs.job import Job

ROW_NUMBER = "row"  # stands for the time of a path, where the table has none
_WHOLE = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_KEY_TYPES = {str(t): t for t in (*_WHOLE, pl.Float32, pl.Float64, pl.Categorical)}


def by_row(job: Job, log: ForecastLog | None, keys: pl.DataFrame, rows: range) -> pl.DataFrame:
    """A line for each of a table's rows.

    Several targets, and models after the first, add their names to their columns' names.
    """
    targets, names = job.spec.targets, ["actual", "prediction", *job.spec.levels]
    cells = np.full((len(targets), len(job.models), len(names), len(rows)), np.nan)
    if log is not None:
        row, target, model = (log[name].to_numpy() for name in ("row", "target", "model"))
        for j, name in enumerate(names):
            if name in log.columns:
                cells[target, model, j, row - rows.start] = log[name].to_numpy()
    made = []
    for target_name, by_model in zip(targets, cells, strict=True):
        suffix = f"_{target_name}" * (len(targets) > 1)
        for m, (model_name, values) in enumerate(zip(job.models, by_model, strict=True)):
            made += [
                pl.Series(name + suffix + f"_{model_name}" * (m > 0), column, nan_to_null=True)
                for name, column in list(zip(names, values, strict=True))[m > 0 :]
            ]
    return with_keys(keys.get_columns(), made)


def long(job: Job, log: ForecastLog) -> pl.DataFrame:
    """A line for each line of the log, under the table's own names and types."""
    spec, types = job.spec, job.schema.key_types

    def times(name: str, column: str, offsets: str) -> pl.Series:
        values = log[column].to_numpy()
        if not spec.time:
            return pl.Series(name, values).cast(pl.Int64)
        return job.schema.clock.write(values, log[offsets].to_numpy()).alias(name)

    keys = job.groups.columns(spec.group, log["series"])
    keys += [log[f"id{j}"].alias(name) for j, name in enumerate(spec.id)]
    keys = [_as_given(key, types.get(key.name)) for key in keys]
    if spec.time or spec.steps:
        keys.append(times(spec.time or ROW_NUMBER, "time", "offset"))
    keys = list({key.name: key for key in keys}.values())
    made = [pl.Series("target", spec.targets).gather(log["target"])]
    if len(job.models) > 1:
        made.append(pl.Series("model", job.model_names).gather(log["model"]))
    made += [log[name] for name in ("actual", *forecast_columns(log))]
    if not spec.steps:
        return with_keys(keys, made)
    frame = with_keys(keys, [times("origin", "origin", "origin_offset"), log["step"], *made])
    return frame.insert_column(len(spec.group), frame.drop_in_place("origin"))


def open_rows(log: ForecastLog) -> pl.Series:
    """The table's rows that have a forecast and lack a label, in order."""
    is_open = pl.col("actual").is_null() & pl.col("prediction").is_not_null()
    return log.filter(is_open, model=0)["row"].unique().sort()


def named_series(job: Job, frame: pl.DataFrame, always: bool = False) -> pl.DataFrame:
    """Names in place of the numbers of series and targets. A lone target's goes, or not."""
    groups = pl.Series("group", [job.groups.name(k) for k in range(len(job.groups))], pl.String)
    keys = [groups.gather(frame["series"])] * bool(job.spec.group)
    if always or len(job.spec.targets) > 1:
        keys.append(pl.Series("target", job.spec.targets).gather(frame["target"]))
    return pl.DataFrame([*keys, *frame.drop("series", "target")])


def plain_rows(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """For JSON."""
    return frame.with_columns(pl.selectors.temporal().dt.to_string("iso:strict")).to_dicts()


def _as_given(key: pl.Series, type_name: str | None) -> pl.Series:
    """In the type that the keys came in, if all can have it."""
    if type_name == "Boolean":
        typed = key.replace_strict({"true": True, "false": False}, default=None)
    elif type_name == "Date":
        typed = key.str.to_date("%Y-%m-%d", strict=False)
    else:
        typed = key.cast(_KEY_TYPES.get(type_name or "", pl.String), strict=False)
    return typed if typed.null_count() == key.null_count() else key


def with_keys(keys: list[pl.Series], made: list[pl.Series]) -> pl.DataFrame:
    taken = {column.name for column in made}
    return pl.DataFrame([k.alias(f"input_{k.name}") if k.name in taken else k for k in keys] + made)
