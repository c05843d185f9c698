"""What the default learner does at every row: a few dot products, a mix, and a correction."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices, padded
from sparsestream.core.fields import Fields, fields
from sparsestream.core.kernel import inlined
from sparsestream.core.operators import clip, dot, set_scaled
from sparsestream.core.steps import block_kernel
from sparsestream.learners.default import cells, correction, mixing, screen
from sparsestream.learners.default.correction import CANDIDATES
from sparsestream.learners.default.memory import Batch, Note
from sparsestream.learners.default.tuning import Tuning

LONG, SHORT, FRESH = slice(0, 3), slice(3, 5), slice(5, 7)  # each memory's candidates
_FIRST_SHORT, _FIRST_FRESH = SHORT.start, FRESH.start
FEWEST_RECENT = 32

# A record starts with the quantiles' part.
_ABSURD, _MISSING, _LEARNT, _OFFSET, _FORECASTS = range(
    quantiles.RECORD_SIZE, quantiles.RECORD_SIZE + 5
)
_CORRECTION = _FORECASTS + CANDIDATES
RECORD_SIZE = _CORRECTION + correction.RECORD_SIZE


@dataclass
class Status:
    n_rows: int = 0  # learnt, not counting those held back
    pause: int = 1  # the count at which the loop pauses
    released: int = -1  # the count after the last row that had been held back
    gaps: int = 0  # cells that were not usable, since partners were last found
    offset: int = -1  # the place of the column that is added to every forecast
    low: float = math.inf  # the range of the labels believed
    high: float = -math.inf
    mean_weight: float = 0.0
    noise: float = 0.0  # the variance of a row of weight 1; 0 until it is known
    mean_error_size: float = 1.0  # the intercept of `RowState.error_slopes`
    level_root: float = 0.0  # the root of the rate at which the short memory's level moves
    level_trace: float = 0.0  # the derivative of that level by its rate
    last_error: float = 0.0
    persistence: float = 0.0
    # By candidate. One whose prior is 0 is not in use.
    intercepts: Array = field(default_factory=lambda: np.zeros(CANDIDATES))  # at the origin
    weights: Array = field(default_factory=lambda: np.zeros(CANDIDATES))
    prior: Array = field(default_factory=lambda: np.zeros(CANDIDATES))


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
    held_notes: (
        Fields  # (3,) theirs, with weight 0 where there is none, and that of the present row
    )
    scratch: Array  # (2, m)


def init(working_set: screen.Screen, tuning: Tuning) -> RowState:
    m, status = len(working_set.columns), Status(level_root=math.sqrt(tuning.level_rate))
    prior = np.array([tuning.sparse_prior, 1.0, tuning.ridge_prior])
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
        recent=np.zeros((FEWEST_RECENT, m)),
        notes=fields(Note(), FEWEST_RECENT),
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


def recent_rows(state: RowState, first: int) -> Batch:
    """The kept rows from number ``first`` on."""
    stop = int(state.status[0]["n_rows"])
    return Batch(state.recent, state.notes, max(first, stop - len(state.recent)), stop)


def suspect_cells(records: Array) -> tuple[Indices, Indices]:
    """By record: a column that was absurd, and the missing one that matters most; -1 if none.

    The offset is never named, and is not counted in the columns' numbers.
    """
    return records[:, _ABSURD].astype(np.int64), records[:, _MISSING].astype(np.int64)


@inlined
def _last(state: RowState) -> int:
    """Where the last row is among the recent ones, whose number is a power of two."""
    return int((state.status[0].n_rows - 1) & (len(state.recent) - 1))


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
            added += unknown * cells.unexplained_share(state.cells, x, j)
            if unknown > largest:
                record[_MISSING], largest = feature, unknown
    return added


@inlined
def forecast(state: RowState, row: Any, record: Array) -> float:
    status, tuning, errors = state.status[0], state.tuning[0], state.calibration[0]
    x, centred = screen.gather(state.screen, row, state.scratch[0]), state.scratch[1]
    has_gaps = cells.centre(state.cells, x, state.recent[_last(state)], tuning.cell_reach, centred)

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
    added = _doubt(state, x, variance, record) if has_gaps else 0.0
    size = (status.mean_error_size + dot(centred, state.error_slopes)) / status.mean_error_size
    square = clip(size, 1.0 / tuning.scale_range, tuning.scale_range**2) ** 2
    square += cells.weighted_squares(centred, state.leverage)
    square += added / variance if variance else 0.0
    quantiles.announce(errors, final, math.sqrt(min(square, 1e200)), record)
    return float(final)


@inlined
def _unexplained(state: RowState, x: Array, error: float) -> float:
    """What is left of the error if the row's absurd cells are true."""
    reach, n_rows = state.tuning[0].cell_reach, state.status[0].n_rows
    for j in range(x.size):
        if cells.is_absurd(state.cells, j, x[j], reach, n_rows):
            guess = cells.stand_in(state.cells, x, state.recent[_last(state)], j, reach)
            error -= _slope(state, j) * (x[j] - guess)
    return error


@inlined
def _keep(state: RowState, x: Array, note: Note, trusted: bool, error: float) -> None:
    """Put a row among the recent ones. Unless it is ``trusted``, its absurd cells are judged."""
    status, tuning = state.status[0], state.tuning[0]
    n_rows, last = status.n_rows, state.recent[_last(state)]
    place = n_rows & (len(state.recent) - 1)
    kept, own = state.recent[place], state.notes[place]
    set_scaled(kept, 1.0, x)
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
            kept[j] = guess if is_seen else math.nan
        else:
            cells.believe(state.cells, j, x[j], n_rows)
    offset = kept[status.offset] if status.offset >= 0 else 0.0
    own.label, own.target, own.weight = note.label, note.label - offset, note.weight
    own.error, own.error_size = note.error, note.error_size
    status.low, status.high = min(status.low, note.label), max(status.high, note.label)
    status.n_rows += 1
    status.mean_weight += (note.weight - status.mean_weight) / status.n_rows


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
def _follow_level(state: RowState, centred: Array, y: float, weight: float, size: float) -> None:
    """Move the short memory's level after its errors, at a rate that is learnt by its gradient."""
    status, tuning = state.status[0], state.tuning[0]
    rate, error = status.level_root**2, 0.0
    for c in range(_FIRST_SHORT, _FIRST_FRESH):
        error = y - status.intercepts[c] - dot(centred, state.coefs[c])
        status.intercepts[c] += rate * min(weight, 1.0) * error
    standard = clip(error / size, -tuning.clear, tuning.clear)
    gradient = standard * status.level_trace * math.sqrt(2.0 * rate)
    status.level_root = clip(status.level_root + tuning.level_step * gradient, 0.03, 0.9)
    status.level_trace = (1.0 - rate) * status.level_trace + standard


@inlined
def _learn_weights(state: RowState, y: float, weight: float, record: Array) -> None:
    """Score the forecasts that were really made for the last row kept."""
    status, tuning = state.status[0], state.tuning[0]
    size, relative = math.sqrt(status.noise / status.mean_weight), weight / status.mean_weight
    kept, centred = state.recent[_last(state)], state.scratch[1]
    for j in range(kept.size):
        centred[j] = 0.0 if math.isnan(kept[j]) else kept[j] - state.cells.origin[j]
    if status.prior[_FIRST_SHORT]:
        target = state.notes[_last(state)].target
        _follow_level(state, centred, target, relative, size)
    y -= record[_OFFSET]
    standard = clip((y - record[_CORRECTION]) / size, -2.0, 2.0)
    status.persistence += 0.01 * (np.sign(standard * status.last_error) - status.persistence)
    status.last_error = standard
    delay = max(status.n_rows - 1 - record[_LEARNT], 0.0)
    pace = 1.0 / (1.0 + tuning.x2 * delay * max(status.persistence, 0.0) ** 2)
    forecasts, n_rows = record[_FORECASTS:_CORRECTION], status.n_rows
    precision = weight / status.noise
    mixing.reweigh(status.weights, status.prior, forecasts, y, precision, n_rows, pace, tuning)
    correction.learn(
        state.corrections[0], y, forecasts, centred, size, relative, n_rows, pace,
        record[_CORRECTION:], tuning,
    )  # fmt: skip


@inlined
def learn(state: RowState, row: Any, y: float, weight: float, record: Array) -> bool:
    status, tuning, errors = state.status[0], state.tuning[0], state.calibration[0]
    x, alarm = screen.gather(state.screen, row, state.scratch[0]), state.alarm[0]
    is_informed = not math.isnan(record[quantiles.FACTOR])
    error = y - record[quantiles.FORECAST] if is_informed else 0.0
    size = math.sqrt(status.noise / weight)
    left = _unexplained(state, x, error) if record[_ABSURD] >= 0.0 else error
    is_explained = abs(left) < 0.5 * abs(error) and abs(error) > tuning.clear * size

    note = state.held_notes[2]
    usual, recent = quantiles.usual_size(errors), quantiles.recent_size(errors)
    note.label, note.weight = y, weight
    if tuning.calm and recent > 0.0:
        note.weight *= clip((errors.sizes[2] / recent) ** tuning.calm, 0.2, 1.5)
    note.error = error * math.sqrt(weight / status.mean_weight) if is_informed else 0.0
    is_sized = is_informed and usual > 0.0
    note.error_size = min(abs(error) / usual, tuning.largest_error) if is_sized else math.nan
    quantiles.score(errors, y, record)
    mixing.listen(alarm, note.error**2, 0.5 * math.pi * usual**2)

    is_lone = _is_lone(state, y, left if is_explained else error)
    low, high = (status.low, status.high) if is_lone else (min(status.low, y), max(status.high, y))
    for side in range(2):
        other = state.held_notes[side]
        is_replaced = is_lone and side == (y > high)
        if other.weight and (
            is_replaced or cells.within_reach(other.label, low, high, tuning.label_reach)
        ):
            _keep(state, state.held[side], other, True, 0.0)
            other.weight, status.released = 0.0, status.n_rows
            status.pause = 0
        if is_replaced:
            set_scaled(state.held[side], 1.0, x)
            state.held_notes[side] = note
    if not is_lone:
        bounded = clip(error / size, -tuning.largest_error, tuning.largest_error) if size else 0.0
        _keep(state, x, note, is_explained, bounded)
        screen.watch(state.screen, row, error, weight)
        if is_informed and status.noise and not is_explained:
            _learn_weights(state, y, weight, record)
    return bool(status.n_rows >= status.pause or alarm.evidence > alarm.threshold)


run = block_kernel(forecast, learn)
