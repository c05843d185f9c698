"""The candidates of a round: the best products of a parent and one more atom."""

from __future__ import annotations

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import Terms
from sparsestream.learners.terms.bins import WIDTH, Bins
from sparsestream.learners.terms.screening import screen
from sparsestream.learners.terms.tuning import TUNING

# A term's factors: the places of its three pairs of atoms, and of its first two atoms alone.
_FACTOR_PLACES = np.array([[0, 1, 2], [0, 2, 1], [1, 2, 0], [0, 1, 2], [1, 0, 2]])
_FACTOR_MASKS = np.array([[1, 1, 0], [1, 1, 0], [1, 1, 0], [1, 0, 0], [1, 0, 0]])
# By kind: a hinge becomes the step at its knot, and the other way round.
_OTHER_SHAPE = np.array(
    [0, atoms.RISING, atoms.ABOVE, atoms.AT_MOST, atoms.RISING, atoms.FALLING, 0, 0]
)
_GUESTS = 4  # parents that are random atoms, to find products whose factors do nothing alone


def lines(bins: Bins, columns: Indices) -> Terms:
    """The columns as terms, each less its middle knot."""
    middles = bins.knots[columns, np.maximum(bins.sizes[columns] - 1, 0) // 2]
    return atoms.single(columns, atoms.LINEAR, middles)


def _guests(bins: Bins, count: int, rng: np.random.Generator) -> Terms:
    """Lines and hinges of random columns, each drawn by how many of its cells are not the usual."""
    varied = np.cumsum(bins.counts.sum(axis=1) - bins.counts.max(axis=1))
    columns = varied.searchsorted(rng.random(count) * varied[-1])
    sizes = bins.sizes[columns]
    kinds = np.where(sizes > 2, rng.integers(atoms.LINEAR, atoms.FALLING + 1, count), atoms.LINEAR)
    places = np.where(kinds == atoms.LINEAR, 0.5, rng.random(count)) * np.maximum(sizes - 1, 0)
    return atoms.single(columns, kinds, bins.knots[columns, places.astype(np.int64)])


def choose_parents(terms: Terms, importance: Array, bins: Bins, rng: np.random.Generator) -> Terms:
    """The constant, a few columns, and the factors of terms drawn by their importance."""
    count = TUNING.parents
    drawn = np.log(importance + 1e-300) + 1.5 * rng.gumbel(size=len(importance))
    leading = atoms.take(terms, np.argsort(-drawn)[:count])
    factors = Terms(
        *((part[:, _FACTOR_PLACES] * _FACTOR_MASKS).reshape(-1, 3) + 0 for part in leading)
    )
    factors = atoms.take(factors, factors.kinds[:, 0] > atoms.NONE)
    n_guests = np.clip((count - len(factors.kinds)) // 2, _GUESTS, 4 * _GUESTS)
    parents = atoms.join(atoms.constants(1), _guests(bins, n_guests, rng), factors)
    return atoms.take(parents, atoms.first_of_each(parents)[:count])


def variants(terms: Terms, importance: Array, bins: Bins, rng: np.random.Generator) -> Terms:
    """Important terms, each with one atom dropped, or given the next knot or another shape."""
    chances = np.cumsum(importance * ~atoms.is_plain(terms))
    if not chances.any():
        return atoms.constants(0)
    which, where, how, side = rng.random((4, TUNING.variants))
    new = atoms.take(terms, chances.searchsorted(which * chances[-1]))
    degrees, rows = atoms.degrees(new), np.arange(len(which))
    atom = rows, (where * degrees).astype(np.int64)
    columns, kinds, knots = (part[atom] for part in new)
    sizes = bins.sizes[columns]
    place = ((bins.knots[columns] < knots[:, None]) & (np.arange(WIDTH) < sizes[:, None])).sum(1)
    place = np.clip(place + (3 * side).astype(np.int64) - 1, 0, np.maximum(sizes - 2, 0))
    is_curve = (sizes > 2) & (kinds < atoms.EQUAL)
    new.knots[atom] = np.where(is_curve & (how >= 0.4), bins.knots[columns, place], knots)
    new.kinds[atom] = np.where(is_curve & (how < 0.4), _OTHER_SHAPE[kinds], kinds)
    dropped = rows[(degrees > 1) & ((how < 0.2) | ~is_curve)]
    for part in new:
        part[dropped, atom[1][dropped]] = part[dropped, degrees[dropped] - 1]
        part[dropped, degrees[dropped] - 1] = 0
    return new


def propose(
    parents: Terms,
    bins: Bins,
    cells: Array,
    residuals: Array,
    weights: Array,
    is_used: Flags,
    count: int,
) -> Terms:
    """Up to ``count`` terms. Those with more atoms, or on unused columns, need a larger gain."""
    scaled = residuals / np.sqrt(residuals**2 @ weights / len(weights) + 1e-300)
    offers = screen(parents, bins, cells, scaled, weights)
    merit = offers.gains - TUNING.atom_price * atoms.degrees(parents)[:, None]
    merit[~is_used] -= TUNING.column_price
    merit[:, 0] *= 2  # single atoms overlap most with the model, which the screen cannot see
    merit[offers.kinds >= atoms.ABOVE] *= 1.5  # and steps least
    best = np.argpartition(-merit.ravel(), min(count, merit.size - 1))[:count]
    best = np.sort(best[offers.gains.ravel()[best] > 0])
    columns, parent, _ = np.unravel_index(best, merit.shape)
    kinds, knots = offers.kinds.ravel()[best], offers.knots.ravel()[best]
    return atoms.times(atoms.take(parents, parent), columns, kinds, knots)
