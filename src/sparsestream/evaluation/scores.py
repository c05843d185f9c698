"""Scores from the forecast log. They pass through sums, so that a long log need not be kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sparsestream.engine.log import BASELINES, ForecastLog, quantile_levels, times

_ERROR = pl.col("prediction") - pl.col("actual")


class Start(NamedTuple):
    """Lines are scored from this time on, and after this many rows of their series."""

    time: float = -np.inf
    is_local: bool = False
    rows: int = 0

    def is_reached(self) -> pl.Expr:
        return (times(self.is_local) >= self.time) & (pl.col("number") >= self.rows)


def is_scorable() -> pl.Expr:
    """Whether a line has a label, and a forecast that knew an earlier one."""
    return pl.col("informed") & _ERROR.is_not_null()


def baseline_numbers(log: ForecastLog) -> dict[str, int]:
    """The log's columns of baselines, each with the number that stands for it among the models."""
    return {name: -k for k, name in enumerate(BASELINES, 1) if name in log.columns}


def tally(scored: ForecastLog, level: float, by: Sequence[str]) -> pl.DataFrame:
    """Sums that add up over parts of a log, for each model and baseline."""
    actual = pl.col("actual")
    scale = pl.col("scale") if "scale" in scored.columns else pl.lit(None, pl.Float64)
    scaled = pl.when(scale > 0).then(_ERROR.abs() / scale)
    levels = quantile_levels(scored) or {"lower": (1 - level) / 2, "upper": (1 + level) / 2}
    gaps = [(actual - pl.col(name), q) for name, q in levels.items()]
    pinball = pl.mean_horizontal(gap * (q - (gap < 0).cast(pl.Float64)) for gap, q in gaps)
    covered = actual.is_between("lower", "upper")
    point = {
        "scored": pl.len().cast(pl.Int64),
        "error": _ERROR.sum(),
        "absolute": _ERROR.abs().sum(),
        "squared": _ERROR.pow(2).sum(),
        "scaled": scaled.sum(),
        "n_scaled": scaled.count(),
    }
    spread = {
        "pinball": pinball.sum(),
        "n_pinball": pinball.count(),
        "covered": covered.sum(),
        "n_covered": covered.count(),
    }
    lines = scored.lazy()
    parts = [lines.group_by(*by, "model", maintain_order=True).agg(**point, **spread)]
    for name, number in baseline_numbers(scored).items():
        simple = lines.filter(pl.col("model") == 0, pl.col(name).is_not_null())
        simple = simple.with_columns(prediction=name, model=pl.lit(number, pl.Int32))
        parts.append(simple.group_by(*by, "model", maintain_order=True).agg(**point))
    return pl.concat(parts, how="diagonal").collect(engine="in-memory")


def added(sums: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    totals = pl.exclude("series", "target", "step", "model").sum()
    return sums.group_by(*by, "model", maintain_order=True).agg(totals)


def scores(
    sums: pl.DataFrame, by: Sequence[str], names: Sequence[str], baselines: bool = True
) -> pl.DataFrame:
    """Every score, in a line for each model, and then for each baseline, of each ``by``."""
    sums, model = added(sums, by).with_columns(all=0), pl.col("model")
    present, squared = set(sums["model"]), pl.col("squared")
    simple = {-k: name for k, name in enumerate(BASELINES.values(), 1) if -k in present}
    skills = {
        f"skill_vs_{name.replace(' ', '_')}": 1
        - squared / pl.when(model == number).then(squared).max().over(*by, "all")
        for number, name in simple.items()
    }
    figures = {
        "rmse": (squared / pl.col("scored")).sqrt(),
        "mae": pl.col("absolute") / pl.col("scored"),
        "mase": pl.col("scaled") / pl.col("n_scaled"),
        "bias": pl.col("error") / pl.col("scored"),
        "pinball": pl.col("pinball") / pl.col("n_pinball"),
        **skills,
        "coverage": pl.col("covered") / pl.col("n_covered"),
    }
    finite = {name: pl.when(value.is_finite()).then(value) for name, value in figures.items()}
    lines = sums.with_columns(**finite).filter((model >= 0) | baselines)
    named = model.replace_strict(dict(enumerate(names)) | simple, return_dtype=pl.String)
    return lines.sort(*by, model < 0, model.abs()).select(*by, named, "scored", *figures)
