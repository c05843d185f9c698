"""Choose the clear terms: those that gain more than the search could have found by chance.

This is stepwise selection on a Gram matrix under the sweep operator, with a ridge penalty for each
term. The last two rows of the matrix are the context, which is always in, and the target.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import inlined, kernel, vectorised
from sparsestream.core.operators import add_scaled
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import Terms
from sparsestream.learners.terms.moments import Moments
from sparsestream.learners.terms.tuning import TUNING

LEAST_PENALTY = 1e-9
_LEAST_NOISE = 1e-9  # of the target's variance; below it, residuals are rounding errors
_LINE_PRICE = 2.0


class Choice(NamedTuple):
    is_in: Flags  # by term, and then the context
    penalties: Array  # for those that are in
    noise: float  # the noise variance over the count of rows
    n_rows: int
    is_known: Flags  # by column: it has a clear term or a clear line


class _Pool(NamedTuple):
    swept: Array  # its lower triangle
    penalties: Array
    is_in: Flags
    columns: Indices  # (terms, MOST_ATOMS)
    degrees: Indices  # 0 for a plain column, -1 for the context
    prices: Array
    first_prices: Array  # what the term would pay on top as the only one
    doubts: Array
    uses: Indices  # by column: its atoms in clear terms, and 1 for a clear line
    lines: Indices  # (1,) how many plain columns are in
    grown: Indices  # (1,) and how many other terms
    scratch: Array


class _Rules(NamedTuple):
    n_rows: float
    n_columns: float
    column_price: float
    known_column: float
    widest_prior: float
    shrinkage: float


def choose(terms: Terms, moments: Moments, priors: Array, n_columns: int) -> Choice:
    """The first terms are in at the start, with these prior deviations of their scaled weights."""
    count, is_grown, n_rows = len(terms.kinds), ~atoms.is_plain(terms), moments.n_rows
    variances = np.where(is_grown[: len(priors)], priors**2, TUNING.widest_prior)
    held = np.clip(moments.noise / variances, LEAST_PENALTY, 1e6)
    is_in = np.arange(count + 1) < len(held)
    degrees = np.append(atoms.degrees(terms) * is_grown, -1)
    prices = TUNING.price + TUNING.atom_price * (degrees - 1)
    luck = 2 * math.log(n_columns)
    clear = atoms.take(terms, is_in[:-1] & is_grown)
    pool = _Pool(
        swept=_sweep_first(moments.gram, held),
        penalties=np.append(held, np.ones(count + 1 - len(held))),
        is_in=is_in,
        columns=terms.columns,
        degrees=degrees,
        prices=prices * np.where(is_in, TUNING.kept_price, 1.0),
        first_prices=TUNING.first_price + luck + TUNING.first_atom_price * (degrees - 1),
        doubts=moments.doubts,
        uses=atoms.uses(clear, n_columns),
        lines=np.array([len(held) - len(clear.kinds)]),
        grown=np.array([len(clear.kinds)]),
        scratch=np.zeros(count + 2),
    )
    rules = _Rules(
        n_rows - 1.0,
        float(n_columns),
        TUNING.column_price + luck,
        TUNING.known_column,
        TUNING.widest_prior,
        TUNING.shrinkage,
    )
    noise = _choose(pool, rules)
    return Choice(is_in, pool.penalties, noise, n_rows, pool.uses > 0)


def inverse_factor(gram: Array, penalties: Array) -> Array:
    """The lower triangle R for which R'R is the inverse of the penalised Gram matrix."""
    system = np.array(gram.T, order="F")
    system[np.diag_indices(len(system))] += penalties
    factor, _ = lapack.dpotrf(system, lower=1, clean=1, overwrite_a=1)
    inverse: Array = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    return inverse


def _sweep_first(gram: Array, penalties: Array) -> Array:
    k, swept = len(penalties), gram.copy()
    if k:
        root = inverse_factor(gram[:k, :k], penalties)
        half = root @ gram[:k, k:]
        swept[:k, :k], swept[k:, :k] = -(root.T @ root), half.T @ root
        swept[k:, k:] -= half.T @ half
    return swept


@vectorised
def _flip(pool: _Pool, t: int, penalty: float) -> None:
    """Sweep a term in with the given penalty, or out."""
    swept, row, entering = pool.swept, pool.scratch, not pool.is_in[t]
    for i in range(row.size):
        row[i] = swept[max(i, t), min(i, t)]
    pivot, sign = row[t] + penalty * entering, 1 if entering else -1
    for i in range(row.size):
        add_scaled(swept[i, : i + 1], -row[i] / pivot, row)
    for i in range(row.size):
        swept[max(i, t), min(i, t)] = sign * row[i] / pivot
    swept[t, t] = -1 / pivot - (0.0 if entering else pool.penalties[t])
    pool.penalties[t], pool.is_in[t] = penalty, entering
    pool.lines[0] += sign * (pool.degrees[t] == 0)
    pool.grown[0] += sign * (pool.degrees[t] > 0)
    for place in range(pool.degrees[t]):
        pool.uses[pool.columns[t, place]] += sign


@inlined
def _price(pool: _Pool, rules: _Rules, t: int) -> float:
    degree, inside = pool.degrees[t], pool.is_in[t]
    if degree < 0 or (degree == 0 and pool.uses[pool.columns[t, 0]]):
        return _LINE_PRICE
    if degree == 0:
        return max(_LINE_PRICE, 2 * math.log(rules.n_columns / (pool.lines[0] + 1)))
    others = pool.grown[0] - inside
    price: float = pool.prices[t] + pool.first_prices[t] / (1 + others)
    for place in range(degree):
        column, own = pool.columns[t, place], 0
        for other in range(degree):
            own += pool.columns[t, other] == column
        if pool.uses[column] == own * inside:
            price += rules.column_price / own if others else _LINE_PRICE
    return price


@vectorised
def _judge(pool: _Pool, rules: _Rules, t: int, noise: float) -> tuple[float, float]:
    """What the term gains beyond its price, given the others that are in, and its best penalty."""
    square, cross = pool.swept[t, t], pool.swept[-1, t]
    if pool.is_in[t]:
        square, cross = -1 / square - pool.penalties[t], -cross / square
    if not square > 1e-7:
        return -1.0, 1.0
    least, is_grown = max(noise / rules.widest_prior, LEAST_PENALTY), pool.degrees[t] > 0
    gain = cross * cross / ((square + least) * noise)
    penalty = max(square / max(gain / (rules.shrinkage if is_grown else 1.0) - 1, 0.3), least)
    return gain / (pool.doubts[t] if is_grown else 1.0) - _price(pool, rules, t), penalty


@kernel
def _choose(pool: _Pool, rules: _Rules) -> float:
    """Lines go first, unshrunk, so that no term is taken or kept for what a line explains."""
    count, noise = len(pool.is_in), 1.0
    least = max(pool.swept[-1, -1] / rules.n_rows / rules.widest_prior, 1e-6)
    for t in range(count):
        if pool.degrees[t] == 0 and not pool.is_in[t] and pool.uses[pool.columns[t, 0]]:
            _flip(pool, t, least)
    for most_atoms in (0, atoms.MOST_ATOMS):
        for _ in range(count + 20):
            noise = max(pool.swept[-1, -1], _LEAST_NOISE) / rules.n_rows
            best, most, best_penalty = -1, 0.0, 0.0
            for t in range(count):
                if pool.degrees[t] <= most_atoms or pool.is_in[t]:
                    profit, penalty = _judge(pool, rules, t, noise)
                    urge = -1e6 * profit if pool.is_in[t] else profit - 0.5  # drops come first
                    if urge > most:
                        best, most, best_penalty = t, urge, penalty
            if best < 0:
                break
            _flip(pool, best, best_penalty)
        for t in range(count):
            profit, pool.scratch[t] = _judge(pool, rules, t, noise)
            if not most_atoms and pool.is_in[t] and pool.degrees[t] == 0:
                pool.uses[pool.columns[t, 0]] += profit > rules.known_column
    for t in range(count):
        pool.penalties[t] = pool.scratch[t]
    return noise
