"""A table's rows through their series, one step ahead, with nothing saved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from sparsestream.engine.log import ForecastLog, Lines, as_log, joined
from sparsestream.engine.series import Series, Setting
from sparsestream.engine.workers import Workers, in_workers
from sparsestream.errors import InputError
from sparsestream.jobs.feeding import Chunk, Feeding
from sparsestream.jobs.job import Progress
from sparsestream.jobs.selection import used_columns
from sparsestream.timeline.observations import Observations

Result = TypeVar("Result")

_TRACED_GROUPS = 4


class UnsortedError(Exception):
    """A row is earlier than one of an earlier chunk."""


def streamed_if_sorted(attempt: Callable[[bool], Result]) -> Result:
    """Try to stream the table, and begin again with all of it in memory if it is out of order."""
    try:
        return attempt(True)
    except UnsortedError:
        return attempt(False)


@dataclass
class Ticker:
    """Spreads a share of the work over some rows."""

    progress: Progress | None
    done: float = 0.0
    share: float = 0.0  # of each row

    def expect(self, n_rows: int, then: float) -> None:
        self.share = (then - self.done) / max(n_rows, 1)

    def __call__(self, n_rows: int) -> None:
        self.done += self.share * n_rows
        if self.progress:
            self.progress(min(self.done, 1.0))


@dataclass
class Stream:
    feeding: Feeding
    workers: Workers
    progress: Progress | None
    series: dict[int, Series] = field(default_factory=dict)  # without those that failed
    _setting: Setting = field(init=False)  # of the last chunk

    def run(self, streamed: bool) -> Iterator[tuple[Chunk, ForecastLog | None]]:
        """Each chunk, with the log of its rows."""
        feeding, job, tick = self.feeding, self.feeding.job, Ticker(self.progress)
        with self.workers.pool():
            for chunk in feeding.chunks(streamed):
                if not chunk.rows.rows[0]:
                    job.lay_grid(chunk.rows)
                tick.expect(len(chunk.rows), chunk.progress)
                parts = list(self._advance(feeding.usable(chunk.rows, job.schema.check), tick))
                yield chunk, as_log(joined(parts)) if parts else None
            for number, series in self.series.items():
                try:
                    series.settle(job.spec)
                    if job.decisions.indices:
                        series.main.name_indices(job.decisions.indices)
                except InputError as error:
                    feeding.fail(number, error)
        self.series = {k: series for k, series in self.series.items() if k not in feeding.failed}
        feeding.check_some_are_left(len(job.groups))

    def used_columns(self) -> set[str]:
        """Those that have given any series a feature."""
        return set().union(*(used_columns(one, self._setting.plan) for one in self.series.values()))

    def _advance(self, rows: Observations, tick: Ticker) -> Iterator[Lines]:
        job = self.feeding.job
        setting = self._setting = job.setting()
        by_series = dict(rows.by_series())
        for number, own in by_series.items():
            if number not in self.series:
                self.series[number] = series = Series.start(setting)
                series.is_traced = number < _TRACED_GROUPS
                series.kept = [] if job.options.regret else None
            if own.times[0] < self.series[number].cursor.time:
                raise UnsortedError
        if by_series and not job.spec.group:
            try:
                with self.workers.threads() as each:
                    lines = self.series[0].advance(
                        by_series[0], setting, each, tick if self.progress else None
                    )
            except InputError as error:
                self.feeding.fail(0, error)
            yield lines
            return
        calls = ((self.series.pop(number), own, setting) for number, own in by_series.items())
        for (number, own), result in zip(
            by_series.items(), in_workers(_advance, calls), strict=True
        ):
            if isinstance(result, Exception):
                self.feeding.fail(number, result)
            else:
                self.series[number], lines = result
                yield lines
            tick(len(own))


def _advance(
    series: Series, rows: Observations, setting: Setting
) -> tuple[Series, Lines] | Exception:
    try:
        return series, series.advance(rows, setting)
    except Exception as error:  # whatever goes wrong in one group, the others go on
        return error
