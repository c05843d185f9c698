"""What a term is, and its values: a product of up to three atoms, each of one column."""

from __future__ import annotations

import math
from collections.abc import Iterator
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


def uses(terms: Terms, n_columns: int) -> Indices:
    """How many atoms each column has."""
    return np.bincount(terms.columns[terms.kinds > NONE], minlength=n_columns)


def is_plain(terms: Terms) -> Flags:
    """Which terms are just a column."""
    plain: Flags = np.add.reduce(terms.kinds, axis=1) == LINEAR
    return plain


def is_tidy(terms: Terms) -> Flags:
    """Which terms repeat a column only in slopes, or as the two ends of an interval."""
    kinds, others = terms.kinds, terms.kinds[:, [1, 2, 0]]
    repeats = (terms.columns == terms.columns[:, [1, 2, 0]]) & (kinds * others > NONE)
    fits = (np.maximum(kinds, others) <= FALLING) | (kinds * others == ABOVE * AT_MOST)
    return (fits | ~repeats).all(axis=1)  # type: ignore[no-any-return]


def first_of_each(terms: Terms) -> Indices:
    """The positions, in order, of the terms that repeat no earlier one in any order of atoms."""
    mixed = (terms.knots + 0.0).view(np.int64) ^ (
        terms.columns * 8 + terms.kinds
    ) * 0x2545F4914F6CDD1D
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


def in_blocks(terms: Terms, ranges: Ranges, cells: Array) -> Iterator[tuple[int, Array]]:
    """Each block's first row, and the terms' values on it, which the next block overwrites."""
    k, n = len(terms.kinds), cells.shape[1]
    space = np.empty(k * min(n, BLOCK))
    for first in range(0, n if k else 0, BLOCK):
        values = space[: k * min(n - first, BLOCK)].reshape(k, -1)
        evaluate(terms, ranges, cells, first, values)
        yield first, values


@kernel
def add_up(weights: Array, values: Array, totals: Array) -> None:
    """Add ``weights @ values``. Unlike BLAS, it rounds a row alike whatever the other rows are."""
    for t in range(weights.size):
        weight, term = weights[t], values[t]
        for i in range(term.size):
            totals[i] += weight * term[i]


def weighted_sum(terms: Terms, ranges: Ranges, cells: Array, weights: Array) -> Array:
    totals = np.zeros(cells.shape[1])
    for first, values in in_blocks(terms, ranges, cells):
        add_up(weights, values, totals[first:])
    return totals
