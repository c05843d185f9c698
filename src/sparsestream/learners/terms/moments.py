"""The centred Gram matrix of a round's terms, in one pass over the rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from sparsestream.core.arrays import Array
from sparsestream.core.kernel import kernel, vectorised
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import BLOCK, Terms
from sparsestream.learners.terms.bins import Bins
from sparsestream.learners.terms.tuning import TUNING


class Moments(NamedTuple):
    """Of the terms, then the context, then the target, each centred and divided by its scale."""

    gram: Array  # the mean products
    means: Array
    scales: Array
    doubts: Array  # how many times the usual noise variance there is where each one acts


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
    products, space = np.zeros((k + 3, k + 3), order="F"), np.empty((k + 3) * min(n, BLOCK))
    noisy, fourth = np.zeros(k + 2), np.zeros(k + 2)
    for first in range(0, n, BLOCK):
        rows = slice(first, first + BLOCK)
        block = space[: (k + 3) * len(roots[rows])].reshape(k + 3, -1)
        atoms.evaluate(terms, bins.ranges, cells, first, block)
        block[k : k + 2], block[-1] = others[:, rows], roots[rows]
        _standardise(block, shifts, units, noise[rows], noisy, fourth)
        blas.dsyrk(1 / n, block.T, beta=1.0, c=products, trans=1, overwrite_c=1)

    squares, means = products.diagonal()[:-1].copy(), products[:-1, -1]
    gram = products[:-1, :-1] + products[:-1, :-1].T
    gram.flat[:: k + 3] = squares
    gram -= means[:, None] * means
    least = np.concatenate([np.where(atoms.is_plain(terms), 1e-4, 0.5), [1e-9, 1e-9]])
    scales = np.maximum(np.sqrt(np.abs(gram.diagonal())), least)
    gram /= scales
    gram /= scales[:, None]

    acting = (n * squares) ** 2 / (fourth + 1e-300)  # the effective count of a term's rows
    local = noisy / (squares * noise.sum() + 1e-300)
    doubts = (acting * local + TUNING.trusted_rows) / (acting + TUNING.trusted_rows)
    return Moments(gram, shifts + means * units, scales * units, np.maximum(doubts, 1.0))


def _usual_sizes(terms: Terms, bins: Bins) -> Array:
    """The product of the atoms' root mean squares, each over the rows where it is not zero."""
    sizes = np.ones(terms.kinds.shape)
    is_slope = (terms.kinds >= atoms.LINEAR) & (terms.kinds <= atoms.FALLING)
    columns, kinds = terms.columns[is_slope], terms.kinds[is_slope, None]
    values = bins.means[columns] + (bins.ranges.fill[columns] - terms.knots[is_slope])[:, None]
    acts = np.where(values > 0, kinds != atoms.FALLING, (values < 0) & (kinds != atoms.RISING))
    counts = bins.counts[columns] * acts
    sizes[is_slope] = np.sqrt(np.vecdot(counts * values, values) / (counts.sum(axis=1) + 1e-9))
    product: Array = sizes.prod(axis=1)
    return np.where(product > 1e-150, product, 1.0)


@vectorised
def _standardise_one(
    values: Array, shift: float, scale: float, roots: Array, noise: Array
) -> tuple[float, float]:
    noisy = fourth = 0.0
    for i in range(values.size):
        value = (values[i] - shift) * scale * roots[i]
        values[i] = value
        noisy += value * value * noise[i]
        fourth += (value * value) * (value * value)
    return noisy, fourth


@kernel
def _standardise(
    block: Array, shifts: Array, units: Array, noise: Array, noisy: Array, fourth: Array
) -> None:
    for t in range(shifts.size):
        sums = _standardise_one(block[t], shifts[t], 1 / units[t], block[-1], noise)
        noisy[t] += sums[0]
        fourth[t] += sums[1]
