"""What a backtest gives back: scores, features, forecasts and plots."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from sparsestream.engine.log import ForecastLog
from sparsestream.engine.origins import Schedule
from sparsestream.engine.series import Series
from sparsestream.errors import InputError, option
from sparsestream.evaluation.scores import Start
from sparsestream.io.paths import FilePath
from sparsestream.jobs import frames, remarks
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job
from sparsestream.jobs.models import Model
from sparsestream.jobs.reporting import About, View, scheduled_rows
from sparsestream.jobs.scoring import Scores
from sparsestream.jobs.selection import feature_frame, top_features

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False)
class Backtest:
    """The result of `backtest`. Its tables are Polars frames.

    Attributes
    ----------
    rows, n_features : int
        How many rows the table has, and how many features the model saw.
    scores : DataFrame
        A line for each model and baseline, over all targets and groups.
    breakdown : DataFrame
        The models' scores for each group and target. With ``steps``, the baselines' too.
    by_step : DataFrame or None
        With ``steps``, the scores of each step.
    features : DataFrame
        The first model's features and grown terms at the end, the foremost first. ``effect`` is
        the standard deviation of what each adds to the forecast.
    notes : list of str
        What was done to the data, and what the forecasts assume.
    left_out, failed : dict
        The columns that gave no feature and the groups that were refused, each with the reason.
    """

    source: str
    rows: int
    n_features: int
    scores: pl.DataFrame
    breakdown: pl.DataFrame
    by_step: pl.DataFrame | None
    notes: list[str]
    left_out: dict[str, str]
    failed: dict[str, str]
    job: Job
    start: Start
    inputs: list[Any]  # the files that were read
    log: ForecastLog | None = None
    keys: pl.DataFrame | None = None  # of each row, one step ahead
    series: dict[int, Series] = field(default_factory=dict)  # as they ended, one step ahead
    schedule: Schedule | None = None  # of paths

    @classmethod
    def of(
        cls,
        feeding: Feeding,
        scores: Scores,
        n_features: int,
        notes: list[str],
        used: set[str],
        **kept: Any,
    ) -> Backtest:
        job, table = feeding.job, feeding.table
        return cls(
            source=table.name,
            rows=feeding.n_rows,
            n_features=n_features,
            scores=scores.overall,
            breakdown=scores.by_series,
            by_step=scores.by_step,
            notes=[*table.notes, *notes, *scores.notes],
            left_out=remarks.left_out(job, table, used),
            failed=feeding.failures(),
            job=job,
            start=scores.start,
            inputs=list(table.paths),
            **kept,
        )

    @property
    def rmse(self) -> float:
        return float(self.scores["rmse"][0])

    @property
    def mae(self) -> float:
        return float(self.scores["mae"][0])

    @property
    def model(self) -> Model:
        """The first model as it ended, for the first group and target."""
        if not self.series:
            raise InputError(f"With {option('steps')}, forecasts come from no single learner.")
        return self.series[min(self.series)].main.model

    @cached_property
    def features(self) -> pl.DataFrame:
        return feature_frame(self.job, sorted(self.series.items()))

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A line for each row, in the table's order: its keys, the label, forecast and interval.

        With ``steps``, a line for each origin, target and step.
        """
        log = self._kept()
        if self.keys is None:
            return frames.long(self.job, log)
        return frames.by_row(self.job, log, self.keys, range(self.rows))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        several = self.job.spec.group or len(self.job.spec.targets) > 1
        return {
            "rows": self.rows,
            "features": self.n_features,
            **self.scores.row(0, named=True),
            "level": self.job.spec.level,
            "scores": self.scores.to_dicts(),
            **({"breakdown": self.breakdown.to_dicts()} if several else {}),
            **({} if self.by_step is None else {"by_step": self.by_step.to_dicts()}),
            "top_features": top_features(self.features).to_dicts(),
            "left_out": self.left_out,
            "failed": self.failed,
            "notes": self.notes,
        }

    def plot(
        self, kind: str = "forecast", *, target: str | None = None, group: object = None
    ) -> Figure:
        """One of the report's figures.

        Parameters
        ----------
        kind : str
            Of one series: "forecast", "features", "curves", "weights" (of experts), "loss" or
            "coverage". Of all: "step", "hour", "weekday", "calibration" or "skill".
        target, group : optional
            Only this target or group. A figure of one series is of the first that is left.
        """
        return self._view().plot(kind, target, group)

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page."""
        counts = {"Rows": self.rows, "Features": self.n_features}
        said = self.notes, self.left_out, self.failed
        self._view().write(
            path, About("Backtest", self.source, self.inputs, counts, *said), self.scores
        )

    def __repr__(self) -> str:
        return f"Backtest of {self.rows:,} rows and {self.n_features:,} features\n{self.scores}"

    def _view(self) -> View:
        log = self._kept()
        log = log.filter(pl.col("series").is_in(list(self.series))) if self.series else log
        return View(self.job, log, scheduled_rows(self.schedule), self.series, self.start)

    def _kept(self) -> ForecastLog:
        if self.log is None:
            raise InputError("This backtest kept no forecasts, because of keep_rows=False.")
        return self.log
