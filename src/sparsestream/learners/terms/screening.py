"""Score every atom times every parent against the residuals, in one pass over the rows.

For a parent p and residuals r, a column's histogram holds the sums of p r and p^2 in each bin.
With each cell taken as its bin's mean, they give the gain of any atom of that column times p,
once p's own direction is taken out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import add_scaled
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import BLOCK, Terms
from sparsestream.learners.terms.bins import MISSING_BIN, WIDTH, Bins

# A column offers each parent its best atom of each family.
_LINE, _RISE, _FALL, _STEP, _VALUE, _SECOND_VALUE, _GAP = range(7)
_FAMILIES = 7


class Offers(NamedTuple):
    gains: Array  # (columns, parents, _FAMILIES) in squared units of the residuals
    kinds: Indices
    knots: Array


def screen(parents: Terms, bins: Bins, cells: Array, residuals: Array, weights: Array) -> Offers:
    (d, n), count = cells.shape, len(parents.kinds)
    histograms, totals = np.zeros((d, WIDTH, 2 * count)), np.zeros(2 * count)
    values, products = np.empty((count, min(n, BLOCK))), np.empty((min(n, BLOCK), 2 * count))
    usual = bins.counts.argmax(axis=1)
    _add_rows(parents, bins, usual, cells, residuals, weights, values, products, histograms, totals)
    shape = d, count, _FAMILIES
    offers = Offers(np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape))
    _score(bins, histograms, offers)
    return offers


@kernel
def _add_rows(
    parents: Terms,
    bins: Bins,
    usual: Indices,
    cells: Array,
    residuals: Array,
    weights: Array,
    values: Array,
    products: Array,
    histograms: Array,
    totals: Array,
) -> None:
    """Each column's most usual bin is skipped, and found from the totals afterwards."""
    (d, n), (count, block) = cells.shape, values.shape
    for start in range(0, n, block):
        first = min(start, n - block)  # the last block overlaps the one before
        atoms.evaluate(parents, bins.ranges, cells, first, values)
        for i in range(start - first, block):
            row, weight, residual = products[i], weights[first + i], residuals[first + i]
            for p in range(count):
                row[p] = weight * values[p, i] * residual
                row[count + p] = weight * values[p, i] ** 2
            add_scaled(totals, 1.0, row)
        for j in range(d):
            codes, histogram, skipped = bins.codes[j, first:], histograms[j], usual[j]
            for i in range(start - first, block):
                if codes[i] != skipped:
                    add_scaled(histogram[codes[i]], 1.0, products[i])
    for j in range(d):
        for b in range(WIDTH):
            if b != usual[j] and bins.counts[j, b]:
                add_scaled(histograms[j, usual[j]], -1.0, histograms[j, b])
        add_scaled(histograms[j, usual[j]], 1.0, totals)


@inlined
def _gain(cross: float, square: float, scale: float) -> float:
    """What a direction explains, unless it is lost in the rounding of sums of this scale."""
    return cross * cross / square if square > 1e-9 * scale else 0.0


@inlined
def _offer(offers: Offers, at: tuple[int, int, int], gain: float, kind: int, knot: float) -> None:
    offers.gains[at], offers.kinds[at], offers.knots[at] = gain, kind, knot


@kernel
def _score(bins: Bins, histograms: Array, offers: Offers) -> None:
    count, gains = histograms.shape[2] // 2, offers.gains
    for j in range(len(histograms)):
        size, knots, means, fill = bins.sizes[j], bins.knots[j], bins.means[j], bins.ranges.fill[j]
        for p in range(count if size else 0):
            crosses, squares = histograms[j, :, p], histograms[j, :, count + p]
            mass, pull, x_sum, x_squares, x_pull = (
                squares[MISSING_BIN],
                crosses[MISSING_BIN],
                0.0,
                0.0,
                0.0,
            )
            for b in range(size):
                mass, pull = mass + squares[b], pull + crosses[b]
                x_sum, x_pull = x_sum + squares[b] * means[b], x_pull + crosses[b] * means[b]
                x_squares += squares[b] * means[b] ** 2
            if not mass > 0.0:
                continue
            level, centre = pull / mass, x_sum / mass
            x_spread, x_cross = x_squares - centre * x_sum, x_pull - level * x_sum
            line = _gain(x_cross, x_spread, x_squares)
            _offer(offers, (j, p, _LINE), line, atoms.LINEAR, knots[(size - 1) // 2])
            gap = squares[MISSING_BIN]
            gain = _gain(crosses[MISSING_BIN] - level * gap, gap - gap * gap / mass, mass)
            _offer(offers, (j, p, _GAP), gain, atoms.MISSING, 0.0)
            if size == 2:
                _offer(offers, (j, p, _VALUE), line, atoms.EQUAL, knots[0])
            if size <= 2 or not line:
                continue

            # The sums over the bins above the knot, of 1, x and x^2 and of r and r x.
            s0 = s1 = s2 = r0 = r1 = 0.0
            for b in range(size - 1, -1, -1):
                square, cross, knot = squares[b], crosses[b] - level * squares[b], knots[b] - fill
                if knot == 0.0 or (knot > 0.0 and (b == 0 or knots[b - 1] < fill)):
                    square, cross = square + gap, cross + crosses[MISSING_BIN] - level * gap
                gain = _gain(r0, s0 - s0 * s0 / mass, mass)
                if gain > gains[j, p, _STEP]:
                    kind = atoms.ABOVE if 2 * s0 < mass else atoms.AT_MOST
                    _offer(offers, (j, p, _STEP), gain, kind, knots[b])

                # Given the line, the rising and the falling hinge add the same kink.
                total, h_cross = s1 - knot * s0, r1 - knot * r0
                spread = s2 - knot * (s1 + total) - total * total / mass
                shared = s2 - knot * s1 - centre * total
                slope = shared / x_spread
                kink = _gain(h_cross - slope * x_cross, spread - slope * shared, 1e3 * x_squares)
                rise = _gain(h_cross, spread, x_squares)
                fall = _gain(h_cross - x_cross, spread - 2 * shared + x_spread, x_squares)
                if rise > fall:
                    rise = max(rise, kink)
                else:
                    fall = max(fall, kink)
                if rise > gains[j, p, _RISE]:
                    _offer(offers, (j, p, _RISE), rise, atoms.RISING, knots[b])
                if fall > gains[j, p, _FALL]:
                    _offer(offers, (j, p, _FALL), fall, atoms.FALLING, knots[b])

                if bins.is_discrete[j]:
                    gain = _gain(cross, square - square * square / mass, mass)
                    family = (
                        _VALUE
                        if gains[j, p, _VALUE] < gains[j, p, _SECOND_VALUE]
                        else _SECOND_VALUE
                    )
                    if gain > gains[j, p, family]:
                        _offer(offers, (j, p, family), gain, atoms.EQUAL, knots[b])
                s0, r0 = s0 + square, r0 + cross
                s1, r1 = (
                    s1 + squares[b] * means[b],
                    r1 + (crosses[b] - level * squares[b]) * means[b],
                )
                s2 += squares[b] * means[b] ** 2
