"""One pass of a table through a job: chunk by chunk, in time order, each group to its series."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from sparsestream import io as reading
from sparsestream.core.arrays import Indices
from sparsestream.core.threads import one_blas_thread
from sparsestream.errors import InputError
from sparsestream.jobs import workers
from sparsestream.jobs.job import Job, Progress
from sparsestream.jobs.scorecard import Scorecard
from sparsestream.jobs.series import Outcome, Series
from sparsestream.jobs.track import Rules
from sparsestream.jobs.workers import Workers
from sparsestream.tables.batch import Batch, Layout, RowError
from sparsestream.tables.schema import joined_text

Result = TypeVar("Result")

CHUNK_CELLS = 6_000_000
_CELLS_PER_ROW = 40  # what a row's forecasts and keys take, beside its cells
_GROUPED_CHUNKS = 3  # times larger, since each chunk sends every model to a worker and back
_TRACED_GROUPS = 4


class Chunk(NamedTuple):
    """What became of consecutive rows, in the table's order."""

    keys: pl.DataFrame  # their time, group and id
    places: Indices
    outcome: Outcome
    is_whole: bool  # the table has no other rows


class UnsortedError(Exception):
    """A row is earlier than one of an earlier chunk."""


def streamed_if_sorted(attempt: Callable[[bool], Result]) -> Result:
    """Try to stream the table, and begin again with all of it in memory if it is out of order."""
    try:
        return attempt(True)
    except UnsortedError:
        return attempt(False)


@dataclass
class Feeding:
    """Iterate over it to feed the table. A group that fails is taken out of the job."""

    job: Job
    table: reading.Table
    streamed: bool
    workers: Workers
    progress: Progress | None
    new_scorecard: Callable[[], Scorecard] | None = None
    refresh: bool = False
    n_rows: int = 0
    time_type: pl.DataType | None = None
    failed: dict[str, str] = field(default_factory=dict)  # the reason, by group
    new_columns: list[str] = field(default_factory=list)
    _latest: dict[str, float] = field(default_factory=dict)  # each group's last time so far
    _done: float = 0.0

    def __iter__(self) -> Iterator[Chunk]:
        schema, table = self.job.schema, self.table
        unread = table.left_out
        self.new_columns = schema.admit([name for name in table.columns if name not in unread])
        cells = CHUNK_CELLS * (_GROUPED_CHUNKS if schema.group else 1)
        cells = cells * len(table.columns) // (len(table.columns) + _CELLS_PER_ROW)
        with one_blas_thread(), self.workers.pool():
            for rows in table.chunks(cells if self.streamed else np.inf):
                yield self._feed(rows)
                self._done = rows.progress
            for group in [group for group in self._latest if group not in self.failed]:
                try:
                    self.job.series[group].settle(self.job.rules)
                except InputError as error:
                    self._fail(group, error)
        if len(self.failed) == len(self._latest):
            group, reason = next(iter(self.failed.items()))
            raise InputError(f"No group could be forecast. Group {group!r}: {reason}")

    def _feed(self, rows: reading.Batch) -> Chunk:
        job, rules = self.job, self.job.rules._replace(refresh=self.refresh)
        if time := job.schema.time:
            kind = rows.frame[time].dtype
            wide = (
                pl.Float64
                if kind.is_numeric()
                else pl.Datetime("us", getattr(kind, "time_zone", None))
            )
            rows = rows._replace(frame=rows.frame.cast({time: wide}))
        self.n_rows += len(rows.lines)
        self.time_type = rows.frame.schema.get(job.schema.time or "")
        batch, layout = job.schema.convert(rows, job.keyed)
        if batch.sparse is not None and (layout.depth or job.options.standardise):
            raise InputError("An svmlight file takes no --lags, --diff or --standardise.")
        groups = self._groups(rows.frame, batch)
        outcome = Outcome.blank(batch, layout, len(job.models), self._n_baselines())
        span = (rows.progress - self._done) / batch.n_rows
        position = self._done

        def tick(n_rows: int) -> None:
            nonlocal position
            position += span * n_rows
            if self.progress:
                self.progress(min(position, 1.0))

        if job.schema.group:
            series = {group: self._series(group) for group in groups}
            calls = (
                (series.pop(group), batch.take(members), layout, rules)
                for group, members in groups.items()
            )
            results = workers.in_workers(_feed_group, calls)
            for (group, members), result in zip(groups.items(), results, strict=True):
                if isinstance(result, Exception):
                    self._fail(group, result)
                else:
                    job.series[group], made = result
                    outcome.put(members, made)
                tick(len(members))
        else:
            members, threads = groups[""], self.workers.threads
            try:
                ordered = batch.take(members)
                made = self._series("").feed(
                    ordered, layout, rules, threads, tick if self.progress else None
                )
                outcome.put(members, made)
            except InputError as error:
                self._fail("", error)
        is_whole = not self._done and rows.progress == 1
        return Chunk(
            pl.DataFrame([rows.frame[key] for key in job.schema.keys]),
            rows.lines,
            outcome,
            is_whole,
        )

    def _groups(self, frame: pl.DataFrame, batch: Batch) -> dict[str, Indices]:
        """Each group's rows, in time order."""
        order = np.argsort(batch.times, kind="stable")
        groups = {"": order}
        if columns := self.job.schema.group:
            rows = pl.DataFrame({"group": joined_text(frame, columns).gather(order), "row": order})
            names, members = rows.group_by("group", maintain_order=True).agg("row")
            groups = {name: part.to_numpy() for name, part in zip(names, members, strict=True)}
        for name, rows_in_order in groups.items():
            if batch.times[rows_in_order[0]] < self._latest.get(name, -np.inf):
                raise UnsortedError
            self._latest[name] = batch.times[rows_in_order[-1]]
        return {name: rows for name, rows in groups.items() if name not in self.failed}

    def _series(self, group: str) -> Series:
        job = self.job
        if group not in job.series:
            scorecard = self.new_scorecard() if self.new_scorecard else None
            traced = not job.keyed and len(job.series) < _TRACED_GROUPS
            job.series[group] = job.new_series(scorecard, traced)
        return job.series[group]

    def _n_baselines(self) -> int:
        return len(self.new_scorecard().baseline_names) if self.new_scorecard else 0

    def _fail(self, group: str, error: Exception) -> None:
        reason = str(error) if isinstance(error, InputError) else repr(error)
        if isinstance(error, RowError):
            place, column, problem = error.args
            reason = f"{self.table.place(place, column)}: {problem}"
        if not self.job.schema.group:
            raise InputError(reason) from None
        self.failed[group] = reason
        del self.job.series[group]


def _feed_group(
    series: Series, batch: Batch, layout: Layout, rules: Rules
) -> tuple[Series, Outcome] | Exception:
    try:
        with one_blas_thread():
            return series, series.feed(batch, layout, rules, threads=1, tick=None)
    except Exception as error:  # whatever goes wrong in one group, the others go on
        return error
