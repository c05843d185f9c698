"""Whether one model's errors are really smaller than another's."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr

from sparsestream.core.arrays import Array
from sparsestream.engine.log import ForecastLog


class Comparison(NamedTuple):
    statistic: float  # positive if the first loss is the larger
    p_value: float  # two-sided


def diebold_mariano(differences: Array, horizon: int) -> Comparison | None:
    """Test that two forecasts have the same mean loss, given the differences in time order.

    The variance sums the autocovariances below the horizon, with Bartlett's weights if that sum is
    not positive. The small-sample correction and Student's t follow Harvey, Leybourne and Newbold.
    """
    n = len(differences)
    if n <= 2 * horizon or not np.ptp(differences):
        return None
    scaled = differences / np.abs(differences).max()  # squares of squared errors could overflow
    centred = scaled - scaled.mean()
    lags = np.arange(horizon)
    terms = np.array([centred[k:] @ centred[: n - k] for k in lags]) * np.where(lags, 2, 1) / n
    variance = terms.sum() if terms.sum() > 0 else terms @ (1 - lags / horizon)
    correction = (n + 1 - 2 * horizon + horizon * (horizon - 1) / n) / n
    statistic = float(scaled.mean() * math.sqrt(correction * n / variance))
    return Comparison(statistic, float(2 * stdtr(n - 1, -abs(statistic))))


def losses_by_time(scored: ForecastLog, when: str) -> pl.DataFrame:
    """Each model's squared errors, summed over the lines of one series and time."""
    loss = (pl.col("prediction") - pl.col("actual")).pow(2).sum().alias("loss")
    return scored.group_by("series", "model", when=when, maintain_order=True).agg(loss)


def against_the_first(losses: pl.DataFrame, horizon: int) -> list[Comparison | None]:
    """For each model. The lines of one time, in any series, make one observation."""
    summed = losses.group_by("model", "when").agg(pl.sum("loss")).sort("model", "when")
    first, *others = (part["loss"].to_numpy() for part in summed.partition_by("model"))
    return [None, *(diebold_mariano(loss - first, horizon) for loss in others)]
