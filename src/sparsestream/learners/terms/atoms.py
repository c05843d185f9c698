"""What a term is, and its values: a product of up to three atoms, each of one column."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import inlined, kernel

MOST_ATOMS = 3
BLOCK = 256  # rows at a time, so that their values stay in the cache

# The kinds of atom, for a cell x and a knot k. Saved models hold these numbers.
NONE = 0  # an unused place in a term
LINEAR = 1  # x - k
RISING = 2  # max(x - k, 0)
FALLING = 3  # max(k - x, 0)
ABOVE = 4  # x > k
AT_MOST = 5  # x <= k
EQUAL = 6  # x = k
MISSING = 7  # x is missing


class Terms(NamedTuple):
    """A row for each term and a place for each of its atoms. Unused places are all zero."""

    columns: Indices  # (k, MOST_ATOMS)
    kinds: Indices
    knots: Array


class Ranges(NamedTuple):
    """By column: inside a term, a cell is cut to its range, and a missing one is filled."""

    low: Array
    high: Array
    fill: Array


def single(columns: Indices, kinds: Indices | int, knots: Array) -> Terms:
    """Terms of one atom each."""
    return times(constants(len(columns)), columns, kinds, knots)


def constants(count: int) -> Terms:
    """Products of no atom, whose value is 1."""
    shape = count, MOST_ATOMS
    return Terms(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape))


def times(terms: Terms, columns: Indices, kinds: Indices | int, knots: Array) -> Terms:
    """Each term times one more atom, in its first unused place."""
    product = Terms(terms.columns.copy(), terms.kinds.copy(), terms.knots.copy())
    place = np.arange(len(columns)), terms.kinds.argmin(axis=1)
    product.columns[place], product.kinds[place], product.knots[place] = columns, kinds, knots
    return product


def take(terms: Terms, which: Indices | Flags) -> Terms:
    return Terms(terms.columns[which], terms.kinds[which], terms.knots[which])


def join(*parts: Terms) -> Terms:
    return Terms(*map(np.concatenate, zip(*parts, strict=True)))


def renumber(terms: Terms, numbers: Indices) -> Terms:
    """The same terms, with column j called ``numbers[j]``."""
    if not len(terms.kinds):
        return terms
    return terms._replace(columns=np.where(terms.kinds > NONE, numbers[terms.columns], 0))


def degrees(terms: Terms) -> Indices:
    return np.add.reduce(terms.kinds > NONE, axis=1)  # type: ignore[no-any-return]


def is_plain(terms: Terms) -> Flags:
    """Which terms are just a column."""
    plain: Flags = np.add.reduce(terms.kinds, axis=1) == LINEAR
    return plain


def first_of_each(terms: Terms) -> Indices:
    """The positions, in order, of the terms that repeat no earlier one in any order of atoms."""
    mixed = terms.knots.view(np.int64) ^ (terms.columns * 8 + terms.kinds) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 32)) * 0x369DEA0F31A53F85
    _, first = np.unique(np.add.reduce(mixed ^ (mixed >> 29), axis=1), return_index=True)
    first.sort()
    return first


@inlined
def _multiply(
    values: Array, cells: Array, kind: int, knot: float, low: float, high: float, fill: float
) -> None:
    if kind <= FALLING:
        sign, floor = -1.0 if kind == FALLING else 1.0, -math.inf if kind == LINEAR else 0.0
        for i in range(values.size):
            x = fill if math.isnan(cells[i]) else min(max(cells[i], low), high)
            values[i] *= max(sign * (x - knot), floor)
        return
    above, at, below = 1.0 * (kind == ABOVE), 1.0 * (kind != ABOVE), 1.0 * (kind == AT_MOST)
    if kind == MISSING:
        fill = knot = math.inf
    for i in range(values.size):
        x = fill if math.isnan(cells[i]) else min(max(cells[i], low), high)
        values[i] *= above if x > knot else below if x < knot else at


@kernel
def evaluate(terms: Terms, ranges: Ranges, cells: Array, first: int, values: Array) -> None:
    """Write each term's values into its row of ``values``, for the rows from ``first`` on.

    ``cells`` has a row for each column of the table.
    """
    low, high, fill = ranges
    for t in range(len(terms.kinds)):
        product = values[t]
        for i in range(product.size):
            product[i] = 1.0
        for place in range(MOST_ATOMS):
            j, kind, knot = terms.columns[t, place], terms.kinds[t, place], terms.knots[t, place]
            if kind != NONE:
                _multiply(product, cells[j, first:], kind, knot, low[j], high[j], fill[j])


def values_of(terms: Terms, ranges: Ranges, cells: Array) -> Array:
    """The (k, n) values of the terms, from (columns, n) cells."""
    values = np.empty((len(terms.kinds), cells.shape[1]))
    evaluate(terms, ranges, cells, 0, values)
    return values


@kernel
def _add_up(
    terms: Terms, ranges: Ranges, cells: Array, weights: Array, values: Array, totals: Array
) -> None:
    n, block = totals.size, values.shape[1]
    for start in range(0, n, block):
        first = min(start, n - block)  # the last block overlaps the one before
        evaluate(terms, ranges, cells, first, values)
        part = totals[first : first + block]
        for i in range(block):
            part[i] = 0.0
        for t in range(weights.size):
            weight, term = weights[t], values[t]
            for i in range(block):
                part[i] += weight * term[i]


def weighted_sum(terms: Terms, ranges: Ranges, cells: Array, weights: Array) -> Array:
    """Each row's sum of weighted terms, rounded in the same way whatever the other rows are."""
    totals = np.zeros(cells.shape[1])
    if totals.size and weights.size:
        values = np.empty((len(weights), min(totals.size, BLOCK)))
        _add_up(terms, ranges, cells, weights, values, totals)
    return totals


def columns_of(terms: Terms) -> Indices:
    """The columns that any of the terms uses, in order."""
    return np.unique(terms.columns[terms.kinds > NONE])
