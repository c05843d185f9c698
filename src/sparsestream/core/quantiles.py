"""Prediction intervals by online conformal calibration of a forecaster's own errors.

A half-width is the recent size of the errors times a factor for each level. The factor's logarithm
rises after a miss and falls after a cover (quantile tracking: Angelopoulos, Candes and Tibshirani,
"Conformal PID control for time series prediction", 2023), so misses tend to the asked rate on any
sequence, while the size of the errors follows changes in volatility.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined
from sparsestream.core.parameters import check_number
from sparsestream.core.steps import Block, block_kernel

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
_NORMAL_FACTORS = ndtri((1 + LEVELS) / 2) * math.sqrt(math.pi / 2)  # over the mean absolute error
_STEPS = 0.3 / np.sqrt(LEVELS * (1 - LEVELS))
_FAST_RATE, _SLOW_RATE = 0.15, 0.02
_SETTLED_ROWS = 400  # the steps shrink until here, and then stay able to follow a change
_LARGEST_JUMP = 20.0  # one wild error counts for no more than this many usual ones
_FEWEST_ERRORS = 3
RECORD_SIZE = 1 + len(LEVELS)  # the forecast, and each level's half-width


class Calibration(NamedTuple):
    seen: Indices  # (1,) how many errors
    sizes: Array  # (2,) a fast and a slow average of the absolute errors
    factors: Array  # one per level


def init() -> Calibration:
    return Calibration(np.zeros(1, np.int64), np.zeros(2), _NORMAL_FACTORS.copy())


@inlined
def announce(state: Calibration, forecast: float, record: Array) -> float:
    """Write the forecast and its half-widths to the record; they are NaN at the very start."""
    count = state.seen[0]
    size = 0.5 * (state.sizes[0] + state.sizes[1]) * (1.0 + 2.0 / (count + 1))
    record[0] = forecast
    for k in range(LEVELS.size):
        record[1 + k] = size * state.factors[k] if count >= _FEWEST_ERRORS else math.nan
    return forecast


@inlined
def score(state: Calibration, y: float, record: Array) -> None:
    """Learn from the intervals that were announced for this label."""
    count, sizes, factors = state
    error = abs(y - record[0])
    count[0] += 1
    if record[1] > 0.0:
        pace = 1.0 / math.sqrt(min(count[0], _SETTLED_ROWS) + 10.0)
        for k in range(LEVELS.size):
            half_step = 0.5 * pace * _STEPS[k] * ((error > record[1 + k]) - (1.0 - LEVELS[k]))
            factors[k] *= (1.0 + half_step) / (1.0 - half_step)
        error = min(error, _LARGEST_JUMP * max(sizes[0], sizes[1]))
    first_rows = 2.0 / (count[0] + 1)  # later errors count more: the learner is still improving
    sizes[0] += max(_FAST_RATE, first_rows) * (error - sizes[0])
    sizes[1] += max(_SLOW_RATE, first_rows) * (error - sizes[1])


def check_level(level: float) -> None:
    check_number("level", level, at_least=0.01, at_most=0.9999)


def bounds(records: Array, level: float) -> Array:
    """The (n, 2) lower and upper ends at ``level``, from one record per row."""
    check_level(level)
    # Between and beyond the tracked levels, widths keep a normal distribution's proportions.
    place = np.interp(ndtri((1 + level) / 2), ndtri((1 + LEVELS) / 2), np.arange(len(LEVELS)))
    shares = np.maximum(0.0, 1.0 - np.abs(np.arange(len(LEVELS)) - place))
    stretch = ndtri((1 + level) / 2) / (shares @ ndtri((1 + LEVELS) / 2))
    half_width = stretch * (np.sort(records[:, 1:RECORD_SIZE], axis=1) * shares).sum(axis=1)
    return np.column_stack([records[:, 0] - half_width, records[:, 0] + half_width])


@inlined
def _forecast(state: Calibration, x: Array, record: Array) -> float:
    return announce(state, x[0], record)


@inlined
def _learn(state: Calibration, x: Array, y: float, weight: float, record: Array) -> bool:
    score(state, y, record)
    return False


_run_block = block_kernel(_forecast, _learn)


def calibrate(
    state: Calibration, forecasts: Array, y: Array, steps: Indices, records: Array
) -> None:
    """Follow any learner through its steps, writing one record per row for `bounds`.

    Each step that learns must have a label.
    """
    _run_block(state, Block(forecasts.reshape(-1, 1), y, y, steps, records, np.empty(len(y))), 0)


def at_levels(records: Array, levels: Array) -> Array:
    """The (n, levels) quantiles, from one record per row."""
    ends = [bounds(records, max(abs(2 * level - 1), 0.01))[:, int(level > 0.5)] for level in levels]
    return np.column_stack(ends)
