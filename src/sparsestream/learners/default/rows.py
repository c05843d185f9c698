"""What the default learner does at every row: a few dot products, a mix, and a correction."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices, padded
from sparsestream.core.kernel import inlined
from sparsestream.core.operators import clip, dot
from sparsestream.core.steps import block_kernel
from sparsestream.learners.default import cells, correction, mixing, screen
from sparsestream.learners.default.roles import CANDIDATES

RECENT_ROWS = 256
LABEL, WEIGHT, TRUST, PRECISION = range(4)  # the notes kept with a recent row
_DOUBTED = 0.1  # a label with less trust widens the labels' range only in part

# A record starts with the interval's part.
_INFORMED = quantiles.RECORD_SIZE  # a forecast made before any label says nothing of the noise
_FORECASTS = _INFORMED + 1
_CORRECTION = _FORECASTS + CANDIDATES
RECORD_SIZE = _CORRECTION + correction.RECORD_SIZE


class Candidates(NamedTuple):
    coefs: Array  # (CANDIDATES, m)
    intercepts: Array  # at the origin
    level_rates: Array  # how fast each intercept follows its candidate's errors
    mix: mixing.Mix


class RowState(NamedTuple):
    screen: screen.Screen
    cells: cells.Cells
    candidates: Candidates
    corrections: correction.Corrections
    noise: mixing.Noise  # of the plain mixture
    alarm: mixing.Alarm
    calibration: quantiles.Calibration
    labels: Array  # (3,) the lowest and highest believed, and the mean row weight
    clock: Indices  # (2,) the rows learnt, and the count at which to pause
    recent: Array  # (RECENT_ROWS, m) row t, cleaned, is at t % RECENT_ROWS
    notes: Array  # (4, RECENT_ROWS)
    scratch: Array  # (2, m)


def init(working_set: screen.Screen) -> RowState:
    m, only_mean = len(working_set.columns), np.eye(CANDIDATES)[0]
    mix = mixing.Mix(only_mean.copy(), only_mean.copy())
    return RowState(
        working_set,
        cells.init(np.zeros(m, bool)),
        Candidates(np.zeros((CANDIDATES, m)), np.zeros(CANDIDATES), np.zeros(CANDIDATES), mix),
        correction.init(),
        mixing.new_noise(),
        mixing.Alarm(np.array([0.0, math.inf, 0.0]), np.zeros(1, np.int64)),
        quantiles.init(),
        np.array([math.inf, -math.inf, 0.0]),
        np.array([0, 1]),
        np.zeros((RECENT_ROWS, m)),
        np.zeros((4, RECENT_ROWS)),
        np.zeros((2, m)),
    )


def select(state: RowState, kept: Indices, new: Indices, zero_past: Flags) -> RowState:
    """The state for a working set of the places ``kept``, and then the features ``new``."""
    old, columns = state.screen, np.concatenate([state.screen.columns[kept], new])
    recent = np.empty((RECENT_ROWS, len(columns)))
    recent[:, : len(kept)] = state.recent[:, kept]
    recent[:, len(kept) :] = np.where(zero_past, 0.0, np.nan)
    coefs = padded(state.candidates.coefs[:, kept], len(new))
    correction.select(state.corrections, kept)
    return state._replace(
        screen=screen.init(columns, len(old.places), old, bool(old.sums.size)),
        cells=cells.select(state.cells, kept, zero_past),
        candidates=state.candidates._replace(coefs=coefs),
        recent=recent,
        scratch=np.zeros((2, len(columns))),
    )


def recent_rows(state: RowState, first: int) -> tuple[Array, Array]:
    """The kept rows from number ``first`` on, and their notes."""
    n_rows = int(state.clock[0])
    first = max(first, n_rows - RECENT_ROWS)
    start = first % RECENT_ROWS
    if (stop := start + n_rows - first) <= RECENT_ROWS:
        return state.recent[start:stop], state.notes[:, start:stop]
    places = np.arange(first, n_rows) % RECENT_ROWS
    return state.recent[places], state.notes.take(places, axis=1)


@inlined
def forecast(state: RowState, x: Any, record: Array) -> float:
    coefs, intercepts, _, mix = state.candidates
    centred, forecasts = state.scratch[1], record[_FORECASTS:_CORRECTION]
    cells.centre(state.cells, screen.gather(state.screen, x, state.scratch[0]), centred)
    low, high = state.labels[0], state.labels[1]
    record[_INFORMED] = low <= high
    margin = state.cells.reach[0] * (high - low)
    low, high = (low - margin, high + margin) if low <= high else (0.0, 0.0)

    forecasts[0] = mean = clip(intercepts[0], low, high)
    shift = 0.0
    for c in range(1, CANDIDATES):
        if mix.prior[c]:
            forecasts[c] = clip(intercepts[c] + dot(centred, coefs[c]), low, high)
            shift += mix.weights[c] * (forecasts[c] - mean)
    plain = mean + shift
    for c in range(CANDIDATES):
        forecasts[c] = forecasts[c] if mix.prior[c] else plain
    size, own = math.sqrt(mixing.scale(state.noise)), record[_CORRECTION:]
    final = correction.forecast(state.corrections, plain, forecasts, centred, size, own)
    return quantiles.announce(state.calibration, clip(final, low, high), record)


@inlined
def _keep_cells(state: RowState, x: Any, place: int, error: float, per_size: float) -> None:
    """Clean the row into its place among the recent ones, and centre it into the scratch."""
    kept, centred, (coefs, _, _, mix) = state.recent[place], state.scratch[1], state.candidates
    row = screen.gather(state.screen, x, state.scratch[0])
    cells.accept(state.cells, row, coefs, mix.weights, error, per_size, kept)
    for j in range(kept.size):
        centred[j] = 0.0 if math.isnan(kept[j]) else kept[j] - state.cells.origin[j]


@inlined
def _follow_levels(candidates: Candidates, centred: Array, y: float, weight: float) -> None:
    coefs, intercepts, rates, _ = candidates
    for c in range(CANDIDATES):
        if rates[c]:
            intercepts[c] += rates[c] * weight * (y - intercepts[c] - dot(centred, coefs[c]))


@inlined
def learn(state: RowState, x: Any, y: float, weight: float, record: Array) -> bool:
    labels, noise, notes, row = state.labels, state.noise, state.notes, state.clock[0]
    state.clock[0] += 1
    labels[2] += (weight - labels[2]) / (row + 1)
    relative, plain = weight / labels[2], record[_CORRECTION + correction.PLAIN]
    error = y - plain
    square, final_square = relative * error**2, relative * (y - record[0]) ** 2
    sign, repeats = np.sign(y - record[0]), y == notes[LABEL, (row - 1) % RECENT_ROWS]
    trust = mixing.robust_weight(noise, square)
    is_early = mixing.is_new(noise)  # the first errors must set the scale that judges them
    if record[_INFORMED] and is_early:
        mixing.observe(noise, square, sign, repeats)
        mixing.observe(state.corrections.noise, final_square, sign, repeats)
    variance, centred = mixing.scale(noise), state.scratch[1]
    precision = 1.0 / variance if variance > 1e-290 else 0.0

    place = row % RECENT_ROWS
    _keep_cells(state, x, place, error, math.sqrt(precision))
    screen.watch(state.screen, x, error, weight * trust)
    notes[LABEL, place], notes[WEIGHT, place] = y, weight
    notes[TRUST, place] = trust * mixing.calm_weight(noise) if precision else trust
    notes[PRECISION, place] = relative * precision
    believed = y if trust > _DOUBTED else plain + trust / _DOUBTED * error
    labels[0], labels[1] = min(labels[0], believed), max(labels[1], believed)

    _follow_levels(state.candidates, centred, y, trust * min(relative, 1.0))
    if precision:
        mixing.reweigh(state.candidates.mix, record[_FORECASTS:], y, relative * precision, row)
        own = record[_CORRECTION:]
        correction.learn(state.corrections, y, centred, variance, relative, row, own)
    if record[_INFORMED] and not is_early:
        mixing.observe(noise, square, sign, repeats)
        mixing.observe(state.corrections.noise, final_square, sign, repeats)
    quantiles.score(state.calibration, y, record)
    return mixing.rings(state.alarm, square, noise, row) or bool(state.clock[0] == state.clock[1])


run = block_kernel(forecast, learn)
