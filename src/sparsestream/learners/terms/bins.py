"""Each column's learnt range, its knots, and the bin of each of its cells."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.learners.terms.atoms import Ranges

MOST_VALUES = 32  # a column with no more has a bin for each, and indicators
MISSING_BIN = MOST_VALUES
WIDTH = MOST_VALUES + 1


class Bins(NamedTuple):
    """Bin b of a column holds the cells above ``knots[b - 1]`` and up to ``knots[b]``."""

    ranges: Ranges
    sizes: Indices  # (d,) how many bins each column has, besides that of missing cells
    is_discrete: Flags  # (d,) each bin holds one value
    has_extremes: Flags  # (d,) some cell lies outside the range
    knots: Array  # (d, WIDTH)
    means: Array  # (d, WIDTH) of the bin's cells, less the column's fill
    counts: Array  # (d, WIDTH)
    codes: NDArray[np.uint8]  # (d, n)


def bin_columns(cells: Array, n_knots: int, shift: float) -> Bins:
    """Bin the (d, n) cells at quantiles, which lie closer in the tails.

    A ``shift`` from 0 to 1 moves them by up to one place, so that each round tries other knots.
    """
    d, even = len(cells), (np.arange(n_knots) + shift) / n_knots
    levels = 0.4 * even + 0.3 * (1 - np.cos(np.pi * even))
    levels[0] = 0.0
    bins = Bins(
        Ranges(np.zeros(d), np.zeros(d), np.zeros(d)),
        np.zeros(d, np.int64),
        np.zeros(d, bool),
        np.zeros(d, bool),
        np.zeros((d, WIDTH)),
        np.zeros((d, WIDTH)),
        np.zeros((d, WIDTH)),
        np.zeros(cells.shape, np.uint8),
    )
    _fill(bins, cells, np.sort(cells, axis=1), levels)
    return bins


@kernel
def believed_range(ordered: Array) -> tuple[float, float]:
    """The range of sorted values, without one or two that lie far beyond all the others."""
    low, high = ordered[0], ordered[-1]
    span = ordered[-3] - ordered[2] if ordered.size >= 12 else 0.0
    if span > 0.0:
        return max(low, ordered[2] - span), min(high, ordered[-3] + span)
    return low, high


@inlined
def _roundest(low: float, high: float) -> float:
    """A number from ``low`` up to below ``high`` that has few digits."""
    if low <= 0.0 < high:
        return 0.0
    digits = math.floor(math.log10(high - low))
    for fewer in range(2):
        unit = 10.0 ** float(abs(digits + 1 - fewer))
        if digits + 1 - fewer >= 0:
            number = np.ceil(low / unit) * unit
        else:
            number = np.ceil(low * unit) / unit
        if low <= number < high:
            return float(number)
    return low


@inlined
def _distinct(ordered: Array, knots: Array) -> int:
    """Write the distinct values and return their number, or 0 if they are too many."""
    size = 0
    for i in range(ordered.size):
        if i == 0 or ordered[i] != ordered[i - 1]:
            if size == MOST_VALUES:
                return 0
            knots[size] = ordered[i]
            size += 1
    return size if 2 * size <= ordered.size else 0


@inlined
def _quantiles(ordered: Array, levels: Array, knots: Array) -> int:
    size, n = 0, ordered.size
    slack = n // (4 * levels.size) + 1
    for level in levels:
        i = min(int(level * n), n - 1)
        knot, beyond = ordered[i], ordered[min(i + slack, n - 1)]
        if beyond > knot and not (i and ordered[max(i - slack, 0)] == knot):
            knot = _roundest(knot, beyond)
        if knot < ordered[-1] and (size == 0 or knot > knots[size - 1]):
            knots[size] = knot
            size += 1
    top = ordered[-1]
    beyond = top + 0.02 * (top - ordered[0])
    knots[size] = _roundest(top, beyond) if beyond > top else top
    return size + 1


@kernel
def _fill(bins: Bins, cells: Array, in_order: Array, levels: Array) -> None:
    for j in range(len(cells)):
        column, codes, knots, present = cells[j], bins.codes[j], bins.knots[j], cells.shape[1]
        while present and math.isnan(in_order[j, present - 1]):
            present -= 1
        if not present:
            continue
        ordered = in_order[j, :present]
        low, high = believed_range(ordered)
        bins.has_extremes[j] = low > ordered[0] or high < ordered[-1]
        fill = ordered[present // 2]
        size = _distinct(ordered, knots)
        bins.is_discrete[j] = size > 0
        size = bins.sizes[j] = size or _quantiles(ordered, levels, knots)
        bins.ranges.low[j], bins.ranges.high[j], bins.ranges.fill[j] = low, high, fill
        i = 0
        for b in range(size):
            first, total = i, 0.0
            while i < present and ordered[i] <= knots[b]:
                total += min(max(ordered[i], low), high) - fill
                i += 1
            bins.counts[j, b], bins.means[j, b] = i - first, total / max(i - first, 1)
        bins.counts[j, MISSING_BIN] = column.size - present
        for b in range(size - 1):
            knot = knots[b]
            for i in range(column.size):
                codes[i] += column[i] > knot
        if present < column.size:
            for i in range(column.size):
                codes[i] = MISSING_BIN if math.isnan(column[i]) else codes[i]
