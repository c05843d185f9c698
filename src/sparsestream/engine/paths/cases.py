"""The origins that a pool of series is replayed from, and the order in which labels arrive.

A *case* is a row that serves as an origin, and a *cell* is one step of one case. Every source
forecasts every cell from the case's past alone, so its errors are ones that it really made.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import kernel


class Pool(NamedTuple):
    """Series that learn from one another, end to end, for one target."""

    starts: Indices  # (series + 1,)
    times: Array  # (rows,)
    ticks: Indices  # (rows,) the time in whole steps: for phases and fading, never for order
    labels: Array  # (rows,)
    known: Array  # (rows, k)
    past: Array  # (rows, p)
    holidays: Flags | None  # (rows,)
    firsts: Indices  # (rows,) the first row of each one's series
    seasons: tuple[int, ...]
    seconds: float | None
    crowd: int  # roughly how many series there were at the origins; 1 only if there was one

    @property
    def season(self) -> int:
        return self.seasons[0] if self.seasons else 1

    @property
    def span(self) -> int:
        """The unit of windows and memories, in rows."""
        return max(self.season, 4)

    @property
    def is_dense(self) -> bool:
        return is_dense(self.seasons)

    @property
    def day_of_week(self) -> Indices:
        """(rows,) which seventh of the longest season each row is in."""
        return self.ticks % self.seasons[-1] * 7 // self.seasons[-1]


def is_dense(seasons: tuple[int, ...]) -> bool:
    """Whether a long season lies within another, as the hours of a day do within a week."""
    return len(seasons) > 1 and seasons[0] >= 12


class Cases(NamedTuple):
    rows: Indices  # rising
    firsts: Indices  # the first row of each one's series
    labelled: Flags  # the others are there only because they were asked for, and change nothing
    steps: Indices
    stride: int  # rows between a series' cases

    def now(self, values: Array) -> Array:
        """(cases, 1) the values at the origins."""
        return values[self.rows, None]

    def ahead(self, values: Array, columns: slice = slice(None)) -> Array:
        """(cases, steps) the values at the rows that are forecast."""
        return np.take(values, self.rows[:, None] + self.steps[columns])

    def back(self, values: Array, lags: Indices) -> Array:
        """(cases, lags) the values so many rows before each case; NaN before its series."""
        rows = self.rows[:, None] - lags
        return np.where(rows >= self.firsts[:, None], values[np.maximum(rows, 0)], np.nan)


class Schedule(NamedTuple):
    """An order of forecasting and learning, for one band of steps."""

    cases: Indices  # in the order that they are forecast
    ready: Indices  # for each of those, how many of the cells have their labels
    cells: Indices  # case * width + column, in the order that their labels come
    groups: Indices  # by case; what was learnt is forgotten where the group changes
    ticks: Indices  # by case
    labelled: Flags  # by case


class Band(NamedTuple):
    """Neighbouring steps that share their weights."""

    columns: slice
    steps: Indices
    own: Schedule  # each series learns from itself
    pooled: Schedule  # all learn from all, in order of time
    overlap: float  # how many cells it takes to tell as much as one independent error


def band_columns(steps: Indices) -> list[slice]:
    """Step 1, step 2, steps 3 to 4, 5 to 8 and so on.

    >>> [(part.start, part.stop) for part in band_columns(np.arange(1, 7))]
    [(0, 1), (1, 2), (2, 4), (4, 6)]
    """
    _, edges = np.unique(np.ceil(np.log2(steps)), return_index=True)
    return [
        slice(a, b) for a, b in zip(edges.tolist(), [*edges[1:].tolist(), len(steps)], strict=True)
    ]


def make_bands(pool: Pool, cases: Cases) -> list[Band]:
    case_at = np.full(len(pool.labels), -1)
    case_at[cases.rows[cases.labelled]] = np.flatnonzero(cases.labelled)
    firsts, rows = pool.firsts, np.flatnonzero(np.isfinite(pool.labels))
    phases = (pool.ticks - pool.ticks[cases.rows[0]]) % cases.stride

    def schedules(clock: Array, groups: Indices) -> list[Schedule]:
        arrivals = rows[np.argsort(clock[rows], kind="stable")]
        order = np.argsort(clock[cases.rows], kind="stable")
        arrived = np.searchsorted(clock[arrivals], clock[cases.rows[order]], side="right")
        made = []
        for part in band_columns(cases.steps):
            steps = cases.steps[part]
            cells, counts = np.empty(len(order) * len(steps), int), np.zeros(len(rows) + 1, int)
            span = steps[0], len(steps), cases.stride
            _list_cells(arrivals, firsts, phases, case_at, span, cells, counts)
            ready, ticks = counts[arrived], pool.ticks[cases.rows]
            made.append(Schedule(order, ready, cells[: counts[-1]], groups, ticks, cases.labelled))
        return made

    own = schedules(np.arange(len(firsts), dtype=float), cases.firsts)
    pooled = schedules(pool.times, np.zeros_like(cases.firsts)) if pool.crowd > 1 else own
    bands = []
    for part, alone, together in zip(band_columns(cases.steps), own, pooled, strict=True):
        steps = cases.steps[part]
        overlap = len(steps) ** 0.75 * max(1.0, steps[-1] / cases.stride) ** 0.5
        bands.append(Band(part, steps, alone, together, overlap))
    return bands


@kernel
def _list_cells(
    arrivals: Indices,
    firsts: Indices,
    phases: Indices,
    case_at: Indices,
    span: tuple[int, int, int],
    cells: Indices,
    counts: Indices,
) -> None:
    """List the cells that each arriving label settles, and count them as they come."""
    first_step, width, stride = span
    count = 0
    for i in range(arrivals.size):
        row = arrivals[i]
        for column in range((phases[row] - first_step) % stride, width, stride):
            origin = row - first_step - column
            if origin >= firsts[row] and case_at[origin] >= 0:
                cells[count] = case_at[origin] * width + column
                count += 1
        counts[i + 1] = count
