"""What a state file holds, in plain values."""

from __future__ import annotations

from dataclasses import astuple
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.jobs.job import Job
from sparsestream.jobs.predictions import FilePath
from sparsestream.jobs.selection import feature_frame, top_features
from sparsestream.jobs.track import Totals
from sparsestream.state import storage


def totals(job: Job) -> Totals:
    """The first model's sums over all groups and targets."""
    each = [astuple(track.totals) for *_, track in job.main_tracks()]
    return Totals(*map(sum, zip(*each, strict=True)))


def describe(path: FilePath) -> dict[str, Any]:
    held = storage.load(path)
    if isinstance(held, Job):
        return _describe_job(held)
    if isinstance(held, OnlineRegressor):
        features = getattr(held, "n_features_in_", 0)
        return {"holds": "a learner", "model": repr(held), "features": features}
    return {"holds": f"a {type(held).__name__}"}


def _describe_job(job: Job) -> dict[str, Any]:
    sums = totals(job)
    return {
        "holds": "a daily job",
        "model": ", ".join(job.models),
        "options": job.options.given(),
        "groups": len(job.series) if job.schema.group else None,
        "rows": sum(series.features.n_rows for series in job.series.values()),
        "last_time": _last_time(job),
        "features": job.n_features,
        "learnt": sums.rows,
        "waiting": sum(track.n_pending for *_, track in job.main_tracks()),
        "expired": sums.expired,
        "patience": job.rules.patience,
        "rmse": (sums.squared_error / sums.rows) ** 0.5 if sums.rows else None,
        "mae": sums.absolute_error / sums.rows if sums.rows else None,
        "level": job.rules.level,
        "coverage": sums.covered / sums.intervals if sums.intervals else None,
        "top_features": top_features(feature_frame(job)).to_dicts(),
    }


def _last_time(job: Job) -> str | float | None:
    if not job.schema.time:
        return None
    times = np.concatenate([series.features.history.times for series in job.series.values()])
    last = float(np.nanmax(times))
    if not job.schema.has_dates:
        return last
    return str(datetime(1970, 1, 1) + timedelta(microseconds=last)).removesuffix(" 00:00:00")
