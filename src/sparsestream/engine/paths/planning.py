"""Splits a request into tasks that need nothing from one another.

All that shapes a forecast is settled here from the panel as it stood at the origin: the pool that
its series is in, where the history starts, the seasons, the columns and the phase of the cases.
Origins that agree on all of these share a task, which replays the pool once for all of them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.cases import Pool, is_dense
from sparsestream.engine.paths.choosing import (
    best_columns,
    find_seasons,
    first_changes,
    sample_rows,
)
from sparsestream.engine.paths.panel import Panel, Request

POOL_ROWS = 200_000  # a panel with more is dealt into 2, 4, 8 or more pools
SERIES_ROWS = 16  # what a series counts for in a pool, beside its labels and its steps
KEPT_ROWS = 65_536  # a forecast reads at least so many rows of a series, and under twice as many
MOST_KNOWN = 32  # columns; of more, those that move most with the target are read
MOST_PAST = 24
CELLS_A_ROW = 32  # at most; with more steps than this, cases are further apart
POOL_CELLS = 1_000_000  # at most, likewise
CASE_CELLS = 72  # what the windows of a long season cost each case, in cells
ENOUGH_CASES = 300
REVIEW_GROWTH = 1.25  # seasons and columns are chosen anew when the labels have grown so much


class Task(NamedTuple):
    pool: Pool
    origins: Indices  # rows of the pool, rising, all of one phase
    steps: Indices
    stride: int
    levels: Array


class Place(NamedTuple):
    """Where a task's results belong, and where its columns came from."""

    origins: Indices  # positions in the request
    target: int
    known: tuple[int, ...]
    past: tuple[int, ...]  # the panel's past columns, and then its targets


class _Design(NamedTuple):
    pools: int
    crowd: int
    first_tick: int
    stride: int
    seasons: tuple[int, ...]
    known: tuple[int, ...]
    past: tuple[int, ...]


def stride_for(steps: range, seasons: tuple[int, ...], labels: int) -> int:
    """The rows between cases. In a dense series it divides the season, so steps keep their phases.

    >>> stride_for(range(16, 40), (24, 168), 9000), stride_for(range(1, 19), (12,), 100)
    (24, 1)
    """
    rows, season = min(labels, POOL_ROWS), seasons[0] if seasons else 1
    case_cells = len(steps) + (CASE_CELLS if is_dense(seasons) or season > 60 else season / 4)
    least = math.ceil(max(len(steps) / CELLS_A_ROW, rows * case_cells / POOL_CELLS))
    if not is_dense(seasons):
        return least
    # A short history has too few cases in one phase, and is better read in up to four.
    most = min(len(steps), max(labels // ENOUGH_CASES, math.ceil(len(steps) / 4)))
    parts = [k for k in range(1, season + 1) if season % k == 0]
    enough = next((k for k in parts if k >= least), season * math.ceil(least / season))
    return max(enough, *(k for k in parts if k <= most))


def plan(panel: Panel, request: Request, target: int) -> Iterator[tuple[Place, Task]]:
    """Origins that come before their series' first label are in no task."""
    labelled = np.flatnonzero(np.isfinite(panel.labels[:, target]))
    firsts = np.append(labelled, len(panel.times))[np.searchsorted(labelled, panel.starts[:-1])]
    series = np.searchsorted(panel.starts, request.origins, side="right") - 1
    wanted = np.flatnonzero(request.origins >= firsts[series])
    if not len(wanted):
        return
    # Series are dealt by their first label's time, so a newcomer moves no other.
    members = np.flatnonzero(firsts < panel.starts[1:])
    members = members[np.argsort(panel.times[firsts[members]], kind="stable")]
    ranks = np.zeros(len(firsts), int)
    ranks[members] = np.arange(len(members))
    first_ticks = np.zeros(len(firsts), int)
    first_ticks[members] = _ticks(panel, request, firsts[members])

    rows, series = request.origins[wanted], series[wanted]
    ticks = first_ticks[series] + rows - firsts[series]
    designs, chosen = _designs(panel, request, target, labelled, firsts[members], rows, ticks)
    strides = np.array([design.stride for design in designs])
    pools = np.array([design.pools for design in designs])
    keys = np.stack([chosen, ranks[series] % pools[chosen], ticks % strides[chosen]])
    order = np.lexsort(keys[::-1])
    for group in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1):
        index, part, _ = keys[:, group[0]]
        design, now = designs[index], panel.times[rows[group]].max()
        inside = np.sort(members[part :: design.pools])
        begins = firsts[inside] + np.maximum(design.first_tick - first_ticks[inside], 0)
        offsets = first_ticks[inside] - firsts[inside]
        spans = begins, panel.starts[inside + 1], offsets
        pool, sources = _cut_pool(panel, request, target, design, spans, now)
        origins = np.searchsorted(sources, rows[group])
        task = Task(pool, origins, np.array(request.steps), design.stride, request.levels)
        yield Place(wanted[group], target, design.known, design.past), task


def _ticks(panel: Panel, request: Request, rows: Indices) -> Indices:
    """The steps from the first of these rows, which is the earliest, to each of them."""
    elapsed = panel.times[rows] - panel.times[rows[0]]
    following = min(rows[0] + 1, len(panel.times) - 1)
    step = (
        1e6 * request.seconds if request.seconds else panel.times[following] - panel.times[rows[0]]
    )
    ticks: Indices = np.rint(np.minimum(elapsed / (step if step > 0 else 1), 1e15)).astype(int)
    return ticks


def _designs(
    panel: Panel,
    request: Request,
    target: int,
    labelled: Indices,
    firsts: Indices,
    rows: Indices,
    ticks: Indices,
) -> tuple[list[_Design], Indices]:
    """The distinct designs, and which of them each origin has."""
    times, arrivals = panel.times[rows], np.sort(panel.times[labelled])
    labels = np.searchsorted(arrivals, times, side="right")
    series = np.searchsorted(panel.times[firsts], times, side="right")
    size = labels + series * (SERIES_ROWS + request.steps[-1])
    pools = 2 ** np.ceil(np.log2(np.clip(size / POOL_ROWS, 1, series))).astype(int)
    crowds = 4 ** np.ceil(np.log2(np.maximum(series / pools, 1)) / 2).astype(int)
    kept = max(KEPT_ROWS, 4 * request.steps[-1])
    first_ticks = np.maximum(ticks // kept - 1, 0) * kept
    reviews = (REVIEW_GROWTH ** np.floor(np.log(labels) / np.log(REVIEW_GROWTH))).astype(int)
    y, others = panel.labels[:, target], np.column_stack([panel.past, panel.labels])
    known_from, past_from = (first_changes(x, panel.times) for x in (panel.known, others))
    past_from[panel.past.shape[1] + target] = np.inf
    # A column is taken up with the first label after it starts to vary.
    news = (
        np.sort(np.searchsorted(arrivals, np.concatenate([[-np.inf], known_from, past_from]))) + 1
    )
    reviews = np.maximum(reviews, news[np.searchsorted(news, labels, side="right") - 1])

    @cache
    def review(count: int) -> tuple[int, tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
        now, seasons = arrivals[count - 1], request.seasons
        sample = sample_rows(y, panel.starts, panel.times <= now)
        if not seasons and request.seconds is None:
            seasons = find_seasons(y, sample)
        seasons = tuple(sorted({season for season in seasons if season > 1}))
        return (
            stride_for(request.steps, seasons, count),
            seasons,
            best_columns(panel.known, known_from <= now, y, sample, MOST_KNOWN),
            best_columns(others, past_from <= now, y, sample, MOST_PAST),
        )

    keys, inverse = np.unique(
        np.stack([pools, crowds, first_ticks, reviews]), axis=1, return_inverse=True
    )
    each = [_Design(a, b, c, *review(count)) for a, b, c, count in keys.T.tolist()]
    designs = list(dict.fromkeys(each))
    return designs, np.array([designs.index(design) for design in each])[inverse.ravel()]


def _cut_pool(
    panel: Panel,
    request: Request,
    target: int,
    design: _Design,
    spans: tuple[Indices, Indices, Indices],
    now: float,
) -> tuple[Pool, Indices]:
    """The series as they stood at ``now``, each with rows for its steps, and those rows' sources.

    ``spans`` has each series' first row, its end, and what turns its rows into ticks.
    """
    begins, stops, offsets = spans
    seen = np.array(
        [
            np.searchsorted(panel.times[a:b], now, side="right")
            for a, b in zip(begins, stops, strict=True)
        ]
    )
    begins, stops, offsets, seen = (values[seen > 0] for values in (begins, stops, offsets, seen))
    lengths = seen + request.steps[-1]
    starts = np.append(0, np.cumsum(lengths))
    ages = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
    rows, ends = np.repeat(begins, lengths) + ages, np.repeat(stops, lengths)
    sources, future = np.minimum(rows, ends - 1), ages >= np.repeat(seen, lengths)
    known = panel.known[np.ix_(sources, design.known)].astype(float)
    past = np.column_stack([panel.past[sources], panel.labels[sources]])[:, design.past].astype(
        float
    )
    labels = panel.labels[sources, target].astype(float)
    known[rows >= ends] = past[future] = labels[future] = np.nan
    holidays = None if panel.holidays is None else panel.holidays[sources]
    ticks, times = rows + np.repeat(offsets, lengths), panel.times[sources].astype(float)
    columns = times, ticks, labels, known, past, holidays, np.repeat(starts[:-1], lengths)
    pool = Pool(starts, *columns, design.seasons, request.seconds, design.crowd)
    return pool, sources
