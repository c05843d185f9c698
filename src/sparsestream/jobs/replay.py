"""A daily job's series, brought up to its observations from the last models that still stand.

Two copies are kept. The *current* one is from just before the rows that still wait for a label.
The *checkpoint* is from ``patience`` times back, so that a revision need not start from nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array
from sparsestream.engine.forecaster import Map
from sparsestream.engine.inherited import inherited_series
from sparsestream.engine.log import Lines, joined
from sparsestream.engine.series import Series, Setting, Status
from sparsestream.engine.workers import Workers, in_workers
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job
from sparsestream.jobs.saved import nothing
from sparsestream.jobs.selection import used_columns
from sparsestream.jobs.streaming import Ticker
from sparsestream.state.job_file import BASE, CHECKPOINT, CURRENT, LEDGER, JobFile, Saved
from sparsestream.state.packing import StaleCacheError, pack_cache, unpack_cache
from sparsestream.timeline.observations import NOT_IN_TABLE, Observations, positions

Inheritance = tuple[Any, Any] | None  # a ledger and a base, if release 0.1.0 began the series

_LEAST_REACH = 100  # times between the checkpoint and the end, however small the patience
_BATCH = 48  # series whose models are in memory at once
_AWAITED = 32  # a label that is missing among this many last times is likely to come soon


class Replayed(NamedTuple):
    lines: Lines
    status: Status
    used: set[str]  # the columns that have given a feature
    copies: list[tuple[Saved, bytes]]


@dataclass
class Replay:
    file: JobFile
    feeding: Feeding
    workers: Workers
    keys: pl.DataFrame  # of the table's rows, so that a fault can name its line
    tick: Ticker
    lines: list[Lines] = field(default_factory=list)  # a row may be in several: the last stands
    statuses: dict[int, Status] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    def run(self, numbers: list[int]) -> None:
        """Go through the observations a window at a time, so that few are in memory."""
        windows = self.file.windows(self._after(self._starts(numbers)))
        with self.workers.pool():
            for done, until in enumerate(windows, 1):
                waiting = [number for number in numbers if number not in self.feeding.failed]
                while waiting:
                    waiting = list(self._window(waiting, until, done / len(windows)))

    def _window(self, numbers: list[int], until: float, share: float) -> Iterator[int]:
        """Yields the series whose saved models turn out to be of no use."""
        file, job, starts = self.file, self.feeding.job, self._starts(numbers)
        if (rows := file.observations(self._after(starts), until)) is None:
            return
        rows = rows.widened(len(job.schema.columns))
        found = positions(rows.keys(), self.keys.drop("row"))
        places = np.append(self.keys["row"].cast(pl.Int64), NOT_IN_TABLE)[found]
        by_series = dict(replace(rows, rows=places).by_series())
        self.tick.expect(len(rows), share)
        setting = job.setting()
        # In batches: the file belongs to this thread, and joblib may read its input in another.
        numbers = list(by_series)
        for first in range(0, len(numbers), _BATCH):
            batch = numbers[first : first + _BATCH]
            calls = [
                (
                    file.models(number, start.kind) if start else _inheritance(file, number),
                    by_series[number],
                    setting,
                    job.patience,
                )
                for number, start in ((number, starts[number]) for number in batch)
            ]
            for number, result in zip(batch, self._in_workers(calls), strict=True):
                if isinstance(result, StaleCacheError):
                    file.drop_models(number)
                    yield number
                elif isinstance(result, Exception):
                    self.feeding.fail(number, result)
                else:
                    self._keep(number, result)
                self.tick(len(by_series[number]))

    def _in_workers(
        self, calls: Sequence[tuple[bytes | Inheritance, Observations, Setting, int]]
    ) -> list[Replayed | Exception]:
        if self.workers.grouped:
            return list(in_workers(_replay, calls))
        with self.workers.threads() as each:
            return [_replay(*call, each) for call in calls]

    def _keep(self, number: int, result: Replayed) -> None:
        self.lines.append(result.lines)
        self.statuses[number] = result.status
        self.used |= result.used
        for saved, data in result.copies:
            self.file.put_models(number, saved, data)

    def _starts(self, numbers: list[int]) -> dict[int, Saved | None]:
        """Each series' current models, unless it is time to move its checkpoint on."""
        starts, reach = {}, max(self.feeding.job.patience, _LEAST_REACH)
        for number in numbers:
            saved = self.file.saved(number)
            current, checkpoint = saved.get(CURRENT), saved.get(CHECKPOINT)
            behind = current and current.n_times - (checkpoint.n_times if checkpoint else 0)
            starts[number] = current if current and (behind or 0) <= 2 * reach else checkpoint
        return starts

    def _after(self, starts: dict[int, Saved | None]) -> Array:
        after = nothing(self.feeding.job)
        after[list(starts)] = [start.through if start else -np.inf for start in starts.values()]
        return after


def _inheritance(file: JobFile, number: int) -> Inheritance:
    ledger = file.inherited(LEDGER, number)
    return (ledger, file.inherited(BASE, number)) if ledger else None


def _begin(inheritance: Inheritance, setting: Setting) -> Series:
    """A series before its first observation."""
    return inherited_series(*inheritance, setting) if inheritance else Series.start(setting)


def _replay(
    start: bytes | Inheritance, rows: Observations, setting: Setting, patience: int, each: Map = map
) -> Replayed | Exception:
    try:
        series: Series = unpack_cache(start) if isinstance(start, bytes) else _begin(start, setting)
        parts, copies, done = [], [], 0
        for kind, stop in _cuts(rows, setting, max(patience, _LEAST_REACH)):
            if stop > done:
                parts.append(series.advance(rows[done:stop], setting, each))
                done = stop
            if kind and stop:
                cursor = series.cursor
                copies.append((Saved(kind, cursor.time, cursor.n_times), pack_cache(series)))
        status = series.status(setting.schema.spec, patience)
        return Replayed(joined(parts), status, used_columns(series, setting.plan), copies)
    except Exception as error:  # whatever goes wrong in one group, the others go on
        return error


def _cuts(rows: Observations, setting: Setting, reach: int) -> list[tuple[str | None, int]]:
    """The rows before which each kind of copy is taken, and then the end."""
    starts = np.append(np.flatnonzero(np.diff(rows.times, prepend=-np.inf)), len(rows))
    lacking = np.isnan(rows.values[:, : setting.plan.n_targets]).any(axis=1)
    is_open = np.logical_or.reduceat(lacking, starts[:-1])
    is_open[-1] |= bool(setting.schema.spec.id)  # more rows of that time may come
    n_times = len(is_open)
    trailing = np.logical_and.accumulate(is_open[::-1])[::-1]
    awaited = is_open & (trailing | (np.arange(n_times) >= n_times - _AWAITED))
    checkpoint = max(n_times - reach, 0)
    current = max(int(np.append(awaited, True).argmax()), checkpoint)
    return [(CHECKPOINT, starts[checkpoint]), (CURRENT, starts[current]), (None, len(rows))]


def series_at(
    file: JobFile, job: Job, number: int, until: float = np.inf
) -> tuple[Series, Observations | None]:
    """A series as it was before the time ``until``, and its rows at that time. Nothing is saved."""
    series, after = None, nothing(job)
    after[number] = -np.inf
    for saved in sorted(file.saved(number).values(), key=lambda saved: -saved.through):
        if series is None and saved.through < until:
            try:
                series, after[number] = unpack_cache(file.models(number, saved.kind)), saved.through
            except StaleCacheError:
                continue
    setting = job.setting()
    series = series or _begin(_inheritance(file, number), setting)
    if (rows := file.observations(after, until)) is None:
        return series, None
    rows = rows.widened(len(job.schema.columns)).in_order()
    if len(earlier := rows[rows.times < until]):
        series.advance(earlier, setting)
    return series, rows[rows.times == until]
