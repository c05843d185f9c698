"""One series' place on its grid: each row's step, and rows for the times that are absent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Flags, Indices
from sparsestream.errors import RowError, option
from sparsestream.timeline.grid import MOST_ABSENT_STEPS, ROWS
from sparsestream.timeline.observations import NOT_IN_TABLE, Observations, joined
from sparsestream.timeline.schema import Schema

FILLED_STEPS = 1_000  # of one gap; lags that fall later in it read the last of these


class Placed(NamedTuple):
    """Consecutive rows of one series."""

    rows: Observations
    steps: Indices
    absent: Flags  # the table has no such row

    def take(self, rows: slice) -> Placed:
        return Placed(self.rows[rows], self.steps[rows], self.absent[rows])


@dataclass
class Cursor:
    """Where a series' last row was."""

    zero: float | None = None  # its first row's place on the grid
    step: int = -1
    time: float = -np.inf
    offset: float = 0.0
    n_rows: int = 0
    n_times: int = 0
    n_absent: int = 0  # steps without a row
    n_shared: int = 0  # times that are off the grid, and share the nearest step with another

    def place(self, rows: Observations, schema: Schema) -> Placed:
        """Go on with later rows, in time order. Only lags and changes need the absent ones."""
        grid, looks_back = schema.grid, schema.spec.looks_back
        moves = np.diff(rows.times, prepend=self.time) > 0
        if grid.kind == ROWS:
            steps = self.step + np.cumsum(moves)
        else:
            if self.zero is None:
                self.zero = float(grid.places(rows.times[:1], rows.offsets[:1])[0])
            steps = grid.steps(rows.times, rows.offsets, self.zero)
            steps = np.maximum.accumulate(np.maximum(steps, self.step))
        gaps = np.diff(steps, prepend=self.step) - 1
        if looks_back:
            check_spacing(rows, moves, gaps)
        placed = Placed(rows, steps, np.zeros(len(rows), bool))
        if looks_back and (gaps > 0).any():
            placed = self._with_absent_rows(placed, np.clip(gaps, 0, FILLED_STEPS), schema)
        self.step, self.time, self.offset = int(steps[-1]), rows.times[-1], rows.offsets[-1]
        self.n_rows += len(rows)
        self.n_times += int(moves.sum())
        self.n_absent += int(gaps[gaps > 0].sum())
        self.n_shared += int((moves & (gaps < 0)).sum())
        return placed

    def _with_absent_rows(self, placed: Placed, gaps: Indices, schema: Schema) -> Placed:
        rows, n_absent = placed.rows, int(gaps.sum())
        before = np.repeat(np.arange(len(rows)), gaps)  # the row that each one comes before
        ahead = np.arange(1, n_absent + 1) - (np.cumsum(gaps) - gaps)[before]
        last = (
            np.append(self.time, rows.times)[before],
            np.append(self.offset, rows.offsets)[before],
        )
        times, offsets = schema.grid.after(*last, ahead, schema.clock)
        absent = replace(
            rows[before],
            times=times,
            offsets=offsets,
            rows=np.full(n_absent, NOT_IN_TABLE),
            values=np.full((n_absent, rows.values.shape[1]), np.nan),
            text={},
        )
        steps = np.append(placed.steps, np.append(self.step, placed.steps)[before] + ahead)
        order = np.argsort(steps, kind="stable")
        return Placed(joined([rows, absent])[order], steps[order], order >= len(rows))


def check_spacing(rows: Observations, moves: Flags, gaps: Indices) -> None:
    """Refuse a time that does not move on, or one that follows too many absent steps."""
    for i in np.flatnonzero(~moves):
        raise RowError(
            int(rows.rows[i]),
            None,
            "another row has the same time, but lags, changes and steps need one row for each "
            f"time. If the table holds several series, name them with {option('group')}.",
        )
    for i in np.flatnonzero(gaps > MOST_ABSENT_STEPS):
        raise RowError(
            int(rows.rows[i]),
            None,
            f"{gaps[i]:,} steps are absent before this time, and the limit is "
            f"{MOST_ABSENT_STEPS:,}. Correct the time, or give {option('frequency')}.",
        )
