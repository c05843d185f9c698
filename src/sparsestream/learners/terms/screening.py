"""Score every atom times every parent against the residuals, in one pass over the rows.

For a parent p and residuals r, a column's histogram holds the sums of p r and p^2 in each bin.
With each cell taken as its bin's mean, they give the gain of any atom of that column times p,
once p's own direction is taken out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices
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
    d, count = len(cells), len(parents.kinds)
    histograms, totals = np.zeros((d, WIDTH, 2 * count)), np.zeros(2 * count)
    usual, products = bins.counts.argmax(axis=1), np.empty((BLOCK, 2 * count))
    for first, values in atoms.in_blocks(parents, bins.ranges, cells):
        _multiply(values, residuals[first:], weights[first:], products, totals)
        _add_rows(bins.codes, first, products[: values.shape[1]], usual, histograms)
    # Each column's most usual bin was skipped, which makes a column of mostly zeros cheap.
    histograms[np.arange(d), usual] = totals - np.ones(WIDTH) @ histograms
    shape = d, count, _FAMILIES
    offers = Offers(np.zeros(shape), np.zeros(shape, np.int64), np.zeros(shape))
    _score(
        bins.sizes, bins.is_discrete, bins.knots, bins.means, bins.ranges.fill, histograms, *offers
    )
    return offers


@kernel
def _multiply(
    values: Array, residuals: Array, weights: Array, products: Array, totals: Array
) -> None:
    count, n = values.shape
    for i in range(n):
        row, weight, residual = products[i], weights[i], residuals[i]
        for p in range(count):
            row[p] = weight * values[p, i] * residual
            row[count + p] = weight * values[p, i] * values[p, i]
        add_scaled(totals, 1.0, row)


@kernel
def _add_rows(
    codes: NDArray[np.uint8], first: int, products: Array, usual: Indices, histograms: Array
) -> None:
    for j in range(usual.size):
        for i in range(len(products)):
            if codes[j, first + i] != usual[j]:
                add_scaled(histograms[j, codes[j, first + i]], 1.0, products[i])


@inlined
def _gain(cross: float, square: float, scale: float) -> float:
    """What a direction explains, unless it is lost in the rounding of sums of this scale."""
    return cross * cross / square if square > 1e-9 * scale else 0.0


@kernel
def _score(
    sizes: Indices, is_discrete: Flags, knots: Array, means: Array, fills: Array, histograms: Array,
    gains: Array, kinds: Indices, chosen: Array,
) -> None:  # fmt: skip
    count = gains.shape[1]
    for j in range(sizes.size):
        size, fill = sizes[j], fills[j]
        for p in range(count if size else 0):
            crosses, squares = histograms[j, :, p], histograms[j, :, count + p]
            gain, kind, knot = gains[j, p], kinds[j, p], chosen[j, p]

            # Sums over all rows, with the weights p^2, of 1, x and x^2, and of r / p and x r / p.
            gap, gap_cross = squares[MISSING_BIN], crosses[MISSING_BIN]
            mass, pull = gap, gap_cross
            x_sum = x_squares = x_pull = 0.0
            for b in range(size):
                x = means[j, b]
                mass, pull, x_pull = mass + squares[b], pull + crosses[b], x_pull + crosses[b] * x
                x_sum, x_squares = x_sum + squares[b] * x, x_squares + squares[b] * x * x
            if not mass > 0.0:
                continue
            level, centre = pull / mass, x_sum / mass
            x_spread, x_cross = x_squares - centre * x_sum, x_pull - level * x_sum
            gap_cross -= level * gap
            gain[_GAP], kind[_GAP] = _gain(gap_cross, gap - gap * gap / mass, mass), atoms.MISSING
            line, middle = _gain(x_cross, x_spread, x_squares), knots[j, (size - 1) // 2]
            gain[_LINE], kind[_LINE], knot[_LINE] = line, atoms.LINEAR, middle
            kind[_RISE], kind[_FALL] = atoms.RISING, atoms.FALLING
            kind[_VALUE] = kind[_SECOND_VALUE] = atoms.EQUAL
            if size == 2:
                gain[_VALUE], knot[_VALUE] = line, middle
            if size <= 2 or not line:
                continue

            # The same sums over the rows above the knot, with p's own direction out of r.
            s0 = s1 = s2 = r0 = r1 = 0.0
            for b in range(size - 1, -1, -1):
                at, x, k = knots[j, b], means[j, b], knots[j, b] - fill
                step = _gain(r0, s0 - s0 * s0 / mass, mass)
                if step > gain[_STEP]:
                    gain[_STEP], knot[_STEP] = step, at
                    kind[_STEP] = atoms.ABOVE if 2 * s0 < mass else atoms.AT_MOST

                total, h_cross = s1 - k * s0, r1 - k * r0
                spread = s2 - k * (s1 + total) - total * total / mass
                shared = s2 - k * s1 - centre * total
                rise = _gain(h_cross, spread, x_squares)
                fall = _gain(h_cross - x_cross, spread - 2 * shared + x_spread, x_squares)
                # Given the line, both hinges add the same kink. The better one is credited with it.
                slope = shared / x_spread
                kink = _gain(h_cross - slope * x_cross, spread - slope * shared, 1e3 * x_squares)
                rise, fall = (max(rise, kink), fall) if rise > fall else (rise, max(fall, kink))
                if rise > gain[_RISE]:
                    gain[_RISE], knot[_RISE] = rise, at
                if fall > gain[_FALL]:
                    gain[_FALL], knot[_FALL] = fall, at

                square, cross = squares[b], crosses[b] - level * squares[b]
                s1, s2, r1 = s1 + square * x, s2 + square * x * x, r1 + cross * x
                if k >= 0.0 and (b == 0 or knots[j, b - 1] < fill):  # missing cells are filled
                    square, cross = square + gap, cross + gap_cross
                s0, r0 = s0 + square, r0 + cross
                value = _gain(cross, square - square * square / mass, mass) * is_discrete[j]
                family = _VALUE if gain[_VALUE] < gain[_SECOND_VALUE] else _SECOND_VALUE
                if value > gain[family]:
                    gain[family], knot[family] = value, at
