"""Cells that cannot be believed, and cells that are missing. Each row is judged by earlier ones."""

from __future__ import annotations

import math

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.engine.paths.running import faded_mean

REACH = 10.0  # how many ranges outside its series' range a value may lie
SETTLED = 8  # how many values it takes to know a range
LARGEST = 1e100  # squares of larger values would overflow


def without_outliers(values: Array, starts: Indices) -> Array:
    """A copy in which lone extremes, and codes such as -9999, are missing."""
    cleaned = np.array(values, float)
    _drop_outliers(cleaned, starts)
    return cleaned


@kernel
def _drop_outliers(values: Array, starts: Indices) -> None:
    for series in range(starts.size - 1):
        low, high, count, suspect = math.inf, -math.inf, 0, math.nan
        for row in range(starts[series], starts[series + 1]):
            value = values[row]
            outside = max(low - value, value - high)
            span = max(high - low, 0.1 * abs(high)) if count else 0.0
            odd = outside > 2 * span if value < 0 else count > 0 and outside > REACH * span
            if not abs(value) < LARGEST or (odd and _is_code(value)):
                values[row] = math.nan
            elif count >= SETTLED and outside > REACH * span > 0 and not 0.2 < value / suspect < 5:
                values[row], suspect = math.nan, value  # a second one like it is believed
            else:
                low, high, count = min(low, value), max(high, value), count + 1


@inlined
def _is_code(value: float) -> bool:
    """Whether it is written with three to ten nines and nothing else."""
    size = abs(value) + 1.0
    return 1e3 <= size <= 1e10 and size == 10.0 ** np.rint(math.log10(size))


def filled_by_phase(values: Array, starts: Indices, period: int) -> Array:
    """Missing cells take the recent mean of their phase, or failing that of their series."""
    for cycle in (period, 1):
        if np.isnan(values).any():
            values = np.where(np.isnan(values), faded_mean(values, starts, 3, cycle), values)
    return values


def count_so_far(flags: Flags, firsts: Indices) -> Indices:
    """At each row, how many of its series' rows up to it are flagged."""
    counts = np.cumsum(flags)
    return np.asarray(counts - counts[firsts] + flags[firsts], int)
