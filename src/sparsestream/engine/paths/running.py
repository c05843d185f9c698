"""Means and regressions that run along a schedule, so that each case sees only its past."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel, vectorised
from sparsestream.core.operators import add_scaled, clip, dot, fill, set_scaled
from sparsestream.engine.paths.cases import Schedule

Singles = NDArray[np.float32]
BLOCK = 4  # cells that share one pass over the Gram matrix


def faded_mean(values: Array, starts: Indices, half_life: float, period: int = 1) -> Array:
    """At each row, the mean of its series' values so far in the same phase of ``period``.

    Missing values are passed over, and the half-life counts the others.
    """
    means, weights = np.empty(len(values)), np.empty(len(values))
    decay = 0.5 ** (1 / half_life) if half_life else 0.0
    _fade(np.ascontiguousarray(values, float), starts, decay, period, means, weights)
    return means


@kernel
def _fade(
    values: Array, starts: Indices, decay: float, period: int, means: Array, weights: Array
) -> None:
    for series in range(starts.size - 1):
        for row in range(starts[series], starts[series + 1]):
            mean, weight = math.nan, 0.0
            if row - period >= starts[series]:
                mean, weight = means[row - period], weights[row - period]
            if not math.isnan(values[row]):
                weight = decay * weight + 1.0
                mean = values[row] if weight == 1.0 else mean + (values[row] - mean) / weight
            means[row], weights[row] = mean, weight


def settled_sums(values: Array, schedule: Schedule, half_life: float) -> tuple[Array, Array]:
    """For each case, the faded sums of (cases, width, k) values over settled cells, and of 1.

    A cell whose first value is missing is passed over. The half-life is in rows.
    """
    count, _, k = values.shape
    sums = np.zeros((count, k + 1))
    _sum_settled(np.ascontiguousarray(values), schedule, 1 / half_life, np.zeros(k + 1), sums)
    return sums[:, :k], sums[:, k:]


@kernel
def _sum_settled(values: Array, schedule: Schedule, rate: float, now: Array, sums: Array) -> None:
    _, width, k = values.shape
    done, group, tick = 0, -1, 0
    for i in range(schedule.cases.size):
        case = schedule.cases[i]
        if schedule.groups[case] != group:
            group, tick, done = schedule.groups[case], schedule.ticks[case], schedule.ready[i]
            fill(now, 0.0)
        if schedule.labelled[case] and done < schedule.ready[i]:
            set_scaled(now, 0.5 ** (rate * max(schedule.ticks[case] - tick, 0)), now)
            for cell in schedule.cells[done : schedule.ready[i]]:
                value = values[cell // width, cell % width]
                if not math.isnan(value[0]):
                    for j in range(k):
                        now[j] += value[j]
                    now[k] += 1.0
            tick, done = schedule.ticks[case], schedule.ready[i]
        set_scaled(sums[case], 1.0, now)


class Ridge(NamedTuple):
    penalty: float  # on each squared weight, in cells
    half_life: float  # in rows
    bend: float  # errors beyond this count by their size, not by their square
    growth: float  # the weights are refitted when the cells have grown by this share


class _Work(NamedTuple):
    gram: Array  # (d + 1, d + 1) lower triangle; the last row is for the target
    factor: Array
    rows: Array  # (BLOCK, d + 1) cells on their way into the Gram matrix
    weights: Array


def as_features(columns: Iterable[Array], unit: Array, knee: float) -> Singles:
    """(cases, width, d) the columns in units, squashed above the knee; 0 where one is missing."""
    scale = 1 / (knee * unit)

    def squashed(column: Array) -> Singles:
        values: Singles = np.arcsinh((column * scale).astype(np.float32))
        values[~np.isfinite(values)] = 0
        return values

    stacked = np.array([squashed(column) for column in columns])
    features: Singles = np.multiply(np.moveaxis(stacked, 0, -1), knee, order="C")
    return features


def running_ridge(
    features: Singles,
    targets: Array,
    schedule: Schedule,
    ridge: Ridge,
    watched: Indices | None = None,
    weights: Array | None = None,
) -> Array:
    """Forecast (cases, width) targets from (cases, width, d) features, learning as labels come.

    The weights that the ``watched`` cases were forecast with are written into ``weights``.
    """
    d, slots = features.shape[-1], np.full(len(targets), -1)
    if watched is not None:
        slots[watched] = np.arange(len(watched))
    kept = np.zeros((0, d)) if weights is None else weights
    work = _Work(
        np.zeros((d + 1, d + 1)), np.zeros((d + 1, d + 1)), np.zeros((BLOCK, d + 1)), np.zeros(d)
    )
    ridge, forecasts = Ridge(*map(float, ridge)), np.zeros(targets.shape)
    _run_ridge(
        features, np.ascontiguousarray(targets), schedule, ridge, work, forecasts, slots, kept
    )
    return forecasts


@kernel
def _run_ridge(
    features: Singles,
    targets: Array,
    schedule: Schedule,
    ridge: Ridge,
    work: _Work,
    forecasts: Array,
    slots: Indices,
    kept: Array,
) -> None:
    _, width, d = features.shape
    gram, row, weights = work.gram, work.rows[0], work.weights
    done, group, tick, held = 0, -1, 0, 0.0
    for i in range(schedule.cases.size):
        case = schedule.cases[i]
        if schedule.groups[case] != group:
            group, tick, done = schedule.groups[case], schedule.ticks[case], schedule.ready[i]
            held = 0.0
            fill(weights, 0.0)
            for j in range(d + 1):
                fill(gram[j], 0.0)
        waiting = schedule.ready[i] - done
        if schedule.labelled[case] and waiting > ridge.growth * (held + ridge.penalty):
            decay = 0.5 ** (max(schedule.ticks[case] - tick, 0) / ridge.half_life)
            for j in range(d + 1):
                set_scaled(gram[j], decay, gram[j])
            _add_cells(
                features, targets, schedule.cells[done : schedule.ready[i]], ridge.bend, work
            )
            tick, done, held = schedule.ticks[case], schedule.ready[i], decay * held + waiting
            _solve(work, ridge.penalty)
        for column in range(width):
            for j in range(d):
                row[j] = features[case, column, j]
            forecasts[case, column] = dot(weights, row)
        if slots[case] >= 0:
            set_scaled(kept[slots[case]], 1.0, weights)


@inlined
def _add_cells(features: Singles, targets: Array, cells: Indices, bend: float, work: _Work) -> None:
    _, width, d = features.shape
    for first in range(0, cells.size, BLOCK):
        for k in range(BLOCK):
            row, cell = work.rows[k], cells[min(first + k, cells.size - 1)]
            source, target = (
                features[cell // width, cell % width],
                targets[cell // width, cell % width],
            )
            if first + k >= cells.size or math.isnan(target):
                fill(row, 0.0)
                continue
            for j in range(d):
                row[j] = source[j]
            row[d] = target
            error = abs(target - dot(work.weights, row))
            if error > bend:
                set_scaled(row, math.sqrt(bend / error), row)
        _add_products(work.gram, work.rows)


@vectorised
def _add_products(gram: Array, rows: Array) -> None:
    a, b, c, e = rows[0], rows[1], rows[2], rows[3]
    for j in range(a.size):
        line, p, q, r, s = gram[j], a[j], b[j], c[j], e[j]
        for k in range(min((j | 7) + 1, a.size)):  # whole vectors are quicker than a ragged end
            line[k] += p * a[k] + q * b[k] + r * c[k] + s * e[k]


@inlined
def _solve(work: _Work, penalty: float) -> None:
    """By Cholesky's method. The target's row of the factor is the forward substitution."""
    gram, factor, _, weights = work
    d = weights.size
    for j in range(d):
        pivot = gram[j, j] + penalty - dot(factor[j, :j], factor[j])
        factor[j, j] = 1.0 / math.sqrt(clip(pivot, penalty, math.inf))
        for i in range(j + 1, d + 1):
            factor[i, j] = (gram[i, j] - dot(factor[j, :j], factor[i])) * factor[j, j]
    set_scaled(weights, 1.0, factor[d])
    for j in range(d - 1, -1, -1):
        weights[j] *= factor[j, j]
        add_scaled(weights[:j], -weights[j], factor[j])
