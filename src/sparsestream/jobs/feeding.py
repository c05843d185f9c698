"""One pass over a table: its rows as observations, and its faults by line and by group."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sparsestream.core.arrays import Indices
from sparsestream.errors import InputError, RowError, option
from sparsestream.io import Table
from sparsestream.jobs.job import Job
from sparsestream.timeline.inference import Span, far_times
from sparsestream.timeline.observations import NOT_IN_TABLE, Observations

CHUNK_CELLS = 6_000_000
_CELLS_PER_ROW = 40  # what a row's forecasts and keys take, beside its cells
_GROUPED_CHUNKS = 3  # times larger, since each chunk sends every model to a worker and back


class Chunk(NamedTuple):
    """Consecutive rows, in the table's order."""

    rows: Observations
    keys: pl.DataFrame  # their time, group and id, as they were given
    progress: float  # the share of the table that has been read


@dataclass
class Feeding:
    job: Job
    table: Table
    force: bool  # take times that are far from the rest
    n_rows: int = 0
    failed: dict[int, str] = field(default_factory=dict)  # the reason, by series
    _breaks: list[int] = field(default_factory=list)  # the rows at which line minus row changes
    _shifts: list[int] = field(default_factory=list)

    def chunks(self, streamed: bool, had: Span | None = None) -> Iterator[Chunk]:
        schema, table, spec = self.job.schema, self.table, self.job.spec
        unread = table.left_out
        schema.admit([name for name in table.columns if name not in unread])
        cells = CHUNK_CELLS * (_GROUPED_CHUNKS if spec.group else 1)
        cells = cells * len(table.columns) // (len(table.columns) + _CELLS_PER_ROW)
        self.n_rows, self._breaks, self._shifts = 0, [], []
        for batch in table.chunks(cells if streamed else np.inf):
            self._note_lines(batch.lines)
            try:
                rows = schema.observe(batch, self.job.groups, self.n_rows)
            except RowError as error:
                raise InputError(self.reason(error)) from None
            self.n_rows += len(rows)
            schema.key_types = {
                name: str(kind.base_type()) for name, kind in table.key_types.items()
            }
            keys = [batch.frame[name] for name in spec.keys]
            if spec.time:
                keys[0] = schema.clock.write(rows.times, rows.offsets).alias(spec.time)
                self._refuse_far_times(rows, had)
            elif spec.steps:
                numbers = pl.Series("series", rows.series).to_frame()
                numbers = numbers.select(1.0 + pl.int_range(pl.len()).over("series"))
                rows = replace(rows, times=numbers.to_series().to_numpy())
            yield Chunk(rows, pl.DataFrame(keys), batch.progress)

    def usable(
        self, rows: Observations, check: Callable[[Observations], object] | None = None
    ) -> Observations:
        """The rows of the series that have not failed, and that pass a check."""
        if self.failed:
            rows = rows[~np.isin(rows.series, list(self.failed))]
        if check is None or not len(rows):
            return rows
        try:
            check(rows)
        except InputError as error:
            if not self.job.spec.group:
                self.fail(0, error)
            for series, own in rows.by_series():
                try:
                    check(own)
                except InputError as own_error:
                    self.fail(series, own_error)
        return self.usable(rows)

    def fail(self, series: int, error: Exception) -> None:
        """Leave a group out. Without groups, that ends the job."""
        if not self.job.spec.group:
            raise InputError(self.reason(error)) from None
        self.failed[series] = self.reason(error)

    def check_some_are_left(self, n_series: int) -> None:
        if len(self.failed) >= n_series:
            group, reason = next(iter(self.failures().items()))
            raise InputError(f"No group could be forecast. Group {group!r}: {reason}")

    def failures(self) -> dict[str, str]:
        return {self.job.groups.name(series): why for series, why in sorted(self.failed.items())}

    def place(self, row: int, column: object = None) -> str:
        if row == NOT_IN_TABLE:
            return "A row of an earlier table" + f", column {column!r}" * (column is not None)
        return self.table.place(self.line(row), None if column is None else str(column))

    def line(self, row: int) -> int:
        return int(row + self._shifts[bisect_right(self._breaks, row) - 1])

    def reason(self, error: Exception) -> str:
        if isinstance(error, RowError):
            return f"{self.place(error.row, error.column)}: {error.problem}"
        return str(error) if isinstance(error, InputError) else repr(error)

    def _note_lines(self, lines: Indices) -> None:
        shifts = lines - np.arange(self.n_rows, self.n_rows + len(lines))
        (changes,) = np.diff(shifts, prepend=shifts[0] - 1).nonzero()
        self._breaks += (self.n_rows + changes).tolist()
        self._shifts += shifts[changes].tolist()

    def _refuse_far_times(self, rows: Observations, had: Span | None) -> None:
        clock = self.job.schema.clock
        if self.force or not (far := far_times(rows.times, clock.has_dates, had)).any():
            return
        i = int(far.argmax())
        rest = np.append(rows.times[~far], (had.first, had.last) if had else ())
        first, last = (clock.spell(time, rows.offsets[i]) for time in (rest.min(), rest.max()))
        raise InputError(
            f"{self.place(rows.rows[i], self.job.spec.time)}: "
            f"{clock.spell(rows.times[i], rows.offsets[i])} is far from the other times, which run "
            f"from {first} to {last}. Correct it, or give {option('force', True)} if it is right."
        )
