"""Which cells are believed, and what stands in for the others.

A cell is *absurd* if it lies more than `Tuning.cell_reach` times its column's range outside that
range. It counts as missing until a label or a second such cell bears it out.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.fields import Fields, fields
from sparsestream.core.kernel import inlined
from sparsestream.core.operators import clip

FEWEST_ROWS = 7  # a range over fewer rows says nothing of what is extreme
_MOST_PAIRS = 2**21  # bounds the search for partners


@dataclass
class Column:
    """What is read only when one of a column's cells is missing or outside its range."""

    partner: int = -1  # the column that predicts it best; -1 means its own last value
    slope: float = 0.0  # on the partner
    variance: float = 0.0
    varied_at: int = 0  # the count of rows when it first took a second value
    leaps: int = 0  # how often one cell has since doubled its range, as heavy tails do
    suspect: float = math.nan  # its last absurd value
    repeats: int = 0  # how often that value came
    errors: float = 0.0  # and the sum of those rows' standardised errors


class Cells(NamedTuple):
    origin: Array  # (m,) about the mean; taken off first, so that offsets cost no digits
    low: Array  # (m,) the range believed
    high: Array
    columns: Fields  # (m,) of `Column`


def init(zero_past: Flags) -> Cells:
    low = np.where(zero_past, 0.0, np.inf)
    return Cells(np.zeros(len(low)), low, -low, fields(Column(), len(low)))


def select(cells: Cells, kept: Indices, zero_past: Flags) -> Cells:
    """The state of the columns ``kept``, and of new ones after them."""
    pairs = zip(cells, init(zero_past), strict=True)
    result = Cells._make(np.concatenate([old[kept], new], dtype=old.dtype) for old, new in pairs)
    if len(kept) < len(cells.origin):
        result.columns["partner"], result.columns["slope"] = -1, 0.0
    return result


@inlined
def within_reach(value: float, low: float, high: float, reach: float) -> bool:
    margin = reach * (high - low)
    return (value - high <= margin) & (low - value <= margin)


@inlined
def _is_near(value: float, low: float, high: float, reach: float) -> bool:
    return within_reach(value, low, high, reach) | ((low == high) & (value == value))


@inlined
def is_usable(cells: Cells, j: int, value: float, reach: float) -> bool:
    """Neither missing nor absurd. A column that has been constant may take any value."""
    leaps = cells.columns[j].leaps
    reach *= max(leaps * (leaps + 1), 1)
    return _is_near(value, cells.low[j], cells.high[j], reach)


@inlined
def is_absurd(cells: Cells, j: int, value: float, reach: float, n_rows: int) -> bool:
    """Not usable though it is there, in a column whose range is old enough to tell."""
    is_judged = cells.low[j] < cells.high[j] and n_rows >= cells.columns[j].varied_at + FEWEST_ROWS
    return bool(is_judged and value == value and not is_usable(cells, j, value, reach))


@inlined
def stand_in(cells: Cells, x: Array, last: Array, j: int, reach: float) -> float:
    """A guess at cell j, from its partner in this row or from the last row learnt."""
    column, guess = cells.columns[j], cells.origin[j]
    partner, known = (j, last[j]) if column.partner < 0 else (column.partner, x[column.partner])
    if column.slope and is_usable(cells, partner, known, reach):
        guess += column.slope * (known - cells.origin[partner])
        guess = clip(guess, cells.low[j], cells.high[j])
    return float(guess)


@inlined
def centre(cells: Cells, x: Array, last: Array, reach: float, out: Array) -> bool:
    """Write the row less the origin, with stand-ins where needed. Return whether any was."""
    unusable = 0
    for j in range(x.size):
        out[j] = x[j] - cells.origin[j]
        unusable += not _is_near(x[j], cells.low[j], cells.high[j], reach)
    for j in range(x.size if unusable else 0):
        if not is_usable(cells, j, x[j], reach):
            out[j] = stand_in(cells, x, last, j, reach) - cells.origin[j]
    return unusable > 0


@inlined
def in_range(cells: Cells, x: Array) -> bool:
    inside = 0
    for j in range(x.size):
        inside += (cells.low[j] <= x[j]) & (x[j] <= cells.high[j])
    return inside == x.size


@inlined
def believe(cells: Cells, j: int, value: float, n_rows: int) -> bool:
    """Widen a column's range to this value, and return whether that doubled it."""
    column, low, high = cells.columns[j], cells.low[j], cells.high[j]
    is_leap = low < high and not within_reach(value, low, high, 1.0)
    column.varied_at = column.varied_at if low < high else n_rows
    column.leaps += is_leap and n_rows >= column.varied_at + FEWEST_ROWS
    cells.low[j], cells.high[j] = min(low, value), max(high, value)
    return bool(is_leap)


@inlined
def is_confirmed(cells: Cells, j: int, value: float, error: float, clear: float) -> bool:
    """Whether an absurd cell is borne out by an earlier one. If not, it becomes the suspect.

    An exact repeat may be a code for "missing", so it counts only once the labels of such rows
    have clearly differed from their forecasts.
    """
    column, origin = cells.columns[j], cells.origin[j]
    if value == column.suspect:
        column.repeats += 1
        column.errors += error
        return bool(column.errors**2 > clear**2 * column.repeats)
    ratio = (value - origin) / (column.suspect - origin)
    column.suspect, column.repeats, column.errors = value, 1, error
    return bool(0.1 < ratio < 10.0)


def lone_extremes(values: Array, reach: float) -> Flags:
    """The cells that are out of reach of all the others in their column."""
    ordered = np.sort(values, axis=0)
    lowest, low, high, highest = ordered[0], ordered[1], ordered[-2], ordered[-1]
    lone: Flags = values > high + reach * (high - lowest)
    lone |= values < low - reach * (highest - low)
    return lone


def find_partners(cells: Cells, recent: Array, importance: Array) -> None:
    """Regress the important columns, each on the one that predicted it best in the recent rows."""
    centred = np.nan_to_num(recent - cells.origin)
    length = np.linalg.norm(centred, axis=0) + 1e-300
    unit = centred / length
    n_rows, m = unit.shape
    wanted = np.argsort(-importance)[: _MOST_PAIRS // m]
    each = np.arange(len(wanted))
    correlation = unit[:, wanted].T @ unit
    correlation[each, wanted] = np.einsum("tj,tj->j", unit[1:], unit[:-1])[wanted]
    partner = np.abs(correlation).argmax(axis=1)
    best = correlation[each, partner]
    by_chance = 1.0 - math.exp(-3.0 * math.log(2 * m) / n_rows)
    slope = np.where(best**2 > by_chance, best, 0.0) * length[wanted] / length[partner]
    cells.columns["partner"][wanted] = np.where(partner == wanted, -1, partner)
    cells.columns["slope"][wanted] = slope
