"""What a table's times say about its grid, and which of them cannot be right."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.timeline.clock import DAY, SECOND, Clock, as_days
from sparsestream.timeline.grid import (
    DURATION,
    HALF,
    MONTHS,
    NUMBERS,
    OPEN_DAYS,
    WORKING_WEEK,
    Grid,
    parse_frequency,
)

_FIRST_GAPS, _FIRST_TIMES = 200, 30  # the grid is settled by whichever takes longer
_MOST_GAPS = 20_000
_FEWEST_GAPS = 6  # that show a step
_OUTAGES = 2  # so many long gaps say nothing of the usual spacing
_JITTER = 0.15  # of a step: a gap this near to a whole number of steps is on the grid
_ON_GRID, _NEXT_STEP = 0.8, 1 / 3  # the least shares of the gaps: on the grid, and of one step
_NEAR_STEPS, _LEAST_SPAN = 30, 200  # in steps: a gap is far only past the first, and the span
_FAR_DAYS = 300  # a mistyped year is further, whatever the span
_LEAP_STEPS, _LEAP_DAYS = 10, 20  # a job's next time is seldom past both
_STRAYS = 3  # more times than this are a stretch of data


class Span(NamedTuple):
    """The times that a job has had."""

    first: float
    last: float
    usual_gap: float


def infer_grid(
    series: Indices,
    times: Array,
    offsets: Array,
    clock: Clock,
    frequency: str | None,
    is_needed: bool = False,
) -> Grid:
    """The grid of the first times, in any order. Without one that most of them keep to, rows.

    Unless a grid ``is_needed``, so too where most of its steps would be absent, as between the
    sessions of a market: lags would then mostly be forecasts of times that never have a row. And so
    too where the series differ in their step.
    """
    order = np.lexsort((times, series))
    series, times, offsets = series[order], times[order], offsets[order]
    ends = 1 + np.flatnonzero((np.diff(series) == 0) & (np.diff(times) > 0))
    ended = np.sort(times[ends])
    distinct, until = np.unique(ended), np.inf
    if len(ended) >= _FIRST_GAPS and len(distinct) >= _FIRST_TIMES:
        until = float(max(ended[_FIRST_GAPS - 1], distinct[_FIRST_TIMES - 1]))
        if clock.has_dates:  # nights and a weekend must have had their turn
            most = ended[_MOST_GAPS] if len(ended) > _MOST_GAPS else np.inf
            until = max(until, float(min(ended[0] + 8 * DAY, most)))
    ends = ends[times[ends] <= until]
    local = times + offsets
    first = times[times <= until], offsets[times <= until]
    if frequency is not None:
        grid = parse_frequency(frequency, clock.has_dates).fitted_to(*first, clock)
        return replace(grid, settled_by=until)
    for grid in _candidates(local[ends - 1], local[ends], clock.has_dates):
        grid = grid.fitted_to(*first, clock)
        before, after = (grid.places(times[rows], offsets[rows]) for rows in (ends - 1, ends))
        steps = np.rint(after - before)
        on_grid = (np.abs(after - before - steps) <= _JITTER) & (steps > 0)
        if on_grid.mean() >= _ON_GRID and (on_grid & (steps == 1)).mean() >= _NEXT_STEP:
            is_sparse = np.sort(steps)[:-_OUTAGES].sum() > 2 * len(steps)
            fits = not (is_sparse or has_another_step(series[ends], steps).any())
            return replace(grid if fits or is_needed else Grid(), settled_by=until)
    return Grid(settled_by=until)


def has_another_step(series: Indices, gaps: Array | Indices) -> Flags:
    """For gaps in steps, in the order of their series: whether that keeps to a step of its own."""
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    counts = np.diff(starts, append=len(series))
    least, most = np.minimum.reduceat(gaps, starts), np.maximum.reduceat(gaps, starts)
    is_longer = (least > 1) & (most <= 1.2 * least)
    is_shorter = np.add.reduceat(gaps == 0, starts) > (1 - _ON_GRID) * counts
    return np.repeat((counts >= _FEWEST_GAPS) & (is_longer | is_shorter), counts)


def _candidates(before: Array, after: Array, has_dates: bool) -> Iterator[Grid]:
    gaps = after - before
    if not (gaps > 0).any():
        return
    sizes, counts = np.unique(gaps[gaps > 0], return_counts=True)
    usual = float(sizes[counts.argmax()])
    near = np.abs(gaps / np.quantile(gaps[gaps > 0], 0.3, method="lower") - 1) <= 2 * _JITTER
    mean = float(gaps[near].mean())
    if not has_dates:
        # Rounded decimals, such as 2000.08 and 2000.17, keep to their mean gap and to no other.
        yield Grid(NUMBERS, usual if usual.is_integer() else float(f"{mean:.12g}"))
        yield Grid(NUMBERS, mean)
        return
    months = round(mean / (365.25 / 12 * DAY))
    weekly = usual % (7 * DAY) == 0 and len(gaps) > 1 and not (gaps % (7 * DAY)).any()
    if months and abs(mean / DAY - 30.44 * months) < 3 and not weekly:
        yield Grid(MONTHS, months)
    if abs(mean / DAY - 30.44 * HALF) < 1 and len(sizes) > 1 and _keeps_to_two_days(after):
        yield Grid(MONTHS, HALF)
    if usual == DAY and (week := _open_days(np.append(before, after))):
        yield Grid(OPEN_DAYS, open_days=week)
    if counts.max() >= _NEXT_STEP * len(gaps):
        yield Grid(DURATION, usual)
    # A logger's times wander about a round step.
    rounded = (round(mean / unit) * unit for unit in (DAY, 3600 * SECOND, 60 * SECOND, SECOND))
    yield Grid(DURATION, next((size for size in rounded if abs(size / mean - 1) < 0.03), mean))


def _keeps_to_two_days(local: Array) -> bool:
    """Whether most times fall on one of two days of the month, of which its end may be one."""
    days = as_days(local)
    of_month = (days - days.astype("M8[M]")).astype(np.int64).clip(max=27)
    return bool(np.sort(np.bincount(of_month))[-2:].sum() >= _ON_GRID * len(days))


def _open_days(local: Array) -> str | None:
    """The days of the week that occur, if the others were passed over too often for chance."""
    days = np.unique(local // DAY).astype(np.int64)
    seen = np.bincount((days + 3) % 7, minlength=7)  # 1970 began on a Thursday
    near = np.unique(days[:-1, None] + np.minimum(np.arange(7), np.diff(days)[:, None] - 1))
    passed = np.bincount((np.append(near, days[-1]) + 3) % 7, minlength=7)
    closed = seen <= 0.05 * passed
    week = "".join("0" if shut else "1" for shut in closed)
    enough = 1 if week == WORKING_WEEK else 3
    return week if closed.any() and passed[closed].min() >= enough else None


def far_times(times: Array, has_dates: bool, had: Span | None) -> Flags:
    """Which times lie so far from the rest that they look mistyped."""
    distinct = np.unique(times)
    if had:
        low, high, step = had
    elif len(distinct) > 4 * _STRAYS:
        low, high = distinct[_STRAYS], distinct[-1 - _STRAYS]
        step = float(np.median(np.diff(distinct)))
    else:
        return np.zeros(len(times), bool)
    span = max(high - low, _LEAST_SPAN * step)
    limit = max(_NEAR_STEPS * step, min(span, _FAR_DAYS * DAY) if has_dates else span)
    later, earlier = np.append(high, distinct[distinct > high]), distinct[distinct < low]
    earlier = np.append(earlier, low)
    top = later[:-1][np.diff(later) > limit].min(initial=np.inf)
    bottom = earlier[1:][np.diff(earlier) > limit].max(initial=-np.inf)
    far: Flags = (times > top) | (times < bottom)
    return far


def leaps(times: Array, has_dates: bool, had: Span) -> Flags:
    """Which times follow so long a gap that they may be mistyped, though they are not far."""
    later = np.unique(np.append(had.last, times[times > had.last]))
    limit = max(_LEAP_STEPS * had.usual_gap, _LEAP_DAYS * DAY * has_dates)
    return np.isin(times, later[1:][np.diff(later) > limit])
