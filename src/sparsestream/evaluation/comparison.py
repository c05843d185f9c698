"""Whether one forecast's errors are really smaller than another's."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.fft import dct
from scipy.special import stdtr

from sparsestream.core.arrays import Array
from sparsestream.engine.log import ForecastLog, line_key
from sparsestream.evaluation.scores import baseline_numbers

MOST_PERIODS = 2048


class Comparison(NamedTuple):
    statistic: float  # positive if the differences are
    p_value: float  # two-sided


def diebold_mariano(differences: Array, horizon: float = 1) -> Comparison | None:
    """Test that two forecasts have the same mean loss, given the differences in time order.

    The long-run variance is the mean square of the ``0.4 n^(2/3)`` slowest cosine components, which
    allows for autocorrelation at any horizon. The statistic then has Student's t distribution with
    that many degrees of freedom (the equal-weighted cosine test of Lazarus, Lewis, Stock and
    Watson). Components are left out if they are so quick that overlapping forecasts damp them.
    """
    n = len(differences)
    n_components = int(min(0.4 * n ** (2 / 3), n / (2 * horizon)))
    if not (n_components and np.isfinite(differences).all() and np.ptp(differences)):
        return None
    scaled = differences / np.abs(differences).max()  # squares of squared errors could overflow
    components = dct(scaled, norm="ortho")[: n_components + 1]
    if not (variance := np.mean(components[1:] ** 2)):
        return None
    statistic = float(components[0] / math.sqrt(variance))
    return Comparison(statistic, float(2 * stdtr(n_components, -abs(statistic))))


@dataclass
class LossDifferences:
    """Each rival's squared errors less the first model's, by series and period.

    A period is one time, until there are too many. Then neighbours are added up, which changes
    neither the total nor its variance, so that a long log need not be kept.
    """

    sums: pl.DataFrame | None = None
    width: float = 0.0  # of a period: a power of two, or 0 while each time is one

    def add(self, scored: ForecastLog, when: str, n_models: int) -> None:
        loss = (pl.col("prediction") - pl.col("actual")).pow(2)
        lines = scored.filter(model=0).with_columns(own=loss, when=pl.col(when).cast(pl.Float64))
        rivals = {str(k): pl.col(name) for name, k in baseline_numbers(scored).items()}
        key = [name for name in line_key(scored) if name != "model"] + ["row"] * ("row" in scored)
        for model in range(1, n_models):
            other = scored.filter(model=model).select(*key, pl.col("prediction").alias(str(model)))
            lines = lines.join(other, key, "left", maintain_order="left")
            rivals[str(model)] = pl.col(str(model))
        earlier = [] if self.sums is None else [self.sums["period"]]
        self._widen(pl.concat([lines["when"], *earlier]).unique().to_numpy())
        sums = lines.group_by("series", period=self._period("when"), maintain_order=True).agg(
            times=pl.col("when").n_unique(),
            **{
                k: ((made - pl.col("actual")).pow(2) - pl.col("own")).sum()
                for k, made in rivals.items()
            },
        )
        sums = sums if self.sums is None else pl.concat([self.sums, sums], how="diagonal")
        merged = sums.group_by("series", self._period("period"), maintain_order=True)
        self.sums = merged.sum()

    def tests(self, horizon: int, left_out: list[int]) -> dict[int, Comparison | None]:
        """By each rival's number. The lines of one period, in any series, are one observation."""
        assert self.sums is not None
        sums = self.sums.filter(~pl.col("series").is_in(left_out))
        rivals = pl.exclude("series", "period", "times")
        summed = sums.group_by("period", maintain_order=True).agg(pl.max("times"), rivals.sum())
        overlap = horizon * len(summed) / int(summed["times"].sum())
        return {
            int(column.name): diebold_mariano(column.to_numpy(), overlap)
            for column in summed.sort("period").select(rivals)
        }

    def _widen(self, times: Array) -> None:
        periods = np.unique(np.floor(times / self.width) * self.width if self.width else times)
        if len(periods) > MOST_PERIODS and not self.width:
            self.width = 2.0 ** math.floor(math.log2(np.diff(periods).min()))
        while len(periods) > MOST_PERIODS:
            self.width *= 2
            periods = np.floor(periods / self.width) * self.width
            periods = periods[np.diff(periods, prepend=-np.inf) > 0]

    def _period(self, column: str) -> pl.Expr:
        return (pl.col(column) / self.width).floor() * self.width if self.width else pl.col(column)
