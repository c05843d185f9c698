"""Warnings from the latest stretch of a daily job's stored log."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array
from sparsestream.engine.log import BASELINES, ForecastLog, line_key
from sparsestream.engine.series import Status
from sparsestream.evaluation import decay
from sparsestream.evaluation.decay import Alarm
from sparsestream.evaluation.scores import is_scorable
from sparsestream.jobs import remarks
from sparsestream.jobs.issuing import standing
from sparsestream.jobs.job import Job
from sparsestream.jobs.saved import nothing, read_log
from sparsestream.jobs.wording import listed
from sparsestream.state.job_file import JobFile

_MOST_LINES = 2_000_000  # that are read, unless that leaves a series fewer than _FEWEST_TIMES
_FEWEST_TIMES = 80
_MOST_WORDED = 3  # alarms of one kind
_SENTENCES = {
    decay.ERRORS: "Errors have grown for {who}: the MAE is {recent:.4g} over the last {span}, "
    "against {reference:.4g} before.",
    decay.BIAS: "Forecasts are biased for {who}: they were {size:.4g} too {side} on average over "
    "the last {span}.",
    decay.COVERAGE: "Coverage has fallen for {who}: the intervals held {recent:.0%} of the labels "
    "over the last {span}, against {reference:.0%} before.",
    decay.RIVAL: "A naive baseline is winning for {who}: over the last {span}, the RMSE is "
    "{recent:.4g}, against {reference:.4g} for the {rival}.",
}


def watch(file: JobFile, job: Job, statuses: list[Status], came: ForecastLog) -> list[str]:
    """``came`` has the first model's lines whose labels this update brought."""
    if came.is_empty() or (stored := read_log(file, _starts(file, job, statuses, came))) is None:
        return []
    scored = at_level(standing(stored.filter(model=0)).filter(is_scorable()), job.spec.level)
    codes = [] if job.spec.steps else _codes(job, scored, came)
    touched = scored.join(came, ["series", "target"], "semi", maintain_order="left")
    return codes + warnings(job, touched)


def at_level(log: ForecastLog, level: float) -> ForecastLog:
    """A stored log without the intervals that were issued at another level."""
    return log.with_columns(
        pl.when(pl.col("level") == level).then(pl.col("lower", "upper")).name.keep()
    )


def warnings(job: Job, scored: ForecastLog) -> list[str]:
    """A sentence for each of the first few alarms of each kind, and one for the others."""
    horizon = 1 if job.spec.steps else job.spec.horizon
    found, sentences = list(decay.watched(scored, job.spec.level, horizon)), []
    for kind in _SENTENCES:
        own = [(series, target, alarm) for series, target, alarm in found if alarm.kind == kind]
        sentences += [_sentence(job, *one) for one in own[:_MOST_WORDED]]
        if rest := [job.series_name(series, target) for series, target, _ in own[_MOST_WORDED:]]:
            sentences[-1] += f" The same goes for {listed(rest)}."
    return sentences


def _sentence(job: Job, series: int, target: int, alarm: Alarm) -> str:
    span = f"{alarm.span} {'paths' if job.spec.steps else 'times' if job.spec.time else 'rows'}"
    who = f"{job.spec.targets[target]!r} over all groups, in units of each one's MAE"
    if series != decay.ALL_SERIES:
        who = repr(job.series_name(series, target))
    words = {"span": span, "rival": BASELINES.get(alarm.rival), "who": who}
    words["side"] = "high" if alarm.recent > 0 else "low"
    return _SENTENCES[alarm.kind].format(**alarm._asdict() | words, size=abs(alarm.recent))


def _starts(file: JobFile, job: Job, statuses: list[Status], came: ForecastLog) -> Array:
    """For each series that got labels, about the time at which the stretch to watch starts."""
    series, latest, n_new = came.group_by("series").agg(pl.max("time"), n=pl.n_unique("time"))
    own = [statuses[number] for number in series]
    n_lines = sum(status.rows / max(status.times, 1) for status in own) * len(job.spec.targets)
    n_lines *= job.spec.path[-1] if job.spec.steps else len(job.models)
    n_times = np.clip(_MOST_LINES / max(n_lines, 1), _FEWEST_TIMES, decay.STRETCH)
    if job.spec.steps:  # an observation is a path, and one is issued with each batch of labels
        n_times *= n_new.to_numpy().clip(max=job.spec.every)
    first, last = file.span() or (0.0, 0.0)
    # A series with few times may be spread over the job's whole span.
    steps = (last - first) / np.maximum([status.times - 1 for status in own], 1)
    after = nothing(job)
    after[series.to_numpy()] = latest.to_numpy() - n_times * steps
    return after


def _codes(job: Job, scored: ForecastLog, came: ForecastLog) -> list[str]:
    earlier = scored.join(came, line_key(scored), "anti")

    def brought(target: int, name: str) -> Iterator[str]:
        old, new = (part.filter(target=target)["actual"].to_numpy() for part in (earlier, came))
        codes = remarks.missing_codes(name, np.append(old, new))
        return (sentence for code, sentence in codes.items() if code in new)

    return [text for k, name in enumerate(job.spec.targets) for text in brought(k, name)]
