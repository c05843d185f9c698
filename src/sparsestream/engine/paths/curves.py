"""Each series as a curved function of what is known in advance: its columns and the calendar.

The dictionary has the season's waves, a trend, and for each column its hinges, its faded means and
its products with the first waves. Ridge regressions on it run along the rows: one with a short
memory, two with a long one, of the labels and of their logarithms, and one with a second season.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import kernel
from sparsestream.engine.paths.cases import Cases, Pool, Schedule
from sparsestream.engine.paths.cleaning import count_so_far
from sparsestream.engine.paths.history import History, squashed, zero_filled
from sparsestream.engine.paths.running import Ridge, Singles, running_ridge

KNOTS = (-1.2, -0.5, 0.1, 0.7, 1.4)  # in deviations from a column's mean
MOST_WAVES = 8
MOST_CURVED = 6  # with more known columns than this, each enters only linearly
MOST_GROWTH = 6.0  # of a logarithm over its mean
LONG_CYCLES = 5  # the half-life of the curve with the long season, in those seasons
FREE = 1e3  # a feature as large as this is next to unpenalised


class Curve(NamedTuple):
    paths: Array  # (cases, steps)
    lagged: Array  # (cases, steps) the residual at the same phase of the last season
    latest: Array  # (cases, 2) the residual at the origin, and its mean over the last season


class _Kind(NamedTuple):
    half_life: float  # in seasons
    knee: float  # labels are squashed beyond so many mean deviations from their mean
    penalty: float  # in rows
    trending: bool
    logged: bool
    long_waves: bool = False  # those of the longest season too


LOCAL = _Kind(half_life=7, knee=2, penalty=8, trending=False, logged=False)
LASTING = _Kind(half_life=60, knee=20, penalty=0.3, trending=True, logged=False)


def fit_curves(history: History, cases: Cases) -> list[Curve]:
    pool = history.pool
    kinds = [LOCAL] if history.known or pool.is_dense else []
    if not history.events:
        kinds += [LASTING, LASTING._replace(logged=True)]
    elif history.known:
        kinds.append(LASTING._replace(trending=False))
    if len(pool.seasons) > 1 and not history.events:
        half_life = LONG_CYCLES * pool.seasons[-1] / pool.span
        kinds.append(LASTING._replace(half_life=half_life, trending=False, long_waves=True))
    return [_fit(history, cases, kind) for kind in kinds]


def _waves(pool: Pool, period: int) -> list[Array]:
    angles, phases = 2 * np.pi * np.arange(period) / period, pool.ticks % period
    orders = range(1, min(period // 2, MOST_WAVES) + 1)
    return [wave(k * angles)[phases] for k in orders for wave in (np.sin, np.cos)]


def _dictionary(history: History, kind: _Kind) -> Singles:
    pool, half_life = history.pool, kind.half_life * history.pool.span
    waves = _waves(pool, pool.season)
    columns = [np.full(len(pool.ticks), FREE), *waves]
    if kind.trending:
        columns.append((np.arange(len(pool.ticks)) - pool.firsts) / pool.span)
    if pool.is_dense:
        day = pool.day_of_week
        columns += [(day == k) * x for k in range(7) for x in (1.0, waves[0] / 2, waves[1] / 2)]
    hinge = (kind.penalty / LOCAL.penalty) ** 0.2  # curvature is doubted more than a line
    if kind.long_waves:
        columns += [0.3 * wave for wave in _waves(pool, pool.seasons[-1])]
    for column in history.known:
        z = history.scores(column, 8 * half_life)
        line = 3 * _on_fixed_scale(history, column) if kind.trending else 2 * z
        columns += [line, hinge * history.faded(z, 2)]
        if len(history.known) <= MOST_CURVED:
            columns += [np.maximum(np.sign(knot) * (z - knot), 0) * hinge for knot in KNOTS]
            columns += [hinge * history.faded(z, 12), *(z * wave / 2 * hinge for wave in waves[:4])]
    return np.array(columns, np.float32).T.copy()


def _first_value(history: History, values: Array) -> Array:
    """At each row, its series' first value, if there has been one."""
    present = np.isfinite(values)
    earliest = present & (count_so_far(present, history.pool.firsts) == 1)
    return history.faded(np.where(earliest, values, np.nan), 0)


def _on_fixed_scale(history: History, column: Array) -> Array:
    """Less its first value, over its first change. Unlike a score's, this scale never moves."""
    moves = column - _first_value(history, column)
    scale = _first_value(history, np.where(moves == 0, np.nan, np.abs(moves)))
    return np.clip(zero_filled(moves / scale), -1e6, 1e6)


def _fit(history: History, cases: Cases, kind: _Kind) -> Curve:
    pool, X, half_life = (
        history.pool,
        _dictionary(history, kind),
        kind.half_life * history.pool.span,
    )
    y = np.log(pool.labels) if kind.logged else pool.labels
    mean = history.faded(y, half_life)
    if pool.is_dense and not history.events:  # elsewhere a rare large effect is worth its noise
        size = history.faded(np.abs(y - mean), 3 * half_life) + 1e-100
        y = mean + size * squashed((y - mean) / size, kind.knee)
    offsets = _first_value(history, y)  # a large level must not feel the penalty

    rows, refits = np.arange(len(y)), np.zeros(len(y), bool)
    refits[cases.rows[cases.labelled]] = True
    schedule = Schedule(rows, rows + 1, rows, pool.firsts, pool.ticks, refits)
    growth = 0.02 if pool.crowd <= 4 else 0.1  # refits are most of the cost of a crowd
    ridge = Ridge(penalty=kind.penalty, half_life=half_life, bend=np.inf, growth=growth)
    weights = np.zeros((len(cases.rows), X.shape[1]))
    running_ridge(X[:, None], (y - offsets)[:, None], schedule, ridge, cases.rows, weights)

    at = curve_rows(history, cases)
    fitted = np.empty(at.shape)
    _evaluate(X, at, weights, fitted)
    fitted += cases.now(offsets)
    if kind.logged:
        y, fitted = np.exp(y), np.exp(np.minimum(fitted, cases.now(mean) + MOST_GROWTH))
        fitted[count_so_far(pool.labels <= 0, pool.firsts)[cases.rows] > 0] = np.nan
    return curve_of(history, cases, y, fitted)


def _lags(season: int, steps: Indices) -> Indices:
    """Those in the steps' phases, and at most 24 more that span the season."""
    return np.union1d(np.arange(0, season, -(-season // 24)), -steps % season)


def curve_rows(history: History, cases: Cases) -> Indices:
    """(cases, lags + steps) rows of the last season, latest first, and then the path's."""
    distances = np.append(-_lags(history.pool.season, cases.steps), cases.steps)
    rows: Indices = np.maximum(cases.rows[:, None] + distances, cases.firsts[:, None])
    return rows


def curve_of(history: History, cases: Cases, y: Array, fitted: Array) -> Curve:
    """From each case's fit to ``y`` at its `curve_rows`."""
    season = history.pool.season
    lags = _lags(season, cases.steps)
    residuals = zero_filled(cases.back(y, lags) - fitted[:, : len(lags)])
    latest = np.column_stack([residuals[:, 0], residuals.mean(axis=1)])
    return Curve(
        fitted[:, len(lags) :], residuals[:, lags.searchsorted(-cases.steps % season)], latest
    )


@kernel
def _evaluate(X: Singles, rows: Indices, weights: Array, values: Array) -> None:
    for case in range(len(rows)):
        for k in range(rows.shape[1]):
            value = 0.0
            for j in range(X.shape[1]):
                value += X[rows[case, k], j] * weights[case, j]
            values[case, k] = value
