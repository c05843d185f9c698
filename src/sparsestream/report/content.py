"""What a report is made from: a forecast log, and what only the job and its models know."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.log import ForecastLog


class Influence(NamedTuple):
    """The ``k`` features that matter most, the foremost first, as noted at ``m`` moments."""

    names: Sequence[str]
    importance: Array  # (k,) at the end
    is_probability: bool  # of inclusion; otherwise importance is the size of a scaled weight
    rows: Indices  # (m,) each moment's row in the series, rising
    history: Array  # (m, k) importance at each moment


class Drivers(NamedTuple):
    """What the first model's forecasts of one series rest on."""

    features: pl.DataFrame  # the leading features and terms
    influence: Influence
    curves: Mapping[str, tuple[Array, Array]]  # some values of a feature, and the effect of each
    experts: Mapping[str, Array]  # each one's weight at the moments of `influence`, and at the end


@dataclass(frozen=True)
class Forecasts:
    """A log, or a part of it, with two more columns.

    ``when`` is each line's local time or number, and ``scored`` says whether it counts in scores.
    """

    log: ForecastLog
    models: Sequence[str]
    level: float
    name: Callable[[int, int], str]  # these three take the numbers of a series and a target
    labels: Callable[[int, int], pl.DataFrame]  # the ``time``, ``when`` and ``actual`` of each row
    drivers: Callable[[int, int], Drivers | None]
    is_timed: bool = True  # or else ``when`` counts rows

    @property
    def has_paths(self) -> bool:
        return "origin" in self.log.columns

    @property
    def main(self) -> ForecastLog:
        """The first model's lines."""
        return self.log.filter(model=0)

    @property
    def scored(self) -> ForecastLog:
        return self.log.filter("scored", model=0)

    @property
    def first(self) -> tuple[int, int]:
        """The series and target of the first line: in a log of one series, those of all."""
        return self.log["series"][0], self.log["target"][0]


@dataclass(frozen=True)
class Report:
    kind: str  # such as "Backtest"
    title: str  # such as "price, from prices.csv"
    forecasts: Forecasts
    scores: pl.DataFrame | None  # a line for each model and baseline, if any line is scored
    facts: Mapping[str, str] = field(default_factory=dict)  # such as {"Rows": "1,142"}
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()  # what was done to the data, in sentences
    left_out: Mapping[str, str] = field(default_factory=dict)  # column: reason
    looks_ahead: bool = False  # the forecasts that have no label yet are the point of the page
