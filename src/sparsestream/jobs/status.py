"""What a state file holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.engine.log import ForecastLog
from sparsestream.engine.series import Series
from sparsestream.errors import InputError
from sparsestream.evaluation.decay import RECENT
from sparsestream.evaluation.scores import is_scorable, scores, tally
from sparsestream.io.paths import FilePath, full_path
from sparsestream.jobs import monitoring
from sparsestream.jobs.earlier_rows import earlier_sums
from sparsestream.jobs.issuing import standing
from sparsestream.jobs.job import Job
from sparsestream.jobs.models import Model
from sparsestream.jobs.replay import series_at
from sparsestream.jobs.reporting import About, View
from sparsestream.jobs.saved import everything, job_state, read_job, read_log
from sparsestream.jobs.selection import feature_frame, top_features
from sparsestream.jobs.upgrading import is_old_job
from sparsestream.state import storage
from sparsestream.state.job_file import JobFile, is_job_file

_MOST_SERIES = 100  # whose features are averaged


@dataclass(frozen=True)
class DailyJob:
    """What `load` gives for a daily job's state. To go on with the job, call `update`.

    Attributes
    ----------
    summary : dict
        What ``sparsestream show --json`` prints.
    model : learner or None
        The first model as it stands, for the first group and target. Paths have none.
    """

    summary: dict[str, Any]
    model: Model | None


def load(path: FilePath) -> Any:
    """Read what `save` wrote, or a `DailyJob`. No code comes from the file, and it is not changed.

    Raises
    ------
    InputError
        If the file is unreadable, truncated, corrupted, foreign or newer; the message says which.
    """
    if not (is_job_file(full_path(path)) or is_old_job(full_path(path), path)):
        return storage.load(path)
    with job_state(path) as file:
        return _daily_job(file)


def describe(path: FilePath, report: FilePath | None = None) -> dict[str, Any]:
    """With ``report``, also draw a daily job's issued forecasts there."""
    if report is not None:
        with job_state(path) as file:
            return _daily_job(file, report).summary
    held = load(path)
    if isinstance(held, DailyJob):
        return held.summary
    if isinstance(held, OnlineRegressor):
        features = getattr(held, "n_features_in_", 0)
        return {"holds": "a learner", "model": repr(held), "features": features}
    return {"holds": f"a {type(held).__name__}"}


def _daily_job(file: JobFile, report: FilePath | None = None) -> DailyJob:
    job, statuses = read_job(file)
    numbers = [k for k, status in enumerate(statuses) if status.rows]
    series = dict(_settled(file, job, [] if job.spec.steps else numbers[:_MOST_SERIES]))
    stored = read_log(file, everything(job))
    issued = None if stored is None else monitoring.at_level(standing(stored), job.spec.level)
    summary: dict[str, Any] = {
        "holds": "a daily job",
        "model": ", ".join(job.model_names),
        "options": job.options.given(),
        "groups": len(numbers) if job.spec.group else None,
        "updates": len(file.updates()),
        "rows": sum(status.rows for status in statuses),
        "last_time": _last_time(file, job),
        "features": max(status.features for status in statuses),
        **{
            name: sum(getattr(status, name) for status in statuses)
            for name in ("learnt", "waiting", "expired")
        },
        "patience": job.patience,
        "level": job.spec.level,
        **_scores(file, job, issued),
        "top_features": top_features(feature_frame(job, series.items())).to_dicts(),
    }
    if report is not None:
        _draw(file, job, issued, series, summary, report)
    return DailyJob(summary, series[numbers[0]].main.model if series else None)


def _settled(file: JobFile, job: Job, numbers: list[int]) -> Iterator[tuple[int, Series]]:
    for number in numbers:
        series, _ = series_at(file, job, number)
        series.settle(job.spec)
        yield number, series


def _scores(file: JobFile, job: Job, issued: ForecastLog | None) -> dict[str, Any]:
    """Of the issued forecasts: all of them, and those of each series' latest labelled times."""
    level = job.spec.level
    sums, recent, warnings = earlier_sums(file, level), None, []
    if issued is not None and len(scored := issued.filter(is_scorable(), model=0)):
        age = pl.col("time").rank("dense", descending=True).over("series", "target")
        latest = scored.with_columns(age=age).filter(pl.col("age") <= RECENT)
        recent = {"times": latest["age"].max(), **_figures(job, [tally(latest, level, [])])}
        sums, warnings = [*sums, tally(scored, level, [])], monitoring.warnings(job, scored)
    lifetime = _figures(job, sums)
    if len(sums) > (recent is not None):  # release 0.1.0 kept no sums that would give these
        lifetime |= dict.fromkeys(["bias", "naive_rmse"])
    return lifetime | {"recent": recent, "warnings": warnings}


def _figures(job: Job, sums: list[pl.DataFrame]) -> dict[str, Any]:
    """``naive_rmse`` is that of the best baseline."""
    names = "rmse", "mae", "bias", "coverage"
    if not sum(map(len, sums)):
        return dict.fromkeys([*names, "naive_rmse"])
    found = scores(pl.concat(sums, how="diagonal_relaxed"), [], job.model_names)
    return found.select(names).row(0, named=True) | {"naive_rmse": found["rmse"][1:].min()}


def _draw(
    file: JobFile,
    job: Job,
    issued: ForecastLog | None,
    series: dict[int, Series],
    summary: dict[str, Any],
    path: FilePath,
) -> None:
    if issued is None or not issued["prediction"].count():
        raise InputError(f"{file.name} has issued no forecast to draw.")

    def rows(number: int) -> tuple[Array, Array, Array]:
        after = np.where(np.arange(len(job.groups)) == number, -np.inf, np.inf)
        own = file.observations(after)
        assert own is not None  # it has forecasts
        return own.times, own.offsets, own.values

    log = issued.with_columns(number=pl.col("time").rank("dense").over("series") - 1)
    counts = {"Rows": summary["rows"], "Updates": summary["updates"]}
    about = About("Daily job", str(file.name), [file.name], counts, warnings=summary["warnings"])
    View(job, log, rows, series).write(path, about)


def _last_time(file: JobFile, job: Job) -> str | float | None:
    if not (job.spec.time and (span := file.span())):
        return None
    if not job.schema.clock.has_dates:
        return span[1]
    rows = file.observations(np.full(len(job.groups), np.nextafter(span[1], -np.inf)))
    return job.schema.clock.spell(span[1], rows.offsets[0] if rows else 0.0)
