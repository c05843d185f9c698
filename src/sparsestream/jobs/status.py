"""What a state file holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.engine.series import Series
from sparsestream.evaluation.scores import is_scorable, scores, tally
from sparsestream.io.paths import FilePath, full_path
from sparsestream.jobs.earlier_rows import earlier_sums
from sparsestream.jobs.issuing import standing
from sparsestream.jobs.job import Job
from sparsestream.jobs.models import Model
from sparsestream.jobs.replay import series_at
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


def describe(path: FilePath) -> dict[str, Any]:
    held = load(path)
    if isinstance(held, DailyJob):
        return held.summary
    if isinstance(held, OnlineRegressor):
        features = getattr(held, "n_features_in_", 0)
        return {"holds": "a learner", "model": repr(held), "features": features}
    return {"holds": f"a {type(held).__name__}"}


def _daily_job(file: JobFile) -> DailyJob:
    job, statuses = read_job(file)
    numbers = [k for k, status in enumerate(statuses) if status.rows]
    series = dict(_settled(file, job, [] if job.spec.steps else numbers[:_MOST_SERIES]))
    summary = {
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
        **_scores(file, job),
        "top_features": top_features(feature_frame(job, series.items())).to_dicts(),
    }
    return DailyJob(summary, series[numbers[0]].main.model if series else None)


def _settled(file: JobFile, job: Job, numbers: list[int]) -> Iterator[tuple[int, Series]]:
    for number in numbers:
        series, _ = series_at(file, job, number)
        series.settle(job.spec)
        yield number, series


def _scores(file: JobFile, job: Job) -> dict[str, Any]:
    """Of the issued forecasts. Coverage is that of the intervals at the present level."""
    names, parts = ("rmse", "mae", "coverage"), earlier_sums(file, job.spec.level)
    if (stored := read_log(file, everything(job))) is not None:
        scored = standing(stored).filter(is_scorable(), model=0)
        at_level = pl.when(pl.col("level") == job.spec.level).then(pl.col("lower", "upper"))
        parts.append(tally(scored.with_columns(at_level.name.keep()), job.spec.level, []))
    if not sum(map(len, parts)):
        return dict.fromkeys(names)
    sums = pl.concat(parts, how="diagonal_relaxed")
    return scores(sums, [], job.model_names).select(*names).row(0, named=True)


def _last_time(file: JobFile, job: Job) -> str | float | None:
    if not (job.spec.time and (span := file.span())):
        return None
    if not job.schema.clock.has_dates:
        return span[1]
    rows = file.observations(np.full(len(job.groups), np.nextafter(span[1], -np.inf)))
    return job.schema.clock.spell(span[1], rows.offsets[0] if rows else 0.0)
