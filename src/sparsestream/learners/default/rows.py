"""What the default learner does at every row: a few dot products, a mix, and a correction."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices, padded
from sparsestream.core.fields import Fields, fields, zeros
from sparsestream.core.kernel import inlined, vectorised
from sparsestream.core.operators import clip, dot, set_scaled
from sparsestream.core.steps import block_kernel
from sparsestream.learners.default import cells, correction, mixing, screen
from sparsestream.learners.default.correction import CANDIDATES
from sparsestream.learners.default.memory import Note
from sparsestream.learners.default.tuning import Tuning

LONG, SHORT, FRESH = slice(0, 3), slice(3, 5), slice(5, 7)  # each memory's candidates
_FIRST_SHORT, _FIRST_FRESH = SHORT.start, FRESH.start
_NAP = 11  # filters without weight learn from one row in so many: no usual season is a multiple

# A record starts with the quantiles' part.
_ABSURD, _MISSING, _LEARNT, _OFFSET, _FORECASTS = (quantiles.RECORD_SIZE + k for k in range(5))
_CORRECTION = _FORECASTS + CANDIDATES
RECORD_SIZE = _CORRECTION + correction.RECORD_SIZE


@dataclass
class Status:
    n_rows: int = 0  # learnt, not counting those held back
    pause: int = 1  # the count at which the loop pauses
    surprised: int = -1  # the count after the last extreme row that was believed
    gaps: int = 0  # cells that were not usable, since partners were last found
    offset: int = -1  # the place of the column that is added to every forecast
    low: float = math.inf  # the range of the labels believed
    high: float = -math.inf
    mean_weight: float = 0.0
    typical_weight: float = 0.0  # the weights' mean, weighted by themselves
    noise: float = 0.0  # the variance of a row of weight 1; 0 until it is known
    mean_error_size: float = 1.0  # the intercept of `RowState.error_slopes`
    level_root: float = 0.0  # the root of the rate at which the short memory's level moves
    level_trace: float = 0.0  # the derivative of that level by its rate
    last_sign: float = 0.0  # of the mix's error
    persistence: float = 0.0  # the mean product of one such sign with the next
    # By candidate. One whose prior is 0 is not in use.
    intercepts: Array = zeros(CANDIDATES)  # at the origin
    weights: Array = zeros(CANDIDATES)
    prior: Array = zeros(CANDIDATES)


class RowState(NamedTuple):
    tuning: Fields
    status: Fields
    alarm: Fields
    corrections: Fields
    calibration: quantiles.Calibration
    screen: screen.Screen
    cells: cells.Cells
    coefs: Array  # (CANDIDATES, m)
    error_slopes: Array  # (m,) predict the size of a row's error
    leverage: Array  # (m,) a row's leverage is the sum of these times its squared, centred cells
    recent: Array  # (r, m) row t, as it is to be learnt, is at t % r
    notes: Fields  # (r,)
    held: Array  # (2, m) the rows of a lone low label and of a lone high one
    held_notes: Fields  # (3,) theirs, with weight 0 where there is none, and the present row's
    scratch: Array  # (2, m)


def init(working_set: screen.Screen, tuning: Tuning) -> RowState:
    m, status = len(working_set.columns), Status(level_root=math.sqrt(tuning.level_rate))
    prior, kept = np.array([tuning.sparse_prior, 1.0, 1.0]), 32 if m <= 256 else 16
    status.weights[LONG] = status.prior[LONG] = prior / prior.sum()
    return RowState(
        fields(tuning),
        fields(status),
        fields(mixing.Alarm()),
        correction.init(tuning),
        quantiles.init(),
        working_set,
        cells.init(np.zeros(m, bool)),
        coefs=np.zeros((CANDIDATES, m)),
        error_slopes=np.zeros(m),
        leverage=np.zeros(m),
        recent=np.zeros((kept, m)),
        notes=fields(Note(), kept),
        held=np.zeros((2, m)),
        held_notes=fields(Note(), 3),
        scratch=np.zeros((2, m)),
    )


def select(state: RowState, kept: Indices, new: Indices, zero_past: Flags) -> RowState:
    """The state for a working set of the places ``kept``, and then the features ``new``."""
    old, columns = state.screen, np.concatenate([state.screen.columns[kept], new])
    recent, held = (padded(rows[:, kept], len(new)) for rows in (state.recent, state.held))
    recent[:, len(kept) :] = held[:, len(kept) :] = np.where(zero_past, 0.0, np.nan)
    correction.select(state.corrections, kept)
    return state._replace(
        screen=screen.init(columns, len(old.places), old, bool(old.sums.size)),
        cells=cells.select(state.cells, kept, zero_past),
        coefs=padded(state.coefs[:, kept], len(new)),
        error_slopes=padded(state.error_slopes[kept], len(new)),
        leverage=padded(state.leverage[kept], len(new)),
        recent=recent,
        held=held,
        scratch=np.zeros((2, len(columns))),
    )


def suspect_cells(records: Array) -> tuple[Indices, Indices]:
    """By record: a column that was absurd, and the missing one that matters most; -1 if none.

    The offset is never named, and is not counted in the columns' numbers.
    """
    return records[:, _ABSURD].astype(np.int64), records[:, _MISSING].astype(np.int64)


@inlined
def _next(state: RowState) -> int:
    """Where the next row goes among the recent ones, whose number is a power of two."""
    return int(state.status[0].n_rows & (len(state.recent) - 1))


@inlined
def _slope(state: RowState, j: int) -> float:
    """Of the plain mixture, in column j."""
    status = state.status[0]
    slope = 1.0 if j == status.offset else 0.0
    for c in range(CANDIDATES):
        slope += status.weights[c] * state.coefs[c, j]
    return slope


@inlined
def _doubt(state: RowState, x: Array, variance: float, record: Array) -> float:
    """Name the suspect cells in the record, and return the variance that stand-ins add."""
    tuning, n_rows = state.tuning[0], state.status[0].n_rows
    added, largest = 0.0, tuning.matters * variance
    offset, columns = state.status[0].offset, state.screen.columns
    for j in range(x.size):
        if j == offset or cells.is_usable(state.cells, j, x[j], tuning.cell_reach):
            continue
        feature = columns[j] - (offset >= 0 and columns[j] > columns[offset])
        unknown = _slope(state, j) ** 2 * state.cells.columns[j].variance
        if cells.is_absurd(state.cells, j, x[j], tuning.cell_reach, n_rows):
            record[_ABSURD], added = feature, added + variance + unknown
        elif math.isnan(x[j]):
            added += unknown
            if unknown > largest:
                record[_MISSING], largest = feature, unknown
    return added


@vectorised
def _spread(state: RowState, centred: Array) -> float:
    """The variance to expect of this row's error, over that of a usual row's."""
    size = leverage = 0.0
    for j in range(centred.size):
        size += centred[j] * state.error_slopes[j]
        leverage += centred[j] * centred[j] * state.leverage[j]
    size, most = 1.0 + size / state.status[0].mean_error_size, state.tuning[0].scale_range
    return float(clip(size, 1.0 / most, most * most) ** 2 + leverage)


@inlined
def forecast(state: RowState, row: Any, record: Array) -> float:
    status, tuning, errors = state.status[0], state.tuning[0], state.calibration[0]
    x, centred = screen.gather(state.screen, row, state.scratch[0]), state.scratch[1]
    last = state.recent[_next(state) - 1]
    has_gaps = cells.centre(state.cells, x, last, tuning.cell_reach, centred)

    forecasts, plain = record[_FORECASTS:_CORRECTION], 0.0
    for c in range(CANDIDATES):
        if status.prior[c]:
            forecasts[c] = status.intercepts[c] + dot(centred, state.coefs[c])
            plain += status.weights[c] * forecasts[c]
    for c in range(CANDIDATES):
        forecasts[c] = forecasts[c] if status.prior[c] else plain
    variance = status.noise / status.mean_weight if status.noise else 0.0
    corrected = correction.forecast(
        state.corrections[0], plain, forecasts, centred, math.sqrt(variance), record[_CORRECTION:]
    )
    place = status.offset
    offset = centred[place] + state.cells.origin[place] if place >= 0 else 0.0
    final = max(corrected + offset, errors.floor)

    record[_ABSURD] = record[_MISSING] = -1.0
    record[_LEARNT], record[_OFFSET] = status.n_rows, offset
    # The factor multiplies the errors' recent size, so what stand-ins add is measured in that.
    expected = 0.5 * math.pi * quantiles.recent_size(errors) ** 2
    added = _doubt(state, x, max(variance, expected), record) if has_gaps else 0.0
    square = _spread(state, centred) + (added / expected if expected else 0.0)
    quantiles.announce(errors, final, math.sqrt(min(square, 1e200)), record)
    return float(final)


@inlined
def _unexplained(state: RowState, x: Array, error: float) -> float:
    """What is left of the error if the row's absurd cells are true."""
    reach, n_rows = state.tuning[0].cell_reach, state.status[0].n_rows
    for j in range(x.size):
        if cells.is_absurd(state.cells, j, x[j], reach, n_rows):
            guess = cells.stand_in(state.cells, x, state.recent[_next(state) - 1], j, reach)
            error -= _slope(state, j) * (x[j] - guess)
    return error


@inlined
def _keep(state: RowState, note: Note, trusted: bool, error: float) -> None:
    """Take in the row at the next place. Unless it is ``trusted``, judge its absurd cells."""
    status, tuning = state.status[0], state.tuning[0]
    n_rows, last = status.n_rows, state.recent[_next(state) - 1]
    x, own = state.recent[_next(state)], state.notes[_next(state)]
    error = clip(error, -tuning.largest_error, tuning.largest_error)
    for j in range(0 if cells.in_range(state.cells, x) else x.size):
        if state.cells.low[j] <= x[j] <= state.cells.high[j]:
            continue
        if math.isnan(x[j]) or (
            cells.is_absurd(state.cells, j, x[j], tuning.cell_reach, n_rows)
            and not (trusted or cells.is_confirmed(state.cells, j, x[j], error, tuning.clear))
        ):
            status.gaps += 1
            is_seen = state.cells.low[j] <= state.cells.high[j]
            guess = cells.stand_in(state.cells, x, last, j, tuning.cell_reach)
            x[j] = guess if is_seen else math.nan
        elif cells.believe(state.cells, j, x[j], n_rows):
            effect = _slope(state, j) * (x[j] - state.cells.origin[j])
            if effect**2 * note.weight > tuning.clear**2 * status.noise:  # it needs a refit
                status.surprised, status.pause = n_rows + 1, 0
    offset = x[status.offset] if status.offset >= 0 else 0.0
    own.label, own.target, own.weight = note.label, note.label - offset, note.weight
    own.error, own.error_size = note.error, note.error_size
    status.low, status.high = min(status.low, note.label), max(status.high, note.label)
    status.n_rows += 1
    status.mean_weight += (note.weight - status.mean_weight) / status.n_rows
    share = note.weight / (status.mean_weight * status.n_rows)
    status.typical_weight += share * (note.weight - status.typical_weight)


@inlined
def _is_lone(state: RowState, y: float, error: float) -> bool:
    """Whether a label is far beyond every other one, and its forecast does not explain it."""
    status, reach = state.status[0], state.tuning[0].label_reach
    if status.n_rows < cells.FEWEST_ROWS or cells.within_reach(y, status.low, status.high, reach):
        return False
    if abs(error) < 0.5 * max(y - status.high, status.low - y):
        return False
    other = state.held_notes[int(y > status.high)]
    if not other.weight:
        return True
    # Of two extremes on one side, the nearer is not alone, and the further one is judged by it.
    low, high = min(status.low, other.label), max(status.high, other.label)
    return not cells.within_reach(y, low, high, reach)


@inlined
def _follow_level(
    status: Status, forecasts: Array, y: float, weight: float, size: float, tuning: Tuning
) -> None:
    """Move the short memory's level after its errors, at a rate that is learnt by its gradient."""
    rate = min(weight * status.level_root**2, 1.0)
    for c in range(_FIRST_SHORT, _FIRST_FRESH):
        status.intercepts[c] += rate * (y - forecasts[c])
    error = clip(weight * (y - forecasts[_FIRST_FRESH - 1]) / size, -tuning.clear, tuning.clear)
    gradient = error * status.level_trace * math.sqrt(2.0) * status.level_root
    status.level_root = clip(status.level_root + tuning.level_step * gradient, 0.03, 0.9)
    status.level_trace = (1.0 - rate) * status.level_trace + error


@inlined
def _learn_weights(
    state: RowState, label: float, weight: float, recent: float, record: Array
) -> None:
    """Score the forecasts that were really made for the last row kept."""
    status, tuning, corrections = state.status[0], state.tuning[0], state.corrections[0]
    forecasts, own = record[_FORECASTS:_CORRECTION], record[_CORRECTION:]
    y = label - record[_OFFSET]
    delay, plain = max(status.n_rows - 1 - record[_LEARNT], 0.0), own[correction.PLAIN]
    sign = 1.0 if y > plain else -1.0
    status.persistence += 0.01 * (sign * status.last_sign - status.persistence)
    status.last_sign = sign
    weight /= status.typical_weight  # uneven weights make the rows fewer than they look
    pace = weight / (1.0 + tuning.overlap * delay * max(status.persistence, 0.0) ** 2)
    share, precision = tuning.share / (status.n_rows + 1), status.mean_weight / status.noise
    mixing.reweigh(status.weights, status.prior, forecasts, y, precision, share, tuning.lean, pace)
    mixing.reweigh(
        corrections.weights, corrections.prior, own, y, precision, share, tuning.lean, pace
    )

    size, centred = math.sqrt(status.noise / status.mean_weight), state.scratch[1]
    is_awake = corrections.weights[correction.PLAIN] < 1.0 - 0.1 * tuning.awake
    is_filtered, kept = is_awake or status.n_rows % _NAP == 0, state.recent[_next(state) - 1]
    for j in range(kept.size if is_filtered or delay else 0):
        centred[j] = 0.0 if math.isnan(kept[j]) else kept[j] - state.cells.origin[j]
    if is_filtered:  # rows of a stormy spell count less, though not by their full variance
        calm = clip(0.8 * size / (recent + 1e-300), 0.05, 4.0)
        correction.update_filters(corrections, y, centred, size, pace * calm, own, tuning)
    correction.remember(corrections, y, plain, forecasts, size)
    if status.prior[_FIRST_SHORT]:
        present = corrections.terms
        for c in range(_FIRST_SHORT, _FIRST_FRESH):  # a late label meets a level that has moved
            present[c] = (
                status.intercepts[c] + dot(centred, state.coefs[c]) if delay else forecasts[c]
            )
        _follow_level(status, present, y, weight, size, tuning)


@inlined
def learn(state: RowState, row: Any, y: float, weight: float, record: Array) -> bool:
    status, tuning, errors = state.status[0], state.tuning[0], state.calibration[0]
    x, note = screen.gather(state.screen, row, state.scratch[0]), state.held_notes[2]
    is_informed, usual = not math.isnan(record[quantiles.FACTOR]), quantiles.usual_size(errors)
    error = y - record[quantiles.FORECAST] if is_informed else 0.0
    standard = error * math.sqrt(weight / status.noise) if status.noise else 0.0
    left = _unexplained(state, x, error) if record[_ABSURD] >= 0.0 else error
    is_explained = abs(left) < 0.5 * abs(error) and abs(standard) > tuning.clear

    note.label, note.weight, note.error = y, weight, error
    is_sized = is_informed and usual > 0.0
    note.error_size = min(abs(error) / usual, tuning.largest_error) if is_sized else math.nan
    recent = quantiles.recent_size(errors)  # a weight that saw this error would bias the filters
    quantiles.score(errors, y, record)
    if mixing.rings(state.alarm[0], error**2, 0.5 * math.pi * usual**2):
        status.pause = 0

    is_lone = _is_lone(state, y, left if is_explained else error)
    low, high = (status.low, status.high) if is_lone else (min(status.low, y), max(status.high, y))
    for slot in range(3):  # the held rows that this one bears out, and then itself
        other, is_own = state.held_notes[slot], slot == 2
        is_replaced = is_lone and slot == (y > high)
        is_near = cells.within_reach(other.label, low, high, tuning.label_reach)
        if not is_lone if is_own else other.weight and (is_replaced or is_near):
            set_scaled(state.recent[_next(state)], 1.0, x if is_own else state.held[slot])
            _keep(state, other, is_explained or not is_own, standard / record[quantiles.FACTOR])
            if not is_own:
                other.weight, status.surprised, status.pause = 0.0, status.n_rows, 0
                state.alarm[0].has_rung = False
        if is_replaced:
            set_scaled(state.held[slot], 1.0, x)
            state.held_notes[slot] = note
    if not is_lone:
        screen.watch(state.screen, row, error, weight)
        if is_informed and status.noise and not is_explained:
            _learn_weights(state, y, weight, recent, record)
    return bool(status.n_rows >= status.pause)


run = block_kernel(forecast, learn)
