"""Means and regressions that run along a schedule, so that each case sees only its past."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import add_scaled, clip, dot, fill, set_scaled
from sparsestream.engine.paths.cases import Schedule

Singles = NDArray[np.float32]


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
    row: Array
    weights: Array


def as_features(columns: list[Array], unit: Array, knee: float) -> Singles:
    """(cases, width, d) the columns in units, squashed above the knee; 0 where one is missing."""
    stacked, scale = np.empty((len(columns), *unit.shape), np.float32), 1 / (knee * unit)
    for out, column in zip(stacked, columns, strict=True):
        np.multiply(column, scale, out=out)
        np.arcsinh(out, out=out)
        out[~np.isfinite(out)] = 0
    return np.multiply(np.moveaxis(stacked, 0, -1), knee, order="C")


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
    work = _Work(np.zeros((d + 1, d + 1)), np.zeros((d + 1, d + 1)), np.zeros(d + 1), np.zeros(d))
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
    gram, _, row, weights = work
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
            for cell in schedule.cells[done : schedule.ready[i]]:
                origin, column = cell // width, cell % width
                row[d] = targets[origin, column]
                if not math.isnan(row[d]):
                    for j in range(d):
                        row[j] = features[origin, column, j]
                    error = abs(row[d] - dot(weights, row))
                    weight = ridge.bend / error if error > ridge.bend else 1.0
                    for j in range(d + 1):
                        add_scaled(gram[j, : min((j | 7) + 1, d + 1)], weight * row[j], row)
            tick, done, held = schedule.ticks[case], schedule.ready[i], decay * held + waiting
            _solve(work, ridge.penalty)
        for column in range(width):
            for j in range(d):
                row[j] = features[case, column, j]
            forecasts[case, column] = dot(weights, row)
        if slots[case] >= 0:
            set_scaled(kept[slots[case]], 1.0, weights)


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
