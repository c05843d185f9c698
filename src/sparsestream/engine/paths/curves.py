"""Each series as a curved function of what is known in advance: its columns and the calendar.

The dictionary has hinges of each column, its faded means, its products with the season's first
waves, and the season's waves on each day of the week. A ridge regression on it runs along the rows
with a short memory and with a long one. What it leaves unexplained is passed on too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import kernel
from sparsestream.engine.paths.cases import Cases, Schedule
from sparsestream.engine.paths.history import History, squashed, zero_filled
from sparsestream.engine.paths.running import Ridge, Singles, running_ridge

KNOTS = (-1.2, -0.5, 0.1, 0.7, 1.4)  # in deviations from a column's mean
MOST_WAVES = 8
MOST_CURVED = 6  # with more known columns than this, each enters only linearly
FREE = 1e3  # a feature as large as this is next to unpenalised


class Curve(NamedTuple):
    paths: Array  # (cases, steps)
    lagged: Array  # (cases, steps) the residual at the same phase of the last season
    latest: Array  # (cases, 2) the residual at the origin, and its mean over the last season


def fit_curves(history: History, cases: Cases) -> list[Curve]:
    if not history.known and not history.pool.is_dense:
        return []
    span = history.pool.span
    return [
        _fit(history, cases, 7.0 * span, 2.0),
        _fit(history, cases, 60.0 * span, 6.0),
    ]


def _dictionary(history: History, half_life: float) -> Singles:
    pool = history.pool
    angles = 2 * np.pi * np.arange(pool.season) / pool.season
    orders = range(1, min(pool.season // 2, MOST_WAVES) + 1)
    waves = [
        wave(k * angles)[pool.ticks % pool.season] for k in orders for wave in (np.sin, np.cos)
    ]
    columns = [np.full(len(pool.ticks), FREE), *waves]
    if pool.is_dense:
        day = pool.ticks % pool.seasons[-1] * 7 // pool.seasons[-1]
        columns += [(day == k) * x for k in range(7) for x in (1.0, waves[0] / 2, waves[1] / 2)]
    for column in history.known:
        z = history.scores(column, 8 * half_life)
        columns += [2 * z, history.faded(z, 2)]
        if len(history.known) <= MOST_CURVED:
            columns += [np.maximum(np.sign(knot) * (z - knot), 0) for knot in KNOTS]
            columns += [history.faded(z, 12), *(z * wave / 2 for wave in waves[:4])]
    return np.array(columns, np.float32).T.copy()


def _fit(history: History, cases: Cases, half_life: float, knee: float) -> Curve:
    pool, X = history.pool, _dictionary(history, half_life)
    mean = history.faded(history.values, half_life)
    size = history.faded(np.abs(history.values - mean), 3 * half_life) + 1e-100
    y = pool.labels if history.events else mean + size * squashed((pool.labels - mean) / size, knee)
    start = history.faded(pool.labels, np.inf)  # a large level must not feel the penalty
    y = y - (offsets := zero_filled(start[pool.firsts]))

    rows, refits = np.arange(len(y)), np.zeros(len(y), bool)
    refits[cases.rows[cases.labelled]] = True
    schedule = Schedule(rows, rows + 1, rows, pool.firsts, pool.ticks, refits)
    ridge = Ridge(penalty=8.0, half_life=half_life, bend=np.inf, growth=0.02)
    weights = np.zeros((len(cases.rows), X.shape[1]))
    running_ridge(X[:, None], y[:, None], schedule, ridge, cases.rows, weights)

    def fitted(distances: Indices) -> Array:
        at = np.maximum(cases.rows[:, None] + distances, cases.firsts[:, None])
        values = np.empty(at.shape)
        _evaluate(X, at, weights, values)
        return values

    lags = np.arange(pool.season)
    residuals = zero_filled(cases.back(y, lags) - fitted(-lags))
    latest = np.column_stack([residuals[:, 0], residuals.mean(axis=1)])
    paths = fitted(cases.steps) + offsets[cases.rows, None]
    return Curve(paths, residuals[:, -cases.steps % pool.season], latest)


@kernel
def _evaluate(X: Singles, rows: Indices, weights: Array, values: Array) -> None:
    for case in range(len(rows)):
        for k in range(rows.shape[1]):
            value = 0.0
            for j in range(X.shape[1]):
                value += X[rows[case, k], j] * weights[case, j]
            values[case, k] = value
