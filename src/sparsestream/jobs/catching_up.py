"""After an intake: the forecasts that follow from it, and their entry in the stored log."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from sparsestream.engine.log import (
    EACH_EXPERT,
    ForecastLog,
    as_lines,
    as_log,
    joined,
    line_key,
    row_key,
)
from sparsestream.engine.origins import Schedule
from sparsestream.engine.series import Status
from sparsestream.engine.workers import Workers
from sparsestream.evaluation.scores import is_scorable
from sparsestream.jobs import frames, monitoring, remarks
from sparsestream.jobs.intake import Intake
from sparsestream.jobs.issuing import standing, to_store
from sparsestream.jobs.job import Progress
from sparsestream.jobs.paths import make_paths
from sparsestream.jobs.replay import Replay, series_at
from sparsestream.jobs.saved import everything, nothing, read_log
from sparsestream.jobs.streaming import Ticker
from sparsestream.timeline.observations import positions


@dataclass
class Outcome:
    statuses: list[Status]  # by series
    used: set[str]  # the columns that have given a feature
    predictions: pl.DataFrame = field(default_factory=pl.DataFrame)
    forecasts: pl.DataFrame = field(default_factory=pl.DataFrame)
    rmse: float | None = None
    labelled: ForecastLog | None = None  # the first model's lines whose labels came
    is_of_use: bool = False  # a new row was forecast or learnt
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def catch_up(
    intake: Intake, workers: Workers, progress: Progress | None, windows: int | None, refresh: bool
) -> Outcome:
    job, before = intake.feeding.job, intake.before
    statuses = before + [Status()] * (len(job.groups) - len(before))
    outcome = Outcome(statuses, set(job.schema.sources))
    if job.spec.steps:
        _paths(intake, outcome, workers, progress, windows, refresh)
    else:
        _rows(intake, outcome, workers, progress, refresh)
    if outcome.labelled is not None:
        outcome.warnings += monitoring.watch(intake.file, job, outcome.statuses, outcome.labelled)
    intake.file.put_series(
        (k, job.groups.keys[k], status)
        for k, status in enumerate(outcome.statuses)
        if k >= len(before) or status != before[k]
    )
    return outcome


def _rows(
    intake: Intake, outcome: Outcome, workers: Workers, progress: Progress | None, refresh: bool
) -> None:
    file, feeding, job = intake.file, intake.feeding, intake.feeding.job
    for series, since in intake.since.items():
        file.drop_models(series, since)
    keys = intake.keys.with_row_index("row").filter(~pl.col("series").is_in(list(feeding.failed)))
    replay, n_failed = Replay(file, feeding, workers, keys, Ticker(progress)), len(feeding.failed)
    replay.run(sorted({*intake.since, *intake.open_series}))
    if len(feeding.failed) > n_failed:
        return
    for number, status in replay.statuses.items():
        outcome.statuses[number] = status
    for number in intake.earlier.relabelled - replay.statuses.keys():  # it has no later rows
        outcome.statuses[number] = series_at(file, job, number)[0].status(job.spec, job.patience)
    outcome.used = replay.used if replay.statuses else outcome.used
    outcome.notes = remarks.gaps(job, outcome.statuses, intake.before)
    new_rows, fresh = pl.Series(np.concatenate(intake.new_rows)).implode(), None
    if lines := intake.earlier.lines + replay.lines:
        fresh = as_log(joined(lines))
        is_asked = pl.col("row").is_in(new_rows) | (
            pl.col("actual").is_null() & (pl.col("row") >= 0)
        )
        outcome.warnings += remarks.suspects(
            feeding, [remarks.suspect_cells(fresh.filter(is_asked))]
        )
        fresh = fresh.drop("row", "number", "absurd", "missed", EACH_EXPERT)
    log = _enter(intake, outcome, fresh, keys.drop("row"), refresh)
    if log is not None:
        log = log.join(keys.cast({"row": pl.Int64}), row_key(log))
        is_new = pl.col("row").is_in(new_rows)
        has_any = pl.col("actual").is_not_null() | pl.col("informed")
        outcome.is_of_use = log.select((is_new & has_any).any()).item()
    outcome.predictions = frames.by_row(job, log, intake.shown, range(feeding.n_rows))
    outcome.forecasts = outcome.predictions[[] if log is None else frames.open_rows(log)]


def _paths(
    intake: Intake,
    outcome: Outcome,
    workers: Workers,
    progress: Progress | None,
    windows: int | None,
    refresh: bool,
) -> None:
    """Paths are a function of all the observations, so no model is kept."""
    file, feeding, job = intake.file, intake.feeding, intake.feeding.job
    rows, n_failed = file.observations(everything(job)), len(feeding.failed)
    assert rows is not None  # some group of the table has not failed
    rows = rows.widened(len(job.schema.columns))
    rows = replace(rows, rows=positions(rows.keys(), intake.keys.unique(maintain_order=True)))
    made = make_paths(feeding, rows, workers, progress, windows or 1, ahead=True)
    if len(feeding.failed) > n_failed:
        return
    here = intake.keys["series"].unique().implode()
    log = made.log.filter(pl.col("series").is_in(here))
    asked, fresh = log.select(line_key(log)), log.drop("number")
    after = nothing(job)
    after[list(intake.since)] = np.subtract(list(intake.since.values()), job.schema.grid.length)
    if (earlier := read_log(file, after)) is not None:
        relabelled = _relabelled(standing(earlier), made.schedule)
        fresh = pl.concat([relabelled, fresh], how="diagonal_relaxed")
    _enter(intake, outcome, fresh.drop("update", "issued", strict=False), asked, refresh)
    labels = (~np.isnan(rows.values[:, : len(job.spec.targets)])).sum(axis=1)
    counts = rows.keys().with_columns(labels=labels).group_by("series")
    counts_by_series = counts.agg(pl.len(), pl.sum("labels"), pl.max("time"))
    waiting = dict(made.log.filter(pl.col("actual").is_null())["series"].value_counts().rows())
    for k, n_rows, n_labels, last in counts_by_series.iter_rows():
        n_waiting = waiting.get(k, 0)
        outcome.statuses[k] = Status(
            n_rows, n_rows, n_labels, n_waiting, features=made.n_features, last=last
        )
    outcome.used, outcome.notes, outcome.is_of_use = made.columns, made.notes, True
    outcome.warnings += made.warnings
    outcome.predictions = frames.long(job, log)
    outcome.forecasts = outcome.predictions.filter(log["actual"].is_null())


def _relabelled(log: ForecastLog, schedule: Schedule) -> ForecastLog:
    keys = (log[name].to_numpy() for name in ("series", "time", "offset", "target"))
    labels = schedule.labels_at(*keys)
    return log.with_columns(actual=pl.Series(labels, nan_to_null=True))


def _enter(
    intake: Intake, outcome: Outcome, fresh: ForecastLog | None, asked: pl.DataFrame, refresh: bool
) -> ForecastLog | None:
    """Store what is new, score the labels that came, and return the forecasts that now stand."""
    file, job = intake.file, intake.feeding.job
    parts = [part.select("series", "time") for part in (asked, fresh) if part is not None]
    series, first = pl.concat(parts).group_by("series").agg(pl.min("time"))
    after = nothing(job)
    after[series.to_numpy()] = np.nextafter(first.to_numpy(), -np.inf)
    stored = read_log(file, after)
    entered = to_store(stored, fresh, asked, refresh)
    if entered is not None:
        file.add_log(as_lines(entered.with_columns(level=job.spec.level)))
    known = [part for part in (stored, entered) if part is not None]
    if not known:
        return None
    log = standing(pl.concat(known, how="diagonal_relaxed"))
    came = log.filter(is_scorable(), model=0)
    if stored is not None:
        came = came.join(stored.drop_nulls("actual"), line_key(log), "anti")
    outcome.rmse = came.select(
        (pl.col("prediction") - pl.col("actual")).pow(2).mean().sqrt()
    ).item()
    outcome.labelled = came
    return log
