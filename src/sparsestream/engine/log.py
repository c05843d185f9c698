"""The forecast log: one long table, with a line for each row, target and model.

Scores, the report, the history and every written file are functions of it. Its columns are:

- ``series``, ``target`` and ``model``: numbers;
- ``time``, ``offset`` and ``id0``, ``id1``...: the row's key, as in `Observations`;
- ``row``, its place in the table, and ``number``, its place in its series;
- ``actual``, ``prediction``, ``lower``, ``upper`` and the quantiles, such as ``q10``;
- ``mean``, ``last`` and ``seasonal``: the baselines' forecasts;
- ``experts``, their plain mean, or the last label if all are absent;
- ``expert0``, ``expert1``...: each one, or that mean in its absence. When a backtest ends, ``best``
  takes their place: the one with the least loss;
- ``informed``: whether a label was known. Other lines count in no score;
- ``absurd`` and ``missed``: a column whose cell was taken as missing, and one that matters and was
  missing; each is its number in the `FeaturePlan`, or -1;
- for a path, also ``origin``, ``origin_offset``, ``step``, and ``scale``, which MASE divides by.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

ForecastLog: TypeAlias = pl.DataFrame
Lines: TypeAlias = dict[str, NDArray[Any]]  # the same as arrays, which are quicker in small parts

EACH_EXPERT = pl.selectors.matches(r"^expert\d+$")
BASELINES = {
    "mean": "running mean",
    "last": "last value",
    "seasonal": "seasonal naive",
    "experts": "mean of experts",
    "best": "best expert",
}


def joined(parts: Sequence[Lines]) -> Lines:
    """A column that a part lacks is NaN there."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: np.concatenate(
            [part[name] if name in part else np.full(len(part["time"]), np.nan) for part in parts]
        )
        for name in names
    }


def as_log(lines: Lines) -> ForecastLog:
    return pl.DataFrame(
        pl.Series(name, values.tolist(), pl.String)
        if values.dtype == object
        else pl.Series(name, values, nan_to_null=True)
        for name, values in lines.items()
    )


def as_lines(log: ForecastLog) -> Lines:
    return {column.name: column.to_numpy() for column in log}


def times(local: bool) -> pl.Expr:
    """The lines' times as `Clock` counts them, or as the wall clock reads."""
    return pl.col("time") + pl.col("offset") if local else pl.col("time")


def row_key(log: ForecastLog) -> list[str]:
    """The columns that say which row of a table a line is for."""
    return ["series", "time", *(name for name in log.columns if re.fullmatch(r"id\d+", name))]


def line_key(log: ForecastLog) -> list[str]:
    return [*row_key(log), "target", "model", *(["origin"] if "origin" in log.columns else [])]


def quantile_levels(log: ForecastLog) -> dict[str, float]:
    """The columns that ``--quantiles`` added, with their levels, rising."""
    found = {name: float(name[1:]) / 100 for name in log.columns if re.match(r"q\d", name)}
    return dict(sorted(found.items(), key=lambda item: item[1]))


def forecast_columns(log: ForecastLog) -> list[str]:
    return ["prediction", "lower", "upper", *quantile_levels(log)]
