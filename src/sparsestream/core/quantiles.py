"""Quantiles of a label around any forecast, calibrated online on the forecaster's own errors.

An error is divided by a scale: the recent size of the errors, times a factor that the forecaster
may give for the row. A few quantiles of these scaled errors, the *knots*, are tracked. A knot rises
after a label above it and falls after one below (Angelopoulos, Candes and Tibshirani, "Conformal
PID control for time series prediction", 2023), so the share of labels below it tends to its level.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri, stdtrit

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.fields import Fields, fields, zeros
from sparsestream.core.kernel import inlined
from sparsestream.core.operators import clip, dot
from sparsestream.core.parameters import check_number
from sparsestream.core.steps import Block, block_kernel
from sparsestream.errors import InputError

_TAIL = np.array([0.0005, 0.005, 0.025, 0.1, 0.25])
LEVELS = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])  # of the knots
_FIRST_KNOTS = stdtrit(7, LEVELS) / 0.9  # Student's t, over its mean absolute value
_STEPS = 0.25 / np.sqrt(LEVELS * (1 - LEVELS))
_SETTLED_ROWS = 1000  # the steps shrink until here, and then stay able to follow a change
_RATES = np.array([0.2, 0.03, 0.003])  # of the averages of the errors' size
_BLEND_RATE, _LEAST_SHARE = 0.05, 0.02  # how fast the averages' shares move, and their floor
_LARGEST_RATIO = 10.0  # of a lone error to the usual ones, and of one average to the next
_FEWEST_ERRORS = 3

# The places in a record. The factor is NaN if the forecast was made before any label was learnt.
FORECAST, FLOOR, FACTOR, _SCALE, _KNOTS = range(5)
RECORD_SIZE = _KNOTS + len(LEVELS)

Calibration = Fields  # one `Errors`


@dataclass
class Errors:
    """What is known of a forecaster's errors."""

    labels: int = 0
    count: int = 0  # of the errors, which are fewer where labels come late
    floor: float = 0.0  # of every quantile: 0 until a label is negative, and then -inf
    last: float = 0.0  # the size of the last error that was not 0
    sizes: Array = zeros(len(_RATES))  # mean absolute errors
    shares: Array = field(default_factory=lambda: np.array([0.2, 0.4, 0.4]))  # of each size
    knots: Array = field(default_factory=_FIRST_KNOTS.copy)


def init() -> Calibration:
    return fields(Errors())


@inlined
def usual_size(errors: Errors) -> float:
    """The mean absolute error over some dozens of rows."""
    return float(errors.sizes[1])


@inlined
def recent_size(errors: Errors) -> float:
    """The absolute error to expect next."""
    return dot(errors.shares, errors.sizes)


@inlined
def announce(errors: Errors, forecast: float, factor: float, record: Array) -> None:
    """Write the record of a forecast whose error should be ``factor`` times the usual one."""
    scale = factor * recent_size(errors) * (1.0 + 2.0 / (errors.count + 1))
    record[FORECAST], record[FLOOR] = forecast, errors.floor
    record[FACTOR] = factor if errors.labels else math.nan
    record[_SCALE] = scale if errors.count >= _FEWEST_ERRORS else math.nan
    for k in range(LEVELS.size):
        record[_KNOTS + k] = errors.knots[k]


@inlined
def score(errors: Errors, y: float, record: Array) -> None:
    """Learn from the label of the forecast that left this record."""
    errors.labels += 1
    if y < 0.0:
        errors.floor = -math.inf
    if math.isnan(record[FACTOR]):
        return
    errors.count += 1
    error = y - record[FORECAST]
    if error != 0.0 and record[_SCALE] >= 0.0:
        _move_knots(errors, error / record[_SCALE])
    _follow_size(errors, abs(error) / record[FACTOR])


@inlined
def _move_knots(errors: Errors, scaled: float) -> None:
    # Late labels meet the present knots too: steps against the announced ones would overshoot.
    knots, pace = errors.knots, 1.0 / math.sqrt(min(errors.count, _SETTLED_ROWS) + 20.0)
    for k in range(LEVELS.size):
        step = pace * _STEPS[k] * (LEVELS[k] - (scaled <= knots[k]))
        knots[k] += step * (1.0 + 0.5 * abs(knots[k]))


@inlined
def _follow_size(errors: Errors, size: float) -> None:
    sizes, shares, expected = errors.sizes, errors.shares, recent_size(errors)
    # A far larger error counts in full only if the one before was like it.
    counted = min(size, _LARGEST_RATIO * max(expected, errors.last)) if errors.last else size
    errors.last = size if size else errors.last
    if expected > 1e-290:  # the averages that would have foreseen this size gain in share
        surprise, total = _BLEND_RATE * (min(size / expected, 4.0) - 1.0), 0.0
        for k in range(sizes.size):
            gain = 1.0 + surprise * (min(sizes[k] / expected, 4.0) - 1.0)
            shares[k] = max(shares[k] * gain, _LEAST_SHARE)
            total += shares[k]
        for k in range(sizes.size):
            shares[k] /= total
    first_rows = 2.0 / (errors.count + 1)  # later errors count more: the learner is still improving
    for k in range(sizes.size):
        sizes[k] += max(_RATES[k], first_rows) * (counted - sizes[k])
        if k:
            sizes[k] = clip(sizes[k], sizes[k - 1] / _LARGEST_RATIO, sizes[k - 1] * _LARGEST_RATIO)


def check_level(level: float) -> None:
    check_number("level", level, at_least=0.01, at_most=0.9999)


def read_levels(levels: object) -> Array:
    """A user's quantile levels: one number or a list, each strictly between 0 and 1."""
    try:
        result = np.atleast_1d(np.asarray(levels, dtype=float))
    except (TypeError, ValueError):
        result = np.array([math.nan])
    if result.ndim != 1 or not np.all((result > 0) & (result < 1)):
        raise InputError(f"Quantile levels must be numbers between 0 and 1, not {levels!r}.")
    return result


def at_levels(records: Array, levels: Array) -> Array:
    """The (n, levels) quantiles, from one record per row. They are NaN before the third error."""
    # Between and beyond the knots, quantiles are linear in those of a normal distribution.
    places, wanted = ndtri(LEVELS), ndtri(levels)
    left = np.clip(np.searchsorted(places, wanted) - 1, 0, len(places) - 2)
    part = (wanted - places[left]) / (places[left + 1] - places[left])
    knots = np.sort(records[:, _KNOTS:RECORD_SIZE], axis=1)
    scaled = knots[:, left] + part * (knots[:, left + 1] - knots[:, left])
    result: Array = records[:, [FORECAST]] + records[:, [_SCALE]] * scaled
    return np.maximum(result, records[:, [FLOOR]], out=result)


def bounds(records: Array, level: float) -> Array:
    """The (n, 2) ends of the interval that leaves out the same share on either side."""
    check_level(level)
    return at_levels(records, np.array([1 - level, 1 + level]) / 2)


@inlined
def _forecast(state: Calibration, x: Array, record: Array) -> float:
    announce(state[0], x[0], 1.0, record)
    return float(x[0])


@inlined
def _learn(state: Calibration, x: Array, y: float, weight: float, record: Array) -> bool:
    score(state[0], y, record)
    return False


_run_block = block_kernel(_forecast, _learn)


def calibrate(
    state: Calibration, forecasts: Array, y: Array, steps: Indices, records: Array
) -> None:
    """Follow any learner through its steps, writing one record per row for `at_levels`.

    Each step that learns must have a label.
    """
    _run_block(state, Block(forecasts.reshape(-1, 1), y, y, steps, records, np.empty(len(y))), 0)
