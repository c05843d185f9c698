"""The centred Gram matrix of a round's terms, in one pass over the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import kernel, vectorised
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import BLOCK, Terms
from sparsestream.learners.terms.bins import Bins


class Moments(NamedTuple):
    """Of the terms, then the context, then the target, each centred and divided by its scale."""

    gram: Array  # the mean products
    means: Array
    scales: Array
    acting: Array  # the effective count of the rows where each one is not zero
    local: Array  # the mean squared residual there, over that of all rows
    design_effect: float  # how much more a weighted sum varies than it would with equal weights
    n_rows: int
    noise: float  # the residuals' variance in the target's scale, over the count of rows


def moments_of(
    terms: Terms, bins: Bins, cells: Array, others: Array, weights: Array, residuals: Array
) -> Moments:
    """``others`` holds the context and the target, centred. The weights have a mean of 1.

    A term's scale is at least half the product of its atoms' usual sizes. A prior on scaled terms
    then keeps a large weight from a product that has only happened to be small so far.
    """
    k, n = len(terms.kinds), len(weights)
    units = np.concatenate([_usual_sizes(terms, bins), np.abs(others).max(axis=1) + 1e-150])
    some = np.ascontiguousarray(cells[:, :: n // 64 + 1])
    shifts = np.concatenate([atoms.values_of(terms, bins.ranges, some).mean(axis=1), [0, 0]])
    roots, noise = np.sqrt(weights), weights * (residuals / units[-1]) ** 2
    products, noisy, fourth = _products(terms, bins, cells, others, roots, shifts, units, noise)
    squares, means = products.diagonal()[:-1], products[-1, :-1]
    gram = np.where(np.tri(k + 2, dtype=bool), products[:-1, :-1], products[:-1, :-1].T)
    gram -= means[:, None] * means
    least = np.concatenate([np.where(atoms.is_plain(terms), 1e-4, 0.5), [1e-9, 1e-9]])
    scales = np.maximum(np.sqrt(np.abs(gram.diagonal())), least)
    gram /= scales
    gram /= scales[:, None]

    acting = (n * squares) ** 2 / (fourth + 1e-300)
    local = noisy / (squares * noise.sum() + 1e-300)
    effect = max(float(noise @ weights / (noise.sum() + 1e-300)), 1.0)
    means, variance = shifts + means * units, noise.mean() / scales[-1] ** 2
    return Moments(gram, means, scales * units, acting, local, effect, n, variance / n)


def _products(
    terms: Terms,
    bins: Bins,
    cells: Array,
    others: Array,
    roots: Array,
    shifts: Array,
    units: Array,
    noise: Array,
) -> tuple[Array, Array, Array]:
    """The lower triangle of mean products, with the constant last, and `_standardise`'s sums."""
    k, n = len(terms.kinds), len(roots)
    size = -(-(k + 3) // 12) * 12  # whole tiles
    space = np.zeros(size * min(n, BLOCK) + 8)
    space = space[-space.ctypes.data // 8 % 8 :]  # so that no load straddles two cache lines
    products, noisy, fourth = np.zeros((size, size)), np.zeros(k + 2), np.zeros(k + 2)
    for first in range(0, n, BLOCK):
        rows = slice(first, first + BLOCK)
        block = space[: size * len(roots[rows])].reshape(size, -1)
        atoms.evaluate(terms, bins.ranges, cells, first, block)
        block[k : k + 2], block[k + 2] = others[:, rows], roots[rows]
        _add_block(block, shifts, units, noise[rows], products, noisy, fourth)
    return products[: k + 3, : k + 3] / n, noisy, fourth


def _usual_sizes(terms: Terms, bins: Bins) -> Array:
    """The product of the atoms' root mean squares, each over the rows where it is not zero."""
    sizes = np.ones(terms.kinds.shape)
    is_slope = (terms.kinds >= atoms.LINEAR) & (terms.kinds <= atoms.FALLING)
    columns, kinds = terms.columns[is_slope], terms.kinds[is_slope, None]
    values = bins.means[columns] + (bins.ranges.fill[columns] - terms.knots[is_slope])[:, None]
    acts = np.where(values > 0, kinds != atoms.FALLING, (values < 0) & (kinds != atoms.RISING))
    counts = bins.counts[columns] * acts
    sizes[is_slope] = np.sqrt(np.vecdot(counts * values, values) / (counts.sum(axis=1) + 1e-9))
    sizes[is_slope] += 1e-6 * (bins.ranges.high - bins.ranges.low)[columns]
    product: Array = sizes.prod(axis=1)
    return np.where(product > 1e-300, product, 1.0)


@vectorised
def _standardise(
    values: Array, shift: float, scale: float, roots: Array, noise: Array
) -> tuple[float, float]:
    noisy = fourth = 0.0
    for i in range(values.size):
        value = (values[i] - shift) * scale * roots[i]
        values[i] = value
        noisy += value * value * noise[i]
        fourth += (value * value) * (value * value)
    return noisy, fourth


@vectorised
def _add_tile(block: Array, s: int, t: int, products: Array) -> None:
    """Four rows times three, in registers: twice BLAS's speed where BLAS lacks the widest ones."""
    a, b, c, d = block[s], block[s + 1], block[s + 2], block[s + 3]
    u, v, w = block[t], block[t + 1], block[t + 2]
    au = av = aw = bu = bv = bw = cu = cv = cw = du = dv = dw = 0.0
    for i in range(a.size):
        au, av, aw = au + a[i] * u[i], av + a[i] * v[i], aw + a[i] * w[i]
        bu, bv, bw = bu + b[i] * u[i], bv + b[i] * v[i], bw + b[i] * w[i]
        cu, cv, cw = cu + c[i] * u[i], cv + c[i] * v[i], cw + c[i] * w[i]
        du, dv, dw = du + d[i] * u[i], dv + d[i] * v[i], dw + d[i] * w[i]
    sums = au, av, aw, bu, bv, bw, cu, cv, cw, du, dv, dw
    for place in range(12):
        products[s + place // 3, t + place % 3] += sums[place]


@kernel
def _add_block(
    block: Array,
    shifts: Array,
    units: Array,
    noise: Array,
    products: Array,
    noisy: Array,
    fourth: Array,
) -> None:
    for t in range(shifts.size):
        sums = _standardise(block[t], shifts[t], 1 / units[t], block[shifts.size], noise)
        noisy[t] += sums[0]
        fourth[t] += sums[1]
    for s in range(0, shifts.size + 1, 4):
        for t in range(0, s + 4, 3):
            _add_tile(block, s, t, products)
