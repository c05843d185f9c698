"""A job's log with the names, times and models that `report` needs in order to draw it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING

import polars as pl

from sparsestream.core.arrays import Array
from sparsestream.engine.log import ForecastLog
from sparsestream.engine.origins import Schedule
from sparsestream.engine.series import Series
from sparsestream.errors import InputError, suggestion
from sparsestream.evaluation.scores import Start, is_scorable
from sparsestream.io.paths import FilePath
from sparsestream.io.writing import check_distinct
from sparsestream.jobs.job import Job
from sparsestream.jobs.scoring import Scorer
from sparsestream.jobs.selection import drivers
from sparsestream.jobs.wording import ranges
from sparsestream.report.content import Forecasts, Report
from sparsestream.timeline.clock import as_datetimes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = Callable[[int], tuple[Array, Array, Array]]  # a series' times, offsets and labels


@dataclass(frozen=True)
class About:
    """What a page says of the job that made its forecasts."""

    kind: str
    source: str
    inputs: Sequence[object]  # the files that were read, which the page must not replace
    counts: Mapping[str, int]
    notes: Sequence[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    failed: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()


@dataclass
class View:
    """What can be drawn of a backtest, a forecast or a daily job."""

    job: Job
    log: ForecastLog
    rows: Rows | None = None  # paths need them, since their log lacks what came before an origin
    series: Mapping[int, Series] = field(default_factory=dict)  # as they ended
    start: Start = field(default_factory=Start)

    def plot(self, kind: str, target: str | None, group: object) -> Figure:
        from sparsestream.report.plots import plot

        log, targets = self.log, self.job.spec.targets
        if target is not None:
            if target not in targets:
                raise InputError(f"There is no target {target!r}.{suggestion(target, targets)}")
            log = log.filter(target=targets.index(target))
        if group is not None:
            log = log.filter(series=self.job.groups.find(group))
        if log.is_empty():
            raise InputError(f"The group {str(group)!r} has no forecasts to plot.")
        return plot(self._forecasts(log), kind)

    def write(self, path: FilePath, about: About, scores: pl.DataFrame | None = None) -> None:
        """Without a backtest's scores, the page scores what it can, and looks ahead."""
        from sparsestream.report.page import write_report

        for read in about.inputs:
            check_distinct(input=read, report=path)
        job, spec, looks_ahead = self.job, self.job.spec, scores is None
        forecasts = self._forecasts(self.log)
        if scores is None and len(forecasts.scored):
            (scorer := Scorer(job, self.start)).add(self.log)
            scores = scorer.result(about.source, [], {}).overall
        counts = {**about.counts, "Groups": self.log["series"].n_unique() * bool(spec.group)}
        facts = {name: f"{count:,}" for name, count in counts.items() if count}
        steps = spec.path or [spec.horizon]
        failures = [f"Group {group!r} was left out. {why}" for group, why in about.failed.items()]
        subject = spec.targets[0] if len(spec.targets) == 1 else f"{len(spec.targets)} targets"
        report = Report(
            kind=about.kind,
            title=subject + f", from {PurePath(about.source).name}" * bool(about.inputs),
            forecasts=forecasts,
            scores=scores,
            facts=facts | {"Steps ahead": ranges(steps)},
            warnings=[*about.warnings, *failures],
            notes=about.notes,
            left_out=about.left_out,
            looks_ahead=looks_ahead,
        )
        write_report(report, path)

    def _forecasts(self, log: ForecastLog) -> Forecasts:
        job, series = self.job, self.series
        log = self._timed(log).with_columns(scored=is_scorable() & self.start.is_reached())
        return Forecasts(
            log,
            job.model_names,
            job.spec.level,
            job.series_name,
            self._labels,
            cache(lambda number, k: drivers(series[number].main, k) if number in series else None),
            is_timed=bool(job.spec.time),
        )

    def _labels(self, series: int, target: int) -> pl.DataFrame:
        assert self.rows
        times, offsets, labels = self.rows(series)
        columns = {"time": times, "offset": offsets, "actual": labels[:, target]}
        return self._timed(pl.DataFrame(columns, nan_to_null=True)).sort("time")

    def _timed(self, frame: pl.DataFrame) -> pl.DataFrame:
        local = frame["time"] + frame["offset"]
        if self.job.schema.clock.has_dates:
            return frame.with_columns(when=as_datetimes(local.to_numpy()))
        counts_rows = not (self.job.spec.time or self.job.spec.steps)
        return frame.with_columns(when=local + counts_rows)


def scheduled_rows(schedule: Schedule | None) -> Rows | None:
    if schedule is None:
        return None

    def rows(series: int) -> tuple[Array, Array, Array]:
        place = schedule.series.tolist().index(series)
        own = slice(*schedule.panel.starts[place : place + 2])
        return schedule.times[own], schedule.offsets[own], schedule.panel.labels[own]

    return rows
