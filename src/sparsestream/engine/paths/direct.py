"""A sparse regression for each step, on features of the origin that all the steps share.

Labels and lags are taken as departures from the recent centre, in recent spreads, and squashed.
Several scalings are run, because each suits some series and their errors differ.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.cases import Cases
from sparsestream.engine.paths.curves import Curve
from sparsestream.engine.paths.history import History, squashed, unsquashed, zero_filled
from sparsestream.engine.paths.lasso import FEWEST_CASES, Lessons, running_lasso

SAMPLED_STEPS = 24  # features that follow the path do so at this many steps
KNOWN_CELLS = 72  # the known columns share this many of those
PAST_CELLS = 36  # the past columns share this many lags
MOST_LAGS = 72
MOST_STEPS = 1024  # beyond this, a history holds too few whole paths to learn from


class Scaling(NamedTuple):
    window: float  # of the centre and the spread, in seasons
    steadiness: float  # how far the spread is drawn to its long-run value
    known_window: float  # of the known columns' spread, in windows
    knee: float  # in spreads
    half_life: float  # of the regression, in seasons


DENSE_SCALINGS = (
    Scaling(window=14, steadiness=0.5, known_window=0.33, knee=0.7, half_life=1000),
    Scaling(window=7, steadiness=0.7, known_window=4, knee=1.5, half_life=300),
    Scaling(window=28, steadiness=0.9, known_window=2, knee=0.4, half_life=600),
    Scaling(window=4, steadiness=0.6, known_window=1, knee=0.7, half_life=150),
)
OTHER_SCALINGS = (
    Scaling(window=2, steadiness=0.5, known_window=0.33, knee=0.7, half_life=1000),
    # Nearly linear, for past columns, which no other source reads.
    Scaling(window=10, steadiness=0.9, known_window=4, knee=4, half_life=1000),
)


def direct_forecasts(
    history: History, cases: Cases, base: Array, curves: list[Curve]
) -> list[Array]:
    """One forecast of every cell for each scaling; ``base`` stands in until there is a fit."""
    if history.events or len(cases.steps) > MOST_STEPS:
        return []
    lessons, forecasts = _lessons(history, cases), []
    others = OTHER_SCALINGS[: 1 + bool(history.past)]
    for scaling in DENSE_SCALINGS if history.pool.is_dense else others:
        if len(lessons.cases) < FEWEST_CASES:
            forecasts.append(base)
            continue
        frame = _Frame(history, cases, scaling)
        X = zero_filled(np.hstack(list(_features(frame, base, curves))))
        Y = zero_filled(frame.inward(cases.ahead(history.values)))
        found = running_lasso(X, Y, lessons._replace(clock=lessons.clock / scaling.half_life))
        forecasts.append(np.where(np.isnan(found), base, frame.outward(found, base)))
    return forecasts


def _lessons(history: History, cases: Cases) -> Lessons:
    """A case is learnt when its series has a label at or after its last step."""
    pool, last = history.pool, cases.steps[-1]
    present = np.append(np.flatnonzero(np.isfinite(pool.labels)), len(pool.labels))
    settling = present[np.searchsorted(present, cases.rows + last)]
    usable = cases.labelled & (np.append(pool.firsts, -1)[settling] == cases.firsts)
    usable &= (cases.rows - cases.firsts >= pool.span) & np.isfinite(history.values[cases.rows])
    usable &= np.isfinite(cases.ahead(pool.labels)).mean(axis=1) > 0.3
    chosen = np.flatnonzero(usable)
    chosen = chosen[np.argsort(pool.times[settling[chosen]], kind="stable")]
    ready = np.searchsorted(pool.times[settling[chosen]], pool.times[cases.rows], side="right")
    clock = pool.ticks[cases.rows] / max(cases.stride, pool.span)
    return Lessons(chosen, ready, clock, max(1.0, last / cases.stride / 2))


def _evenly(values: Indices, count: int) -> Indices:
    return np.take(values, np.unique(np.linspace(0, len(values) - 1, max(count, 1)).astype(int)))


class _Frame:
    """Each case's centre and spread."""

    def __init__(self, history: History, cases: Cases, scaling: Scaling) -> None:
        self.history, self.cases, self.scaling = history, cases, scaling
        pool, y = history.pool, history.values
        self.window = max(int(scaling.window * pool.span), int(cases.steps[-1]))
        recent = cases.back(y, _evenly(np.arange(self.window), 337))
        recent = np.where(np.isnan(recent), cases.now(history.faded(y, self.window)), recent)
        median = np.median(recent, axis=1, keepdims=True)
        distances = np.abs(recent - median)
        spread = 0.75 * (np.median(distances, axis=1) + distances.mean(axis=1))
        logs = np.log(spread + 0.15 * history.noise[cases.rows])
        by_row = np.full(len(y), np.nan)
        by_row[cases.rows[cases.labelled]] = logs[cases.labelled]
        logs += scaling.steadiness * (history.faded(by_row, 60)[cases.rows] - logs)
        self.spread = np.exp(logs)[:, None]
        self.centre = median if pool.is_dense else cases.now(history.faded(y, pool.season / 4))
        self.reach = np.abs(recent - self.centre).max(axis=1, keepdims=True) + 2 * self.spread

    def inward(self, values: Array) -> Array:
        return squashed((values - self.centre) / self.spread, self.scaling.knee)

    def outward(self, values: Array, base: Array) -> Array:
        reach = 2 * (self.reach + np.abs(base - self.centre))
        departures = np.clip(self.spread * unsquashed(values, self.scaling.knee), -reach, reach)
        return np.asarray(self.centre + departures)


def _features(frame: _Frame, base: Array, curves: list[Curve]) -> Iterator[Array]:
    history, cases = frame.history, frame.cases
    pool, y, season = history.pool, history.values, history.pool.season
    steps = _evenly(cases.steps, SAMPLED_STEPS)
    columns = steps - cases.steps[0]
    yield np.ones((len(base), 1))
    recent = min(max(3 * season, 6), MOST_LAGS) if pool.is_dense or season < 12 else season + 4
    lags = [np.arange(min(recent, MOST_LAGS)), *(-steps % period for period in pool.seasons)]
    yield frame.inward(cases.back(y, np.unique(np.concatenate(lags))))
    for life in (2, 8, 40):
        yield frame.inward(cases.now(history.faded(y, life * season)))
    if pool.is_dense:
        day, week = cases.back(y, _evenly(np.arange(season), 300)), pool.seasons[-1]
        yield frame.inward(np.column_stack([day.min(axis=1), day.max(axis=1), day.mean(axis=1)]))
        yield frame.inward(cases.back(history.faded(y, 4, season), -steps % season))
        level = history.faded(y, week / 2)
        weekly = cases.back(history.faded(y - level, 4, week), -steps % week)
        yield frame.inward(weekly + cases.now(level))
    else:
        yield frame.inward(base[:, columns])
    for curve in curves:
        yield frame.inward(curve.paths[:, columns])
        yield np.arcsinh(np.hstack([curve.lagged[:, columns], curve.latest]) / frame.spread)
    yield from _column_features(frame, _evenly(steps, KNOWN_CELLS // max(len(history.known), 1)))
    if pool.seasons:
        cycle = pool.seasons[-1] if pool.is_dense else season
        slots = min(cycle // math.gcd(cycle, cases.stride), 28)
        yield 2.0 * (pool.ticks[cases.rows, None] % cycle * slots // cycle == np.arange(slots))


def _column_features(frame: _Frame, steps: Indices) -> Iterator[Array]:
    history, cases, window = frame.history, frame.cases, frame.window
    seasons, season = history.pool.seasons, history.pool.season
    lags = np.unique(np.concatenate([-steps, [0], *(-steps % period for period in seasons)]))
    for x in history.known:
        mean = cases.now(history.faded(x, window / 3))
        size = cases.now(history.deviation(x, window * frame.scaling.known_window))
        cells = [cases.back(x, lags), cases.back(history.faded(x, 4, season), -steps % season)]
        yield np.clip((np.hstack(cells) - mean) / size, -6, 6)
        yield np.minimum(np.abs(cases.back(x, -steps[::2]) - mean) / size, 3)
    recent = np.arange(min(PAST_CELLS // max(len(history.past), 1), 12))
    for x in history.past:
        means = [cases.now(history.faded(x, life)) for life in (0, 1, window / 14, window / 3)]
        size = cases.now(history.deviation(x, window / 3))
        yield np.clip(np.diff(np.hstack(means)) / size, -6, 6)
        yield np.clip((cases.back(x, recent) - means[-1]) / size, -6, 6)
