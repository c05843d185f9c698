"""Paths of several steps for a job: from its observations to its log, with what must be said."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsestream.engine.log import ForecastLog, as_log
from sparsestream.engine.origins import Schedule, steps_of
from sparsestream.engine.paths import forecast_paths
from sparsestream.engine.series import Status
from sparsestream.engine.workers import Workers, in_workers
from sparsestream.errors import InputError, option
from sparsestream.jobs import remarks
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job, Progress
from sparsestream.jobs.wording import counted, listed
from sparsestream.timeline.observations import Observations, has_a_value


class Made(NamedTuple):
    log: ForecastLog
    schedule: Schedule
    notes: list[str]
    warnings: list[str]

    @property
    def columns(self) -> set[str]:
        """The table's columns that the paths read."""
        schema = self.schedule.schema
        known = set(schema.text if schema.spec.all_known else schema.spec.known)
        return {name for name in schema.sources if name not in schema.text or name in known}

    @property
    def n_features(self) -> int:
        return len(self.schedule.known_names) + len(self.schedule.past_names)


def read_whole(feeding: Feeding) -> Observations:
    """All of a table's rows, less the groups that cannot be used."""
    (chunk,) = feeding.chunks(streamed=False)
    feeding.job.lay_grid(chunk.rows)
    return feeding.usable(chunk.rows, feeding.job.schema.check)


def make_paths(
    feeding: Feeding,
    rows: Observations,
    workers: Workers,
    progress: Progress | None,
    windows: int | None,
    ahead: bool,
) -> Made:
    job = feeding.job
    rows = feeding.usable(rows.in_order(), lambda own: steps_of(own, job.schema))
    feeding.check_some_are_left(len(feeding.failed) + bool(len(rows)))
    schedule = Schedule.of(rows, job.schema, job.groups, windows, ahead)
    places = schedule.series_at(schedule.request.origins)
    why = "no label" if ahead else f"no label {counted(job.spec.path[-1], 'step')} before its end"
    for series in np.delete(schedule.series, places).tolist():
        feeding.fail(series, InputError(f"The series has {why} to forecast from."))
    feeding.check_some_are_left(len(feeding.failed) + bool(len(places)))

    def run(task: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        for done, result in enumerate(in_workers(task, calls), 1):
            yield result
            if progress:  # the number of tasks is not known in advance
                progress(done / (done + 3))

    with workers.pool():
        paths = forecast_paths(schedule.panel, schedule.request, run)
    status = Status(absent=schedule.n_absent, off_grid=schedule.n_shared)
    notes, warnings = remarks.gaps(job, [status]), _lacking(job, schedule)
    is_last = np.append(np.diff(places) > 0, True)
    if (plain := schedule.series[places[is_last & paths.plain.any(axis=1)]]).size:
        names = f" ({listed([job.groups.name(k) for k in plain])})" * bool(job.spec.group)
        notes.append(f"Too short to learn from, so forecast plainly: {len(plain):,} series{names}.")
    if ahead:
        notes += _unused_future(job, schedule)
    for k, target in enumerate(job.spec.targets):
        warnings += remarks.missing_codes(target, rows.values[:, k]).values()
    log = as_log(schedule.lines(paths)).sort("series", maintain_order=True)
    return Made(log, schedule, notes, warnings)


def _future_rows(schedule: Schedule) -> Any:
    return np.unique(schedule.request.origins[:, None] + np.array(schedule.request.steps))


def _lacking(job: Job, schedule: Schedule) -> list[str]:
    """Name each known column that has no value at some time that is forecast."""
    warnings, rows = [], _future_rows(schedule)
    empty = np.isnan(schedule.panel.known[rows])
    for column in dict.fromkeys(schedule.known_columns):
        lacking = rows[empty[:, schedule.known_columns.index(column)]]
        if len(lacking):
            first, last = (
                job.schema.clock.spell(schedule.times[row], schedule.offsets[row])
                for row in (
                    lacking[schedule.times[lacking].argmin()],
                    lacking[schedule.times[lacking].argmax()],
                )
            )
            when = f"at {first}" if first == last else f"from {first} to {last}"
            warnings.append(
                f"The known column {column!r} lacks {counted(len(lacking), 'future value')}, "
                f"{when}. The intervals there are wider."
            )
    return warnings


def _unused_future(job: Job, schedule: Schedule) -> list[str]:
    starts, origins = schedule.panel.starts, schedule.request.origins
    last_origins = np.zeros(len(schedule.series), np.int64)
    last_origins[schedule.series_at(origins)] = origins
    is_future = np.arange(starts[-1]) > np.repeat(last_origins, np.diff(starts))
    given = has_a_value(schedule.panel.past[is_future].T)
    names = [name for name, has in zip(schedule.past_names, given, strict=True) if has]
    if not names:
        return []
    return [
        f"The future values of {listed(names)} were not used. If they are known in advance, give "
        f"{option('known', names[:8])}."
    ]
